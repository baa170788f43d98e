"""perch trace: exact counts, and calls that behave as before."""

import json
import re
import signal
import types
from pathlib import Path

import pytest
from harness import (
    PERCH,
    PROGRAMS,
    PYTHON,
    SOURCE,
    X86,
    calls_in,
    children_of,
    csv_rows,
    footprint,
    need,
    need_to_run,
    needs_root,
    perch,
    query,
    run,
    status_of,
    system_library,
)

LINKINGS = ["lazy", "now", "no-plt", "no-pie"]


def caller(lab, linking="lazy"):
    return lab.obedient(PROGRAMS / f"caller-{linking}")


def count(lab, target, orders, *words):
    with lab.recording("trace", target, "-o", "calls.db", *(words or ["-e", "callee_*"])):
        for order in orders:
            target.do(*order)
    return calls_in("calls.db")


def import_tables(pid):
    """The read-only data of the program, where its bound imports are."""
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
            if "caller-" in line and " rw" not in line:
                start, end = (int(part, 16) for part in line.split()[0].split("-"))
                memory.seek(start)
                yield line, memory.read(end - start)


@pytest.mark.core
@pytest.mark.parametrize("linking", LINKINGS)
def test_every_signature(lab, linking):
    target = caller(lab, linking)
    before = footprint(target.pid), list(import_tables(target.pid))
    calls = count(lab, target, [("signatures", 100), ("plain", 1000)])
    names = "many struct varargs long_double vector pair errno tail ifunc own_address".split()
    calls.pop("callee_addressed", None)
    expected = {f"callee_{name}": 100 for name in names}
    expected.update(callee_versioned=200, callee_plain=1100)
    if linking == "no-plt" and not X86:
        # There the compiler keeps addresses in registers across loops, which perch must own up to.
        listing = perch("trace", "-p", target.pid, "--list", "-e", "callee_*").stdout
        for name in re.findall(r"(\w+)@.*takes its address", listing):
            calls.pop(name, None), expected.pop(name, None)
    assert calls == expected != {}
    assert (footprint(target.pid), list(import_tables(target.pid))) == before
    target.do("signatures", 1)


@pytest.mark.core
@pytest.mark.parametrize(
    "action, times, expected",
    [
        ("recurse", 1000, {"callee_back": 1000}),
        ("exceptions", 300, {"callee_back": 600}),
        ("jumps", 300, {"callee_back": 300}),
        ("twice", 300, {"callee_mark": 300, "callee_plain": 300}),
        ("fork-lookup", 5, {"callee_back": 5}),
        ("coroutines", 20, {"callee_back": 20, "callee_plain": 20}),
        ("cancellations", 20, {"callee_wait": 20}),
        ("forks", 5, {"callee_back": 5}),
        ("handlers", 200, {"callee_ifunc": 200}),
        ("threads", 300000, {"callee_plain": 900000}),
        ("plugin", 500, {"callee_plain": 500}),
    ],
)
def test_every_way_out_of_a_call(lab, action, times, expected):
    target = caller(lab)
    calls = count(lab, target, [(action, times)] * 2)
    if action == "handlers":
        del calls["callee_plain"]
    assert calls == {name: 2 * number for name, number in expected.items()}


@pytest.mark.parametrize(
    "unwinder",
    [pytest.param("", marks=pytest.mark.core, id="libgcc"), "libunwind.so.1", "libunwind.so.8"],
)
def test_exceptions_pass_a_call_and_a_tail_call_with_any_unwinder(lab, unwinder):
    preload = {"LD_PRELOAD": unwinder and str(system_library(unwinder))}
    target = lab.obedient(PROGRAMS / "caller-now", env=preload)
    orders = [("exceptions", 10), ("tail-exceptions", 10), ("frame-addresses", 1)]
    assert count(lab, target, orders) == {"callee_back": 41, "callee_tail_back": 11}


def test_exceptions_in_a_program_that_keeps_its_own_list_of_modules(lab):
    preload = f"{PROGRAMS / 'liblist-keeper.so'}:{system_library('libunwind.so.1')}"
    target = lab.obedient(PROGRAMS / "caller-now", env={"LD_PRELOAD": preload})
    assert count(lab, target, [("exceptions", 10)]) == {"callee_back": 20}
    assert "own dl_iterate_phdr" in str(query("calls.db", "SELECT * FROM notes"))


