"""A target's speed after a detach."""

from measuring import Subject, attached, show


def measure() -> None:
    with Subject() as touched, Subject() as untouched:
        for command in "trace", "heap":
            with attached(command, touched):
                touched.do("mallocs", 10**6, 2)
        for action in "calls", "mallocs":
            show(
                f"two threads' {action} after detach / never attached",
                [
                    touched.do(action, 10**7, 2) / untouched.do(action, 10**7, 2)
                    for _ in range(21)
                ],
                "x",
            )
