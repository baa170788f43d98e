"""What perch itself takes on a PyTorch training loop, beside py-spy."""

import contextlib
import sqlite3
import subprocess
import time
from pathlib import Path
from typing import Iterator, NamedTuple

import conda
from measuring import PERCH, judge, recorded, run, show

TRAINING = Path(__file__).resolve().parent.parent / "training.py"
SECONDS = 10
WINDOW_END = "SELECT start_ns + duration_ns FROM processes"


class Cost(NamedTuple):
    cpu_seconds: float
    peak_mib: float


@contextlib.contextmanager
def training(python: Path) -> Iterator[int]:
    with subprocess.Popen([PERCH, "allow", python, TRAINING], stdout=subprocess.PIPE) as child:
        try:
            assert child.stdout and child.stdout.readline(), "the training loop did not start"
            yield child.pid
        finally:
            child.kill()


def cost_of(name: str, *command: object) -> Cost:
    run("time", "-f", "%U %S %M", "-o", "cost", *command)
    user, system, peak = map(float, Path("cost").read_text().split())
    cost = Cost(user + system, peak / 1024)
    print(f"{name:58} {cost.cpu_seconds:9.3f} s of CPU, peak {cost.peak_mib:.1f} MiB")
    return cost


def cpu_seconds(pids: list[int]) -> float:
    paths = (path for pid in pids for path in Path(f"/proc/{pid}/task").glob("*/schedstat"))
    return sum(int(path.read_text().split()[0]) for path in paths) / 1e9


def profile(name: str, pids: list[int], *words: object) -> Cost:
    """Each run writes a recording and a page, and prints its report."""
    targets = ",".join(map(str, pids))
    command = [PERCH, "cpu", "-p", targets, "--strict", "-d", f"{SECONDS}s", *words]
    before, started = cpu_seconds(pids), time.time()
    cost = cost_of(f"perch, {name}", *command, "-o", "cpu.db", "-o", "cpu.html")
    ended = time.time()
    busy = (cpu_seconds(pids) - before) / (ended - started)
    with contextlib.closing(sqlite3.connect("cpu.db")) as db:
        opened, dropped, engine = db.execute(
            "SELECT min(start_ns), sum(dropped), group_concat(DISTINCT engine) FROM processes"
        ).fetchone()
        count, weight = db.execute("SELECT sum(count), sum(weight) FROM samples").fetchone()
    share = weight / 1e9 / (busy * SECONDS)
    print(f"    {count} samples by {engine}, for {share:.1%} of the kernel's CPU time")
    judge("samples dropped", dropped, 0)
    judge("seconds from the end of -d to the exit", ended - opened / 1e9 - SECONDS, 1)
    return cost


def time_default_trace(pid: int) -> None:
    attaches, detaches = [], []
    for _ in range(5):
        started = time.time_ns()
        run(PERCH, "trace", "-p", pid, "-d", "500ms", "-o", "trace.db")
        ended = time.time_ns()
        assert recorded("trace.db", "SELECT count(DISTINCT function) FROM calls") > 100
        attaches.append(float(recorded("trace.db", "SELECT start_ns FROM processes") - started))
        detaches.append(float(ended - recorded("trace.db", WINDOW_END)))
    judge("s", show("default trace: from the start to the window", attaches) / 1e9, 0.3)
    judge("s", show("default trace: from the window to the exit", detaches) / 1e9, 0.1)


def measure() -> None:
    programs = conda.pytorch() / "bin"
    with contextlib.ExitStack() as stack:
        pids = [stack.enter_context(training(programs / "python"))]
        time_default_trace(pids[0])
        spy = [programs / "py-spy", "record", "--native", "-r", 99, "-d", SECONDS, "-o", "spy.svg"]
        peer = cost_of("py-spy record --native", *spy, "-p", pids[0])
        one = profile("one process", pids)
        judge("CPU time, perch / py-spy", one.cpu_seconds / peer.cpu_seconds, 1 / 3)
        judge("peak memory, perch / py-spy", one.peak_mib / peer.peak_mib, 1 / 2)
        profile("one process at 999 Hz", pids, "-F", 999)
        profile("one process at 999 Hz, by perf", pids, "-F", 999, "--engine", "perf")
        pids += [stack.enter_context(training(programs / "python")) for _ in range(3)]
        four = profile("four processes", pids)
        judge("peak memory, four / one", four.peak_mib / one.peak_mib, 1.5)