def test_tracing_everything_changes_nothing(lab):
    orders = [
        (action, 3)
        for action in "signatures exceptions jumps coroutines cancellations forks plugin".split()
    ]
    calls = count(lab, caller(lab), orders, "-e", "*")
    assert calls["__cxa_throw"] == 3 and calls["fork"] == 3
    assert re.search("safely.*_setjmp", query("calls.db", "SELECT * FROM notes")[0][1])


def test_a_program_that_wraps_the_loader(lab):
    target = lab.obedient(
        PROGRAMS / "caller-now",
        env={"LD_PRELOAD": str(PROGRAMS / "libwrapper.so"), "LD_LIBRARY_PATH": str(PROGRAMS)},
    )
    assert count(lab, target, [("plugin", 50)]) == {"callee_plain": 50}


def test_a_child_forked_during_a_trace_can_be_traced(lab):
    parent = caller(lab)
    assert count(lab, parent, [("become-child", 0), ("plain", 5)]) == {}
    [child] = children_of(parent.pid)
    with lab.recording("trace", types.SimpleNamespace(pid=child), "-o", "child.db"):
        parent.do("plain", 7)
    assert calls_in("child.db") == {"callee_plain": 7}


def test_more_threads_than_cells(lab):
    assert count(lab, caller(lab), [("churn", 20000)]) == {"callee_plain": 20000}
    assert query("calls.db", "SELECT sum(timed) FROM calls") == [(20000,)]


def test_selection(lab):
    target, orders = caller(lab), [("signatures", 1)]
    default = count(lab, target, orders, "-v")
    assert default and all(name.startswith("callee_") for name in default)
    assert set(count(lab, target, orders, "-e", "*_v*@libcallee*", "-e", "!*vec*")) == {
        "callee_varargs",
        "callee_versioned",
    }
    listing = perch("trace", "-p", target.pid, "--list", "-e", "callee_*", "-e", "*setjmp").stdout
    assert "callee_many@libcallee.so\n" in listing and "cannot be wrapped safely" in listing
    assert (
        "did you mean callee_many"
        in perch("trace", "-p", target.pid, "-e", "calee_many", status=1).stderr
    )
    assert not list(Path().glob("perch-*"))


def test_times_and_calls_in_flight(lab):
    target = caller(lab)
    with lab.recording("trace", target, "-e", "callee_*", "-o", "a.db", "-o", "a.csv") as recorder:
        target.do("block")
        for _ in range(5):
            target.do("nested-sleep", 20000)
    assert re.search(r"Still in flight:\n.* callee_wait, thread", recorder.output())
    rows = {
        row["function"]: {key: int(row[key]) for key in row if key.endswith("_ns")}
        for row in csv_rows("a.csv")
    }
    inner, outer = rows["callee_sleep"], rows["callee_back"]
    assert 18e6 < inner["p50_ns"] <= inner["p99_ns"] <= inner["max_ns"] < inner["total_ns"]
    assert inner["total_ns"] >= 99.9e6
    assert abs(outer["total_ns"] - outer["self_ns"] - inner["total_ns"]) < 1e4
    # The blocked call returns during a later trace, to which it is a stranger.
    assert count(lab, target, [("unblock", 0), ("plain", 1)]) == {"callee_plain": 1}


def line_of(text, file="caller.cpp"):
    lines = (SOURCE / "tests/programs" / file).read_text().splitlines()
    [number] = [number for number, line in enumerate(lines, 1) if text in line]
    return number


@pytest.mark.core
def test_calls_are_broken_down_by_their_site(lab):
    target = caller(lab)
    orders = [("plain", 300), ("signatures", 20), ("plugin", 7)]
    with lab.recording("trace", target, "-e", "callee_*", "-o", "a.db") as recorder:
        for order in orders:
            target.do(*order)
    sites = query(
        "a.db",
        "SELECT caller.symbol, line, sum(calls), sum(timed) FROM call_sites s "
        "JOIN functions f ON f.id = s.function JOIN frames r ON r.id = frame "
        "JOIN functions caller ON caller.id = r.function "
        "WHERE f.name = 'callee_plain' GROUP BY 1, 2 ORDER BY 3",
    )
    loop = line_of("callee_plain(i)")
    assert sites[:2] == [
        ("plugin_run", line_of("callee_plain(", "plugin.c"), 7, 7),
        ("callee_tail", None, 20, 20),
    ]
    assert [site[1:] for site in sites[2:]] == [(loop, 300, 300)]
    assert f"caller.cpp:{loop}" in recorder.output()


