"""What `perch heap` and `perch cpu` cost their target."""

from measuring import Subject, added, attach, attached, judge, show


def measure() -> None:
    with Subject() as subject:
        attach(subject.pid)
        plain = subject.repeat("mallocs", 10**7)
        with attached("heap", subject):
            own = added(
                "added to a malloc and free: perch", subject.repeat("mallocs", 10**7), plain
            )
        for engine in "perf", "timer":
            costs = []
            for _ in range(9):
                before = subject.do("lost", 3 * 10**8)
                with attached("cpu", subject, "--engine", engine):
                    subject.do("lost", 10**8)
                    costs.append(subject.do("lost", 6 * 10**8) - before)
            judge("%", show(f"time lost to cpu at 99 Hz: {engine} engine", costs, "%"), 1)
    with Subject("heaptrack", "-o", "heaptrack") as subject:
        peer = added(
            "added to a malloc and free: heaptrack", subject.repeat("mallocs", 300000), plain
        )
    judge("perch / heaptrack", own / peer, 1 / 20)
