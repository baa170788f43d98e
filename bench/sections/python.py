"""What Python frames cost the target, beside py-spy and memray."""

import contextlib
import os
import signal
import statistics
import subprocess
from pathlib import Path
from typing import Callable, ContextManager, Iterator

import conda
from measuring import PERCH, PROCESSORS, Subject, attached, judge

SCRIPT = Path(__file__).resolve().parent.parent / "python_subject.py"
ROUNDS, BATCHES = 25, 6

Profiler = Callable[[], ContextManager[object]]


def slowdown(name: str, subject: Subject, work: str, profiler: Profiler, rounds: int) -> float:
    """Other guests of the host slow a batch by up to a half, so the quickest tenth is compared."""
    without: list[float] = []
    during: list[float] = []
    for _ in range(rounds):
        without += [subject.do(work) for _ in range(BATCHES)]
        with profiler():
            subject.do(work)
            during += [subject.do(work) for _ in range(BATCHES)]
    plain, slowed = (statistics.quantiles(times, n=10)[0] for times in (without, during))
    percent = 100 * (slowed / plain - 1)
    print(f"{name:58} {percent:9.3f} %   (a batch takes {plain / 1e6:.0f} ms)")
    return percent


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
        slowdown("py-spy record --native", subject, "compute", lambda: py_spy(spy, subject), 8)
        heap = slowdown("perch heap, building objects", subject, "allocate", perch("heap"), ROUNDS)
        judge("percent slower", heap, 5)
        slowdown("perch heap, only allocating", subject, "only_allocate", perch("heap"), ROUNDS)
        slowdown("memray, the same objects", subject, "allocate", lambda: memray(subject), 3)
