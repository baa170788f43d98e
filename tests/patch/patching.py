"""What the tests of --patch share."""

import re
from pathlib import Path

import pytest
from harness import BUILD, PROGRAMS, X86, calls_in, csv_rows, footprint, perch, threads_of

PATCHED = PROGRAMS / "patched"
SOURCES = Path(__file__).parent / "programs"
EVERYTHING = ["--patch", "-e", "*@patched*"]
COUNTED = "leaf floats many variadic by_pointer by_tail_call tail_caller switch".split()

only_x86 = pytest.mark.skipif(not X86, reason="the flag works only on x86-64")


def code_of(pid):
    """The text of every file that the process has mapped, apart from perch's own."""
    tid, code = threads_of(pid)[0]["Pid"], {}
    with open(f"/proc/{tid}/mem", "rb", buffering=0) as memory:
        for line in Path(f"/proc/{tid}/maps").read_text().splitlines():
            if re.search(r" r-xp .* /(?!memfd:|.*libperch-)", line):
                start, end = (int(part, 16) for part in line.split()[0].split("-"))
                memory.seek(start)
                code[start] = hash(memory.read(end - start))
    return code


def listing(target, *words):
    """From each function's name to why it is not patched, or to ""."""
    lines = perch("trace", "-p", target.pid, "--list", "--patch", *words).stdout.splitlines()
    return {line.split("@")[0]: line.partition("# not patched: ")[2] for line in lines}


def traced(lab, target, orders, *words):
    """The counts and perch's output. Afterwards the process must be as it was."""
    before = code_of(target.pid), footprint(target.pid)
    with lab.recording("trace", target, "-o", "t.db", *words) as job:
        for order in orders:
            target.do(*order)
    assert (code_of(target.pid), footprint(target.pid)) == before
    return calls_in("t.db"), job.output()


def count_of(calls, name):
    """A compiler may have mangled the name, or given it a suffix."""
    return sum(count for symbol, count in calls.items() if name in symbol)


def start_cycles(lab, target, count):
    tool = BUILD / "lib/perch/libperch-trace.so"
    return lab.start(PROGRAMS / "patch-cycles", target.pid, tool, count)


def assert_heap_is_exact(lab, target):
    """For a build of allocating.cpp."""
    before = code_of(target.pid)
    with lab.recording("heap", target, "--patch", "--exact", "-o", "h.csv"):
        target.do("throw", 1)
        target.do("leak", 100)
        target.do("churn", 1000)
    assert code_of(target.pid) == before and "caught" in target.output()
    rows = {row["function"]: row for row in csv_rows("h.csv")}
    assert (rows["leak"]["total_bytes"], rows["leak"]["total_live_bytes"]) == ("155000", "135000")
    assert (rows["churn"]["self_bytes"], rows["churn"]["self_live_bytes"]) == ("700000", "0")
