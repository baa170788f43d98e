"""Each rule by itself, on a recording that is written here, with the case that must not fire it."""

import contextlib
import json
import sqlite3

import pytest
from harness import PROGRAMS, perch, wait_for

SECOND, WINDOW = 10**9, 4
CONDITION = {"call": "futex", "kind": "condition", "object": "condition variable", "address": 8}
SLEEP = {"call": "nanosleep", "kind": "sleep", "timed": 1}
LIBRARIES = {"MPI_Allreduce": "libmpi.so", "wait": "libc.so.6"}


def mutex(holder):
    return {"call": "futex", "kind": "mutex", "address": 8, "holder_pid": 1, "holder_tid": holder}


def read(kind, what):
    return {"call": "read", "kind": kind, "object": what}


class Sketch:
    """Threads are given as parts of the window, one after the other."""

    def __init__(self, path):
        perch("why", "-d", 0, "-o", path, "--", "true")
        self.path, self.db = path, sqlite3.connect(path)
        for table in "processes threads samples sample_times readings notes".split():
            self.db.execute(f"DELETE FROM {table}")
        self.known = {}

    def add(self, table, **values):
        key = (table, *values.items())
        if key not in self.known:
            sql = f"INSERT INTO {table} ({','.join(values)}) VALUES ({','.join('?' * len(values))})"
            self.known[key] = self.db.execute(sql, [*values.values()]).lastrowid
        return self.known[key]

    def process(self, pid, rank=None, kind="why"):
        return self.add(
            "processes", kind=kind, engine="perf", host="h", pid=pid, rank=rank, command="job",
            start_ns=0, duration_ns=WINDOW * SECOND, pause_ns=0, interval=10**7, has_timeline=0,
            dropped=0, complete=1, program="/job", has_sample_times=1,
        )  # fmt: skip

    def frame(self, stack):
        parent = None
        for name in stack.split():
            names = {"name": name, "symbol": name, "library": LIBRARIES.get(name, "job")}
            function = self.add("functions", **names, language="native")
            parent = self.add("frames", parent=parent, function=function, line=7, inlined=0)
        return parent

    def thread(self, tid, *parts, pid=1, rank=None):
        """A part is a share, a stack, and "running", "ready", "gil", "holding" or a wait."""
        process, start = self.process(pid, rank), 0
        self.add("threads", process=process, tid=tid, name="job")
        for share, stack, what in parts:
            waits, span = isinstance(what, dict), int(share * WINDOW * SECOND)
            sample = self.add(
                "samples", process=process, tid=tid, frame=self.frame(stack), count=span // 10**7,
                weight=span, live_count=0, live_weight=0, unmoved=waits and share == 1,
                state="waiting" if waits else what.replace("holding", "running"),
                wait=self.add("waits", **{"timed": 0, **what}) if waits else None,
                holds_gil=what == "holding",
            )  # fmt: skip
            self.add(
                "sample_times", sample=sample, time_ns=start, span_ns=span, count=1, weight=span,
                live_count=0, live_weight=0,
            )  # fmt: skip
            start += span

    def memory(self, mebibytes):
        self.thread(1, (1, "main wait", SLEEP))
        for i, size in enumerate(mebibytes):
            self.add(
                "readings", process=self.process(1), name="anonymous memory", unit="bytes",
                time_ns=i * WINDOW * SECOND // len(mebibytes), value=size << 20,
            )  # fmt: skip

    def findings(self):
        self.db.commit()
        found = json.loads(perch("report", "--json", self.path).stdout)["findings"]
        return [(finding["kind"], finding["function"]) for finding in found]


@pytest.fixture
def job(lab):
    sketch = Sketch("sketch.db")
    with contextlib.closing(sketch.db):
        yield sketch


@pytest.mark.core
def test_deadlock(job):
    job.thread(2, (1, "debit wait", mutex(3)))
    job.thread(3, (1, "credit wait", mutex(2)))
    assert job.findings() == [("deadlock", "debit")]


def test_waits_at_different_times_are_no_deadlock(job):
    job.thread(2, (0.1, "debit wait", mutex(3)), (0.9, "idle wait", CONDITION))
    job.thread(3, (0.9, "idle wait", CONDITION), (0.1, "credit wait", mutex(2)))
    assert job.findings() == []


