"""Each rule by itself, on a recording that is written here, with the case that must not fire it."""

import contextlib
import json
import re
import shlex
import sqlite3

import pytest
from harness import PROGRAMS, csv_rows, perch, wait_for

SECOND, WINDOW = 10**9, 4
CONDITION = {"call": "futex", "kind": "condition", "object": "condition variable", "address": 8}
SLEEP = {"call": "nanosleep", "kind": "sleep", "timed": 1}
LOOP = {"call": "epoll_wait", "kind": "poll", "object": "unix socket to this process"}
LIBRARIES = {"MPI_Allreduce": "libmpi.so", "wait": "libc.so.6", "lib": "libc.so.6"}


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
        """Names, outermost first, with ~ for a space and perhaps @ and a line."""
        parent = None
        for word in stack.split():
            name, _, line = word.replace("~", " ").partition("@")
            library = LIBRARIES.get(name.partition(".")[0], "job")
            names = {"name": name, "symbol": name, "library": library}
            function = self.add("functions", **names, language="native")
            place = {"file": "job.c", "line": int(line or 7), "inlined": 0}
            parent = self.add("frames", parent=parent, function=function, **place)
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

    def memory(self, mebibytes, stack="main wait"):
        self.thread(1, (1, stack, SLEEP))
        for i, size in enumerate(mebibytes):
            self.add(
                "readings", process=self.process(1), name="anonymous memory", unit="bytes",
                time_ns=i * WINDOW * SECOND // len(mebibytes), value=int(size * 2**20),
            )  # fmt: skip

    def whole_findings(self):
        self.db.commit()
        return json.loads(perch("report", "--json", self.path).stdout)["findings"]

    def findings(self):
        return [(finding["kind"], finding["function"]) for finding in self.whole_findings()]

    def next_commands(self):
        return [finding["next"] for finding in self.whole_findings()]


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


@pytest.mark.parametrize("name, found", [("lib.lock", ["stuck"]), ("lib.startlockedm", [])])
def test_a_lock_is_known_by_its_name(job, name, found):
    job.thread(1, (1, "main wait", SLEEP))
    job.thread(2, (1, f"work {name} wait", {"call": "futex", "kind": "futex", "address": 8}))
    assert [kind for kind, _ in job.findings()] == found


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


@pytest.mark.parametrize(
    "pids, gets, summary, blame",
    [
        ([1], 0.4, "Process 1 (job) is held up for 60% of the time in which it", "other programs"),
        ([1, 2, 3], 0.3, "3 processes are held up for 70% of the time in which they", "other pro"),
        ([1, 2, 3, 4], 0.5, "4 processes are held up for 50%", "the machine has too few"),
    ],
)
def test_who_is_starved_and_by_whom(job, pids, gets, summary, blame):
    for pid in pids:
        job.thread(pid, (1 - gets, "main", "ready"), (gets, "main", "running"), pid=pid)
        cores = {"name": "online processors", "unit": "count", "time_ns": 0, "value": 2}
        job.add("readings", process=job.process(pid), **cores)
    first = job.whole_findings()[0]
    assert first["summary"].startswith(summary) and blame in first["evidence"]


def test_the_line_and_the_deed_are_the_heaviest_over_all_their_stacks(job):
    sorting = [(0.15, f"save@20 lib.sort{i}", "running") for i in range(3)]
    job.thread(2, (0.3, "save@19", "running"), (0.25, "save@20 wait", SLEEP), *sorting)
    job.thread(3, (1, "enter wait", mutex(2)))
    assert job.whole_findings()[0]["evidence"].endswith("in save (job.c:20), computing.")


def test_names_are_short(job):
    callee = "<std::sync::mpsc::IntoIter<T>~as~core::iter::traits::iterator::Iterator>::next"
    job.thread(1, (1, f"main (anonymous~namespace)::gather(int) {callee} wait", CONDITION))
    job.db.execute("UPDATE functions SET source = '/rustc/mpsc.rs' WHERE name LIKE '<std::%'")
    (finding,) = job.whole_findings()
    assert finding["summary"] == "Process 1 (job) is stuck in gather (job.c:7)."
    assert finding["evidence"] == "It was waiting in IntoIter::next for all of the 4.0 s."


