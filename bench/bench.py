"""Measures perch beside its peers. usage: bench.py [SECTION]...  Run it on an idle machine."""

import contextlib
import os
import shutil
import signal
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Callable, Iterator

BUILD = Path(__file__).resolve().parent.parent / "build"
PERCH, SUBJECT, TOOL = BUILD / "perch", BUILD / "bench/subject", BUILD / "bench/libempty.so"
PROCESSORS = sorted(os.sched_getaffinity(0))


class Subject:
    """See subject.c."""

    def __init__(self, *launcher: object) -> None:
        self.child = subprocess.Popen(
            [*map(str, launcher), SUBJECT],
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
        return [self.do(action, count, threads) for _ in range(9)]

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
    """Wall time in ns."""
    start = time.perf_counter_ns()
    subprocess.run(
        [*map(str, command)], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True
    )
    return time.perf_counter_ns() - start


def run_for_memory(*command: object) -> tuple[float, float]:
    """Also the peak in MiB. A child of Python's own would start with Python's."""
    return run("time", "-f", "%M", "-o", "peak", *command), int(Path("peak").read_text()) / 1024


def attach_command(pids: object) -> list[object]:
    return [PERCH, "attach", "-p", pids, "--tool", TOOL, "-d", 0]


def attach(pid: int) -> float:
    return run(*attach_command(pid))


def load_with_gdb(pid: int) -> float:
    return run("gdb", "-batch", "-nx", "-p", pid, "-ex", f'call (void *)dlopen("{TOOL}", 2)')


@contextlib.contextmanager
def attached(command: str, subject: Subject, *words: object) -> Iterator[int]:
    with subprocess.Popen(
        [PERCH, command, "-p", str(subject.pid), *map(str, words)],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
    ) as child:
        assert child.stderr and child.stderr.readline()
        yield child.pid
        child.send_signal(signal.SIGINT)
        child.communicate()


def drive(action: str, *numbers: int) -> list[float]:
    return [
        *map(
            float,
            subprocess.check_output([BUILD / "bench/driver", action, *map(str, numbers)]).split(),
        )
    ]


def pause_and_wall(attacher: Callable[[int], float]) -> tuple[float, float]:
    """A fresh target spins on a processor of its own, and notes its longest gap."""
    with Subject() as subject:
        os.sched_setaffinity(subject.pid, PROCESSORS[-1:])
        subject.do("gap", 100)
        wall = attacher(subject.pid)
        return subject.do("compute"), wall


def attaching() -> None:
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


def rocm() -> None:
    with Subject() as subject:
        subject.do(BUILD / "bench/librocprofiler-register.so")
        subject.do("rocp-bg-attach")
        stops: list[float] = []
        pairs: list[float] = []
        # Both swing with the time that an idle processor takes to wake, so they take turns.
        for _ in range(10):
            stops += drive("stop", subject.pid)
            pairs += drive("rocattach", subject.pid)
        stop = show("one ptrace stop", stops)
        own = show("rocattach_attach and rocattach_detach", pairs)
        judge("in stops", own / stop, 12)
        for name, tool in ("a tool", TOOL), ("a ROCm tool", "librocprofiler-sdk-tool.so"):
            with attached("attach", subject, "--tool", tool) as pid:

                def used() -> int:
                    return sum(
                        int(path.read_text().split()[0])
                        for path in Path(f"/proc/{pid}/task").glob("*/schedstat")
                    )

                time.sleep(0.2)
                before = used()
                time.sleep(3)
                judge(f"% of a core, idle with {name}", (used() - before) / 3e7, 0.1)


def reading() -> None:
    with Subject() as subject:
        address = int(subject.do("fill", 64 << 20))
        bare = show("reading 64 MiB: process_vm_readv", drive("bare", subject.pid, address))
        own = show("reading 64 MiB: perch", drive("read", subject.pid, address))
        judge("perch / bare", own / bare, 1 / 0.9)


def added(name: str, with_tool: list[float], without: list[float]) -> float:
    return show(name, [value - statistics.median(without) for value in with_tool], "ns")


def tracing() -> None:
    with Subject() as subject:
        for threads in 2, 1:
            clocks = show(
                f"two clock reads, {threads} threads",
                subject.repeat("clocks", 10**6, threads),
                "ns",
            )
            plain = subject.repeat("calls", 10**7, threads)
            with attached("trace", subject, "-e", "empty_call"):
                own = added(
                    f"added to a call, {threads} threads: perch",
                    subject.repeat("calls", 3 * 10**6, threads),
                    plain,
                )
            judge("in pairs of clock reads", own / clocks, 2)
    judge("ns", own, 50)
    with Subject("uftrace", "record", "--force", "-F", "empty_call") as subject:
        peer = added("added to a call: uftrace", subject.repeat("calls", 300000), plain)
    judge("perch / uftrace", own / peer, 0.5)
    with Subject("ltrace", "-c", "-e", "empty_call") as subject:
        added("added to a call: ltrace", subject.repeat("calls", 500), plain)


def profiling() -> None:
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


def afterwards() -> None:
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


def large_targets() -> None:
    for index in range(500):
        shutil.copy(BUILD / "bench/librocprofiler-register.so", f"lib{index}.so")
    for threads, libraries in (1, 0), (100, 0), (1000, 0), (1, 50), (1, 500):
        with Subject() as subject:
            subject.do("idle", threads)
            for index in range(libraries):
                subject.do(f"./lib{index}.so")
            name = f"{threads} threads, {libraries} more libraries"
            pauses = subprocess.check_output([BUILD / "tests/cycles", str(subject.pid), TOOL, "41"])
            show(f"{name}: pause", [*map(float, pauses.split())])
            show(f"{name}: whole process", [attach(subject.pid) for _ in range(21)])


def show_runs(name: str, runs: list[tuple[float, float]]) -> float:
    return show(f"{name} (peak {max(memory for _, memory in runs):.1f} MiB)", [t for t, _ in runs])


def many_processes() -> None:
    for count in 25, 64, 128, 256:
        runs = []
        for _ in range(3):
            with contextlib.ExitStack() as stack:
                pids = [stack.enter_context(Subject()).pid for _ in range(count)]
                runs.append(run_for_memory(*attach_command(",".join(map(str, pids)))))
        wall = show_runs(f"attach and detach {count} idle processes", runs)
    judge("seconds", wall / 1e9, 1)


def variant(name: str, script: str) -> str:
    with contextlib.closing(sqlite3.connect(shutil.copy("one.db", name))) as db:
        db.executescript(f"PRAGMA synchronous = OFF; {script}")
    return name


def reporting() -> None:
    with Subject() as subject, attached("trace", subject, "-e", "*", "--timeline", "-o", "one.db"):
        subject.do("calls", 1000)
    files = [variant(f"{i}.db", f"UPDATE processes SET pid = {i}, rank = {i}") for i in range(1000)]
    for count in 100, 300, 1000:
        show_runs(
            f"merge {count} recordings",
            [run_for_memory(PERCH, "report", *files[:count], "-o", "job.html") for _ in range(3)],
        )
    os.symlink(os.devnull, "null.json")
    for count in 1000, 10000:
        name = variant(
            "long.db",
            f"""WITH RECURSIVE n(i) AS (SELECT 2 UNION ALL SELECT i + 1 FROM n
            WHERE i < {count}) INSERT INTO events SELECT e.* FROM n, events e""",
        )
        show_runs(
            f"report {count // 1000} million events",
            [run_for_memory(PERCH, "report", name, "-o", "null.json") for _ in range(2)],
        )


SECTIONS = [
    attaching,
    rocm,
    reading,
    tracing,
    profiling,
    afterwards,
    large_targets,
    many_processes,
    reporting,
]

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for section in SECTIONS:
            if not sys.argv[1:] or section.__name__ in sys.argv:
                print(f"\n== {section.__name__}: median (quartiles)")
                section()