def test_stuck_is_where_the_holder_stands(job):
    job.thread(1, (1, "main serve wait", mutex(2)))
    job.thread(2, (1, "fetch wait", read("socket", "tcp peer 10.0.0.1:80")))
    assert job.findings() == [("stuck", "fetch")]


@pytest.mark.parametrize(
    "what, found",
    [("tcp peer 10.0.0.1:80", [("stuck", "talk")]), ("tcp client 10.0.0.1:5000", [])],
)
def test_stuck_on_a_peer_but_not_on_a_client(job, what, found):
    job.thread(1, (1, "main talk wait", read("socket", what)))
    assert job.findings() == found


@pytest.mark.parametrize("sleeper, found", [(False, [("stuck", "collect")]), (True, [])])
def test_stuck_only_if_nobody_could_wake_it(job, sleeper, found):
    job.thread(1, (1, "main collect wait", CONDITION))
    if sleeper:
        job.thread(2, (1, "produce wait", SLEEP))
    assert job.findings() == found


def test_the_odd_rank(job):
    for rank in range(4):
        part = (1, "main retry", "running") if rank == 2 else (1, "main MPI_Allreduce", "running")
        job.thread(10 + rank, part, pid=10 + rank, rank=rank)
    assert job.findings() == [("stuck", "retry")]


@pytest.mark.parametrize("extra, found", [(0.7, [("straggler", "reread")]), (0.1, [])])
def test_straggler(job, extra, found):
    for rank in range(4):
        work = [(0.02, f"main step{i}", "running") for i in range(5)]
        late = [(extra, "main reread wait", read("file", "/run.cfg"))] if rank == 2 else []
        meeting = (0.9 - extra * len(late), "main MPI_Allreduce", "running")
        job.thread(10 + rank, *work, *late, meeting, pid=10 + rank, rank=rank)
    assert job.findings() == found


def test_lock_names_what_the_holder_does_meanwhile(job):
    job.thread(2, (0.4, "save wait", SLEEP), (0.6, "idle wait", CONDITION))
    job.thread(3, (0.4, "enter wait", mutex(2)), (0.6, "idle wait", CONDITION))
    assert job.findings() == [("lock", "save")]


@pytest.mark.parametrize("queued, kind", [(0.8, "gil"), (0.05, "cpu")])
def test_gil(job, queued, kind):
    job.thread(1, (1, "main parse", "holding"))
    job.thread(2, (queued, "reply", "gil"), (1 - queued, "reply wait", CONDITION))
    assert job.findings() == [(kind, "parse")]


@pytest.mark.parametrize(
    "sizes, grows",
    [(range(10, 50), True), ([10, 90] * 20, False), ([10] * 20 + [90] * 20, False)],
    ids=["steady", "churn", "one step"],
)
def test_memory(job, sizes, grows):
    job.memory(sizes)
    assert job.findings() == [("memory", None)] * grows


@pytest.mark.parametrize("busy, found", [(0.9, [("cpu", "solve")]), (0.1, [])])
def test_cpu(job, busy, found):
    job.thread(1, (busy, "main solve", "running"), (1 - busy, "main wait", CONDITION))
    assert job.findings() == found


@pytest.mark.parametrize(
    "work, sleep, found",
    [(0.1, "main retry", [("waiting", "retry")]), (0.001, "main retry", []), (0.1, "main", [])],
    ids=["at work", "idle", "paced"],
)
def test_waiting_is_for_threads_that_work(job, work, sleep, found):
    job.thread(1, (work, "main solve", "running"), (1 - work, f"{sleep} wait", SLEEP))
    assert job.findings() == found


@pytest.mark.parametrize("ready, kinds", [(0.6, ["starved", "cpu"]), (0.1, ["cpu"])])
def test_starved(job, ready, kinds):
    job.thread(1, (ready, "main solve", "ready"), (1 - ready, "main solve", "running"))
    assert [kind for kind, _ in job.findings()] == kinds


def test_the_words_and_the_saved_recording(lab):
    target = lab.obedient(PROGRAMS / "c-jobs", "deadlock")
    text = wait_for(
        lambda: "1. " in (t := perch("why", "-p", target.pid, "-d", "200ms").stdout) and t
    )
    finding = text[text.index("1. "):text.index("   More: ")]
    assert "2 threads are in a deadlock" in finding and "transfer (plain.c:" in finding
    assert finding in perch(*text.partition("More: perch ")[2].splitlines()[0].split()).stdout