def slow_calls(path):
    """Each with its function, whether it returned, its duration, and its stack from the inside."""
    frames = {
        number: (parent, name)
        for number, parent, name in query(
            path, "SELECT r.id, parent, name FROM frames r JOIN functions f ON f.id = function"
        )
    }
    rows = query(
        path,
        "SELECT name, returned, duration_ns, frame FROM slow_calls "
        "JOIN functions f ON f.id = function ORDER BY start_ns",
    )
    for *call, frame in rows:
        stack = []
        while frame:
            frame, name = frames[frame]
            stack.append(name)
        yield *call, stack


@pytest.mark.core
def test_slow_calls_keep_their_stacks(lab):
    target = caller(lab)
    words = ["-e", "callee_sleep", "-e", "callee_back", "-e", "callee_wait", "-o", "a.db"]
    with lab.recording("trace", target, *words, "--slower-than", "300ms") as recorder:
        target.do("block")
        target.do("recurse", 20)
        target.do("nested-sleep", 301000)
    outer, inner, blocked = sorted(slow_calls("a.db"), key=lambda call: not call[1])
    assert outer[:2] == ("callee_back", 1) and inner[:2] == ("callee_sleep", 1)
    assert outer[2] >= inner[2] >= 301e6
    assert "main" in outer[3] and inner[3][-len(outer[3]) - 1 :] == ["callee_back", *outer[3]]
    assert blocked[:2] == ("callee_wait", 0)
    assert "callee_wait" in blocked[3] and "[truncated]" not in blocked[3] and len(blocked[3]) > 4
    assert re.search(r"Slow calls(.*\n)+.*caller.cpp:\d+", recorder.output())


def test_a_recursion_counts_once_in_the_total(lab):
    count(lab, caller(lab), [("recurse", 100)])
    [(total, own, longest)] = query("calls.db", "SELECT total_ns, self_ns, max_ns FROM calls")
    assert total == longest and abs(own - total) <= 1


@pytest.mark.parametrize("action", ["exceptions", "jumps"])
def test_a_call_that_ended_unseen_is_not_in_flight(lab, action):
    target = caller(lab)
    with lab.recording("trace", target, "-e", "callee_*", "-o", "a.db"):
        target.do(action, 1)
        target.while_alive(lambda: status_of(target.pid)["State"][0] == "S", "its next read")
    # Where calls do not push their return address, a deeper wait hides that they have ended.
    assert not X86 or query("a.db", "SELECT * FROM in_flight") == []


def test_the_window_is_that_of_the_data(lab):
    target = caller(lab)
    target.do("hammer", 1)
    perch("trace", "-p", target.pid, "-e", "callee_*", "--timeline", "-d", "20ms", "-o", "a.db")
    [(start, end)] = query("a.db", "SELECT start_ns, start_ns + duration_ns FROM processes")
    [(first, last)] = query("a.db", "SELECT min(start_ns), max(start_ns) FROM events")
    assert start - 1e5 < first <= last < end + 1e5
    # The thread makes one call at a time, so one in flight began after all that returned.
    assert all(begun >= last for [begun] in query("a.db", "SELECT start_ns FROM in_flight"))


def test_attaching_and_detaching_under_fire(lab):
    target = caller(lab, "now")
    target.do("hammer", 3)
    for _ in range(15):
        perch("trace", "-p", target.pid, "-e", "callee_*", "-d", 0, "-o", "a.db")
    target.do("signatures", 1)


def test_a_timeline_keeps_every_call_or_counts_the_loss(lab):
    target = caller(lab)
    count(lab, target, [("threads", 2000)], "-e", "callee_*", "-o", "calls.json")
    events = [
        e for e in json.loads(Path("calls.json").read_text())["traceEvents"] if e["ph"] == "X"
    ]
    assert len(events) == 6000 and len({event["tid"] for event in events}) == 3
    with lab.recording("trace", target, "-e", "callee_*", "--timeline", "-o", "a.db") as recorder:
        recorder.signal(signal.SIGSTOP)
        target.do("plain", 4500000)
        recorder.signal(signal.SIGCONT)
    [(kept, dropped)] = query(
        "a.db", "SELECT (SELECT count(*) FROM events), dropped FROM processes"
    )
    assert dropped > 0 and kept + dropped == calls_in("a.db")["callee_plain"] == 4500000
    assert f"{dropped} events were dropped" in recorder.output()


