"""Attaching to many processes at once."""

import contextlib

from measuring import Subject, attach_command, judge, run_for_memory, show_runs


def measure() -> None:
    for count in 25, 64, 128, 256:
        runs = []
        for _ in range(3):
            with contextlib.ExitStack() as stack:
                pids = [stack.enter_context(Subject()).pid for _ in range(count)]
                runs.append(run_for_memory(*attach_command(",".join(map(str, pids)))))
        wall = show_runs(f"attach and detach {count} idle processes", runs)
    judge("seconds", wall / 1e9, 1)