@pytest.mark.parametrize("work, timed", [(0.1, 1), (0.1, 0), (0, 1)])
def test_an_event_loop_at_rest_waits_for_no_peer(job, work, timed):
    parts = [(work, "main handle", "running"), (1 - work, "main wait", {**LOOP, "timed": timed})]
    job.thread(1, *parts[not work:])
    assert job.findings() == []


@pytest.mark.parametrize("caller, found", [("[unknown]", [("cpu", "lib.derive")]), ("lib.x", [])])
def test_a_hot_library_call_from_code_without_names(job, caller, found):
    stack = f"lib.loop {caller} lib.binding lib.derive"
    job.thread(1, *[(0.1, f"{stack} lib.round{i}", "running") for i in range(10)])
    assert job.findings() == found


@pytest.mark.parametrize(
    "stack, step, found", [("main", 0.05, 1), ("runtime.main", 0.05, 0), ("runtime.main", 1, 1)]
)
def test_a_little_garbage_is_no_leak(job, stack, step, found):
    job.memory([1 + i * step for i in range(40)], f"{stack} wait")
    assert job.findings() == [("memory", None)] * found


def test_each_finding_has_its_own_next_command(job):
    job.memory(range(10, 50))
    job.thread(2, (0.4, "save wait", SLEEP), (0.6, "idle wait", CONDITION))
    job.thread(3, (0.4, "enter wait", mutex(2)), (0.6, "idle wait", CONDITION))
    job.thread(4, (1, "solve", "running"))
    job.thread(5, (1, "debit wait", {**mutex(6), "address": 16}))
    job.thread(6, (1, "credit wait", {**mutex(5), "address": 24}))
    lock = "perch report sketch.db --thread 3 --thread 2"
    running = ["perch stacks -p 1", "perch heap -d 30s -p 1", lock, "perch cpu -d 10s -p 1"]
    assert job.next_commands() == running
    job.db.execute("UPDATE processes SET ended_by = 'exit'")
    selections = "--thread 5 --thread 6", "--pid 1", "--thread 3 --thread 2", "--thread 4"
    assert job.next_commands() == [f"perch report sketch.db {words}" for words in selections]
    part = perch(*lock.split()[1:]).stdout
    assert "save" in part and "enter" in part and "solve" not in part
    assert "1. " not in part and "Nothing stands out" not in part


def test_the_words_and_the_saved_recording(lab):
    target = lab.obedient(PROGRAMS / "c-jobs", "deadlock")
    words = "why", "-p", target.pid, "-d", "200ms", "-o", "a.db"
    text = wait_for(lambda: "1. " in (t := perch(*words).stdout) and t)
    finding = text[text.index("1. "):text.index("   More: ")]
    assert "2 threads are in a deadlock" in finding and "transfer (plain.c:" in finding
    assert finding in perch("report", "a.db").stdout
    assert "transfer" in perch(*text.partition("More: perch ")[2].splitlines()[0].split()).stdout


def test_a_run_that_loads_the_heap_tool_says_so_and_writes_every_format(lab):
    target = lab.obedient(PROGRAMS / "c-jobs", "leak")
    outputs = "-o", "it's.db", "-o", "a.csv", "-o", "a.folded", "-o", "a.pb.gz"
    words = "why", "-p", target.pid, "-d", "1500ms", *outputs
    result = wait_for(lambda: "from remember_request" in (r := perch(*words)).stdout and r)
    heading = rf"why of pid {target.pid}, c-jobs leak: \S+ s; loaded the heap tool; longest pause "
    assert re.match(heading, result.stdout)
    assert re.match(heading, perch("report", "it's.db", "--kind", "why").stdout)
    assert "self_waiting_ns" in csv_rows("a.csv")[0] and "--kind heap" in result.stderr
    more = shlex.split(result.stdout.partition("More: perch ")[2].splitlines()[0])
    assert perch(*more, "-o", "heap.csv").stdout.startswith("heap of pid")
    assert "self_live_bytes" in csv_rows("heap.csv")[0]
    assert "it holds why, heap" in perch("report", "it's.db", "--kind", "cpu", status=1).stderr


def test_the_help_gives_the_true_default():
    assert "(default: 10s)" in perch("why", "--help").stdout
    assert "(default: until Ctrl-C)" in perch("wall", "--help").stdout