SQLITE = """
import sqlite3, sys
db = sqlite3.connect(":memory:")
print("done", flush=True)
for line in sys.stdin:
    for i in range(int(line.split()[1])):
        assert db.execute("select ?", (i,)).fetchall() == [(i,)]
    print("done", flush=True)
"""


def test_python_with_sqlite(lab):
    target = lab.obedient(PERCH, "allow", need(PYTHON), "-c", SQLITE)
    for _ in range(2):
        calls = count(lab, target, [("query", 500)], "-e", "sqlite3_*")
        assert calls["sqlite3_bind_int64"] == 500 and calls["sqlite3_step"] == 1000
    result = perch("trace", "-e", "sqlite3_bind_int64", "--", PYTHON, "-c", SQLITE, input="q 70\n")
    assert re.search(r"\n +70 .* sqlite3_bind_int64", result.stdout)
    assert calls_in(re.search(r"saved the recording as (.*)", result.stderr)[1])


def test_a_slow_call_from_python_has_its_python_frames(lab):
    Path("job.py").write_text(SQLITE)
    target = lab.obedient(PERCH, "allow", need(PYTHON), "job.py")
    with lab.recording("trace", target, "-e", "sqlite3_step", "--slower-than", 0, "-o", "a.db"):
        target.do("query", 3)
    stacks = [stack for *_, stack in slow_calls("a.db")]
    assert len(stacks) == 6 and all("<module>" in stack for stack in stacks)
    assert query("a.db", "SELECT DISTINCT line FROM frames WHERE file LIKE '%job.py'") == [(7,)]


def test_redis(lab):
    server, socket = lab.redis()
    with lab.recording("trace", server, "-e", "read", "-e", "write", "-o", "a.db") as recorder:
        run("redis-benchmark", "-s", socket, "-t", "set", "-n", 5000, "-c", 1)
    calls = calls_in("a.db")
    assert 5000 <= calls["write"] <= 5005 and calls["read"] >= 5000
    assert re.search(r"calls +total +self +mean .* longest", recorder.output())
    assert run("redis-cli", "-s", socket, "ping").stdout == "PONG\n"


def test_node(lab):
    script = """const fs = require('fs'); console.log('done');
        require('readline').createInterface({input: process.stdin}).on('line', () => {
            for (let i = 0; i < 300; i++) fs.chmodSync('.', 0o777);
            console.log('done'); });"""
    target = lab.obedient(PERCH, "allow", need("node"), "-e", script)
    assert count(lab, target, [("go", 0)], "-e", "*")["chmod"] == 300


def test_opencl(lab):
    target = lab.obedient(need(PROGRAMS / "opencl"), env={"POCL_CACHE_DIR": str(lab.folder)})
    assert count(lab, target, [("go", 0)] * 2, "-e", "cl*@libOpenCL*") == {
        "clEnqueueNDRangeKernel": 50,
        "clEnqueueReadBuffer": 2,
    }


def test_a_terminal_gets_a_live_table(lab):
    target = caller(lab)
    target.do("hammer", 1)
    command = f"{PERCH} trace -p {target.pid} -e callee_plain -d 1500ms"
    screen = run("env", "TERM=xterm", need("script"), "-qec", command, "/dev/null").stdout
    assert "s left" in screen and screen.count("callee_plain") > 1 and "paused one thread" in screen


@needs_root
def test_a_thread_with_a_dead_threads_id_has_its_own_counts(lab):
    need_to_run("unshare", "--pid", "true")
    launcher = lab.obedient("unshare", "--pid", "--fork", PROGRAMS / "heirs")
    [pid] = children_of(launcher.pid)
    with lab.recording("trace", types.SimpleNamespace(pid=pid), "-e", "getppid", "-o", "p.db"):
        launcher.do("go")
    assert query("p.db", "SELECT sum(calls), sum(calls = 1001) FROM calls") == [(14002, 1)]
