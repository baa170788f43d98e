"""The pause and the time of an attach, beside gdb."""

import os
from typing import Callable

from measuring import PROCESSORS, TOOL, Subject, attach, judge, run, show


def load_with_gdb(pid: int) -> float:
    return run("gdb", "-batch", "-nx", "-p", pid, "-ex", f'call (void *)dlopen("{TOOL}", 2)')


def pause_and_wall(attacher: Callable[[int], float]) -> tuple[float, float]:
    """A fresh target spins on a processor of its own, and notes its longest gap."""
    with Subject() as subject:
        os.sched_setaffinity(subject.pid, PROCESSORS[-1:])
        subject.do("gap", 100)
        wall = attacher(subject.pid)
        return subject.do("compute"), wall


def measure() -> None:
    os.sched_setaffinity(0, PROCESSORS[:1])
    gdb = [pause_and_wall(load_with_gdb) for _ in range(9)]
    ours = [pause_and_wall(attach) for _ in range(61)]
    os.sched_setaffinity(0, PROCESSORS)
    for index, (name, goal) in enumerate(
        [("pause of a busy, pinned thread", 500), ("attach and detach, whole process", 60)]
    ):
        peer = show(f"{name}: gdb", [pair[index] for pair in gdb])
        own = show(f"{name}: perch", [pair[index] for pair in ours])
        judge(f"perch / gdb, times {goal}", own / peer * goal, 1)
