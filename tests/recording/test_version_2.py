"""Real recordings in format 2, which every later perch must read. Never record them again.

They are of one small program. Its main thread computes in `checksum`, leaks 64 KiB in `remember`
and takes a mutex, which the thread "saver" holds while it sleeps for 20 ms in `save`.
"""

import gzip
import json
import re
import shutil
from pathlib import Path

import pytest
from harness import SOURCE, csv_rows, folded, perch, query

KINDS = "trace", "cpu", "heap", "wall", "stacks", "why"
TEXTS = {
    "trace": [
        r" 28 +281 ms +281 ms +10.4 ms +3.94 ms +23.7 ms +23.7 ms  usleep\n",
        r"in flight:\n +5.86 ms  usleep, thread 11360 saver\n",
        r"Slow calls \(13\).*\n +23.7 ms .* usleep, thread 11360 saver\n +save  shop.c:15\n",
        r" 14 +271 ms +23.7 ms  usleep from save  shop.c:15\n",
    ],
    "cpu": [r"25 samples, 253 ms", r"100.0% +253 ms  checksum  \(shop\)  shop.c:8\n"],
    "heap": [r"3.06 MiB live in 49 blocks, from:\n +remember  shop.c:11\n"],
    "wall": [r"running 24.7%, ready 15.3%, waiting 60.1%\n +60.1% +601 ms .*\n.* by thread 11360"],
    "stacks": [r"11358 .* from main \(shop.c:28\)\n.*mutex 0x55fa2ca090a0, held by thread 11360"],
    "why": [
        r"2.00 s; loaded the heap tool; longest pause 5.93 ms\n",
        r"1\. Memory grows by 2.9 MiB a second in process 11358 \(shop\), from remember",
        r"2\. .* in main \(shop.c:28\), 71% of the time.\n.* in save \(shop.c:15\), sleeping",
        r"Note: resident memory grew by 3.6 MiB",
    ],
}
# The chief metric's column, its total under `main` and in all, and the weight in .folded of `main`.
FIGURES = {
    "cpu": ("total_ns", 252525250, 252525250, 25),
    "heap": ("total_live_bytes", 3211264, 3211264, 3211264),
    "wall": ("total_ns", 1000568830, 2001091421, 100),
    "stacks": ("total_threads", 1, 2, 1),
    "why": ("total_ns", 2000147645, 4000273277, 198),
}


def kept(kind):
    return shutil.copy(SOURCE / f"tests/data/version-2-{kind}.db", "old.db")


def events():
    return json.loads(Path("a.json").read_text())["traceEvents"]


def take_number(data):
    number = shift = 0
    for byte in data:
        number |= (byte & 127) << shift
        shift += 7
        if byte < 128:
            return number
    return None


def fields(message):
    """The numbers and values of a protocol buffer's fields."""
    data = iter(message)
    while (tag := take_number(data)) is not None:
        value = take_number(data)
        yield tag >> 3, bytes(next(data) for _ in range(value)) if tag & 7 == 2 else value


def pprof_totals(path):
    rows = []
    for number, sample in fields(gzip.decompress(Path(path).read_bytes())):
        if number == 2:
            values = iter(dict(fields(sample))[2])
            rows.append(list(iter(lambda: take_number(values), None)))
    return [sum(column) for column in zip(*rows)]


@pytest.mark.parametrize("kind", KINDS)
def test_it_opens_whole_and_stays_as_it_was(lab, kind):
    before = Path(kept(kind)).read_bytes()
    assert query("old.db", "PRAGMA user_version") == [(2,)]
    text = perch("report", "old.db", "-o", "copy.db").stdout
    assert [pattern for pattern in TEXTS[kind] if not re.search(pattern, text)] == []
    assert perch("report", "copy.db").stdout == text
    for table in "processes threads notes readings events slow_calls heap_sizes samples".split():
        count = f"SELECT count(*) FROM {table}"
        assert query("copy.db", count) == query("old.db", count), table
    assert "changed by more than noise" in perch("diff", "old.db", "copy.db").stdout
    assert Path("old.db").read_bytes() == before


@pytest.mark.parametrize("kind", FIGURES)
def test_samples_in_every_format(lab, kind):
    column, in_main, in_all, weight = FIGURES[kind]
    perch("report", kept(kind), "-o", "a.csv", "-o", "a.json", "-o", "a.folded", "-o", "a.pb.gz")
    [row] = [row for row in csv_rows("a.csv") if row["function"] == "main"]
    assert (row["host"], int(row[column])) == ("node1", in_main)
    assert sum(count for stack, count in folded("a.folded") if "main" in stack) == weight
    assert in_all in pprof_totals("a.pb.gz")
    assert in_main in [round(e["dur"] * 1000) for e in events() if e.get("name") == "main"
                       and e["tid"] == 0]  # fmt: skip


def test_calls_in_every_format(lab):
    perch("report", kept("trace"), "-o", "a.csv", "-o", "a.json")
    rows = {row["function"]: (row["calls"], row["total_ns"]) for row in csv_rows("a.csv")}
    assert rows == {"usleep": ("28", "280903850"), "malloc": ("13", "241723")}
    times = [e["dur"] for e in events() if e["ph"] == "X" and e["name"] == "usleep"]
    assert (len(times), round(sum(times) * 1000)) == (27, 280903849)


def test_the_heap_of_why(lab):
    perch("report", kept("why"), "--kind", "heap", "-o", "a.pb.gz")
    assert pprof_totals("a.pb.gz") == [48, 3164628] * 2
