"""What Python frames cost the target, beside py-spy and memray."""

import contextlib
import os
import signal
import statistics
import subprocess
from pathlib import Path
from typing import Callable, ContextManager, Iterator

import conda
from measuring import PERCH, PROCESSORS, Subject, attached, judge, show

SCRIPT = Path(__file__).resolve().parent.parent / "python_subject.py"
ROUNDS, BATCHES = 15, 5

Profiler = Callable[[], ContextManager[object]]


def slowdown(name: str, subject: Subject, work: str, profiler: Profiler, rounds: int) -> float:
    """Each round is compared with the time before and after it, as the machine's speed drifts."""

    def time() -> float:
        return statistics.median(subject.do(work) for _ in range(BATCHES))

    before, percents = time(), []
    for _ in range(rounds):
        with profiler():
            subject.do(work)
            during = time()
        after = time()
        percents.append(100 * (2 * during / (before + after) - 1))
        before = after
    return show(name, percents, "%")


@contextlib.contextmanager
def py_spy(program: Path, subject: Subject) -> Iterator[None]:
    command = [program, "record", "--native", "-r", 99, "-o", "spy.svg", "-p", subject.pid]
    with subprocess.Popen([*map(str, command)], stdout=subprocess.PIPE) as spy:
        assert spy.stdout and b"Sampling" in spy.stdout.readline()
        yield
        spy.send_signal(signal.SIGINT)
        spy.communicate()


@contextlib.contextmanager
def memray(subject: Subject) -> Iterator[None]:
    subject.do("start_memray")
    yield
    subject.do("stop_memray")


def measure() -> None:
    programs = conda.pytorch() / "bin"
    with Subject(PERCH, "allow", programs / "python", program=SCRIPT) as subject:
        os.sched_setaffinity(subject.pid, PROCESSORS[-1:])

        def perch(command: str) -> Profiler:
            return lambda: attached(command, subject, "-o", "python.db")

        cpu = slowdown("perch cpu at 99 Hz", subject, "compute", perch("cpu"), ROUNDS)
        judge("percent slower", cpu, 1)
        wall = slowdown("perch wall at 99 Hz", subject, "compute", perch("wall"), ROUNDS)
        judge("percent slower", wall, 1)
        spy = programs / "py-spy"
        slowdown("py-spy record --native", subject, "compute", lambda: py_spy(spy, subject), 3)
        heap = slowdown("perch heap, building objects", subject, "allocate", perch("heap"), ROUNDS)
        judge("percent slower", heap, 5)
        slowdown("perch heap, nothing but allocating", subject, "only_allocate", perch("heap"), 7)
        slowdown("memray, the same objects", subject, "allocate", lambda: memray(subject), 2)
