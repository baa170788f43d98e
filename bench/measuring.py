"""What the sections of the benchmark share."""

import contextlib
import os
import signal
import sqlite3
import statistics
import subprocess
import time
from pathlib import Path
from typing import Iterator

BUILD = Path(__file__).resolve().parent.parent / "build"
PERCH, SUBJECT, TOOL = BUILD / "perch", BUILD / "bench/subject", BUILD / "bench/libempty.so"
REPEATS = 9
PROCESSORS = sorted(os.sched_getaffinity(0))


class Subject:
    """See subject.c."""

    def __init__(self, *launcher: object, program: Path = SUBJECT) -> None:
        self.child = subprocess.Popen(
            [*map(str, launcher), program],
            text=True,
            bufsize=1,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
        self.pid = self.child.pid
        self.answer()

    def answer(self) -> float:
        assert self.child.stdout
        while not (line := self.child.stdout.readline() or "died")[0].isdigit():
            assert line != "died"
        return float(line)

    def do(self, action: object, count: int = 1, threads: int = 1) -> float:
        assert self.child.stdin
        self.child.stdin.write(f"{action} {count} {threads}\n")
        return self.answer()

    def repeat(self, action: str, count: int, threads: int = 1) -> list[float]:
        return [self.do(action, count, threads) for _ in range(REPEATS)]

    def __enter__(self) -> "Subject":
        return self

    def __exit__(self, *_: object) -> None:
        self.child.communicate()


def show(name: str, values: list[float], unit: str = "ms") -> float:
    """Takes nanoseconds, unless the unit is another kind; prints the median and the quartiles."""
    scale = 1e6 if unit == "ms" else 1
    low, median, high = statistics.quantiles(values, n=4, method="inclusive")
    print(f"{name:58} {median / scale:9.3f} {unit:3} ({low / scale:.3f} to {high / scale:.3f})")
    return median


def judge(name: str, value: float, goal: float) -> None:
    print(
        f"    {name}: {value:.3g}; the goal is at most {goal:.3g}: "
        f"{'met' if value <= goal else 'MISSED'}",
        flush=True,
    )


def run(*command: object) -> float:
    """Wall time in ns. The command must succeed."""
    start = time.perf_counter_ns()
    result = subprocess.run([*map(str, command)], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
    elapsed = time.perf_counter_ns() - start
    assert result.returncode == 0, f"{command[:4]}: {result.returncode}: {result.stderr.decode()}"
    return elapsed


def run_for_memory(*command: object) -> tuple[float, float]:
    """Also the peak in MiB. A child of Python's own would start with Python's."""
    return run("time", "-f", "%M", "-o", "peak", *command), int(Path("peak").read_text()) / 1024


def attach_command(pids: object) -> list[object]:
    return [PERCH, "attach", "-p", pids, "--tool", TOOL, "-d", 0]


def attach(pid: int) -> float:
    return run(*attach_command(pid))


@contextlib.contextmanager
def attached(command: str, subject: Subject, *words: object) -> Iterator[int]:
    with subprocess.Popen(
        [PERCH, command, "-p", str(subject.pid), *map(str, words)],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
    ) as child:
        assert child.stderr
        said = child.stderr.readline()
        try:
            yield child.pid
        finally:
            child.send_signal(signal.SIGINT)
            said += child.communicate()[1]
        # A perch that was refused, or that died, would make its tool look free.
        assert child.returncode == 0, f"perch {command}: {child.returncode}: {said.decode()}"


def recorded(path: str, query: str) -> int:
    """One figure from a recording that has dropped nothing."""
    with contextlib.closing(sqlite3.connect(path)) as db:
        assert db.execute("SELECT sum(dropped) FROM processes").fetchone() == (0,), "it dropped"
        return int(db.execute(query).fetchone()[0] or 0)


def drive(action: str, *numbers: int) -> list[float]:
    return [
        *map(
            float,
            subprocess.check_output([BUILD / "bench/driver", action, *map(str, numbers)]).split(),
        )
    ]


def added(name: str, with_tool: list[float], without: list[float]) -> float:
    return show(name, [value - statistics.median(without) for value in with_tool], "ns")


def show_runs(name: str, runs: list[tuple[float, float]]) -> float:
    return show(f"{name} (peak {max(memory for _, memory in runs):.1f} MiB)", [t for t, _ in runs])
