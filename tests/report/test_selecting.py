"""perch report's selections, and perch diff."""

import collections
import json
import os
import random
import re
import shutil
from pathlib import Path

import pytest
from composing import MS, S, Composer, frame
from harness import SOURCE, csv_rows, folded, perch, query
from profiling import workload

THREADS = {1: "main", 2: "worker-a", 3: "worker-b"}


@pytest.fixture
def job(lab):
    """Four ranks' recordings, and their samples as (rank, tid, time, function)."""
    chance, samples = random.Random(17), []
    for rank in range(4):
        made = Composer().process("cpu", 100 + rank, rank)
        for tid, name in THREADS.items():
            made.add("thread", tid, name)
        for time in range(0, 10 * S, 50 * MS):
            samples.append((rank, chance.choice(list(THREADS)), time, f"f{chance.randrange(5)}"))
            made.sample(time, ["main", samples[-1][3]], tid=samples[-1][1])
        made.save(f"rank{rank}.db")
    perch("report", *(f"rank{rank}.db" for rank in range(4)), "-o", "job.db")
    return samples


@pytest.mark.core
def test_every_output_holds_just_the_selection(job):
    chance = random.Random(3)
    for _ in range(8):
        start = chance.randrange(0, 6000, 25)
        end = start + chance.randrange(2000, 4000, 25)
        ranks = chance.sample(range(4), chance.randint(1, 3))
        thread, tids = chance.choice([("main", [1]), ("3", [3]), ("worker-*", [2, 3])])
        wanted = collections.Counter(
            name
            for rank, tid, time, name in job
            if rank in ranks and tid in tids and start * MS <= time < end * MS
        )
        processes = chance.choice([("--rank", 0), ("--pid", 100)])
        text = perch(
            "report",
            *chance.choice([["job.db"], sorted(Path().glob("rank*.db"))]),
            *("--from", f"{start}ms", "--to", f"{end}ms", "--thread", thread),
            *(processes[0], ",".join(str(rank + processes[1]) for rank in ranks)),
            *("-o", "part.folded", "-o", "part.db", "-o", "part.csv"),
        ).stdout
        count = sum(wanted.values())
        assert {stack[-1]: weight for stack, weight in folded("part.folded")} == wanted
        assert f"{count} samples" in text
        assert sum(int(row["self_ns"]) for row in csv_rows("part.csv")) == count * 10 * MS
        for table in "samples", "sample_times":
            assert query("part.db", f"SELECT sum(count) FROM {table}") == [(count,)]
        assert set(query("part.db", "SELECT duration_ns FROM processes")) == {((end - start) * MS,)}


@pytest.mark.parametrize(
    "start", ["4s", "0m4s", "23:13:24", "2023-11-14 23:13:24.0", "2023-11-14T22:13:24Z"]
)
def test_ways_to_give_a_time(job, start):
    text = perch("report", "job.db", "--from", start, env={**os.environ, "TZ": "CET-1"}).stdout
    assert "480 samples" in text


def test_an_empty_selection_says_what_there_is(job):
    for words in ("--rank", 9), ("--pid", 5), ("--thread", "none"), ("--from", "1m"):
        error = perch("report", "job.db", *words, "-o", "x.csv", status=1).stderr
        assert re.search(r"0s to 10.00s.*pids 100, 101, 102, 103; ranks 0-3;.*worker-a", error)
    assert not Path("x.csv").exists()
    for words in ("--rank", "3-1"), ("--from", "soon"), ("--from", "2s", "--to", "1s"):
        assert words[0] in perch("report", "job.db", *words, status=2).stderr


def test_a_recording_without_times_says_so(lab):
    old = shutil.copy(SOURCE / "tests/data/version-1-cpu.db", ".")
    assert "has no times" in perch("report", old, "--to", "1s", status=1).stderr
    Composer().process("trace").add("calls", "read", 1, 5, 5).save("a.db")
    assert "--timeline" in perch("report", "a.db", "--to", "1s", status=1).stderr


def test_a_file_for_each_of_many_ranks(lab):
    made = Composer()
    for rank in range(12):
        made.process("cpu", 100 + rank, rank).sample(0, ["main", f"f{rank}"])
    perch("report", made.save("a.db"), "-o", "%r.folded", "-o", "%r.db")
    for rank in range(12):
        assert folded(f"{rank}.folded") == [(["main", f"f{rank}"], 1)]
        assert query(f"{rank}.db", "SELECT count(*) FROM frames, sample_times") == [(2,)]


def test_a_heap_window_holds_what_was_allocated_in_it(lab):
    made = Composer().process("heap", interval=0)
    made.sample(1 * S, ["early"], weight=100, live=True)
    made.sample(5 * S, ["kept"], weight=200, live=True)
    made.sample(5 * S, ["freed"], weight=400, live=True).free_latest(400)
    text = perch("report", made.save("a.db"), "--from", "2s", "-o", "a.folded").stdout
    assert "600 B allocated, of which 200 B is still live" in text
    assert folded("a.folded") == [(["kept"], 200)]


def test_traced_calls_are_counted_again_from_the_timeline(lab):
    made = Composer().process("trace", timeline=True)
    for second in range(4):
        made.add("event", "outer", second * S, 100).add("event", "inner", second * S + 10, 50)
        made.add("event", "inner", second * S + 20, 30)
    perch("report", made.save("a.db"), "--from", "1s", "--to", "3s", "-o", "a.csv")
    columns = "calls", "total_ns", "self_ns", "mean_ns"
    assert {row["function"]: [int(row[c]) for c in columns] for row in csv_rows("a.csv")} == {
        "outer": [2, 200, 100, 100],
        "inner": [4, 100, 100, 40],
    }


def test_json_has_samples_over_time(lab):
    made = Composer().process("cpu")
    for time, leaf in (10, "a"), (20, "a"), (30, "b"), (500, "b"):
        made.sample(time * MS, ["main", leaf])
    perch("report", made.save("a.db"), "-o", "a.json")
    events = json.loads(Path("a.json").read_text())["traceEvents"]
    assert [(e.get("name", ""), e["ts"] / 1000) for e in events if e["ph"] in "BE"] == [
        *[("main", 0), ("a", 0), ("", 20), ("b", 20), ("", 30), ("", 30)],
        *[("main", 490), ("b", 490), ("", 500), ("", 500)],
    ]


def test_selecting_from_a_real_run(lab):
    target = workload(lab)
    with lab.recording("cpu", target, "-F", 499, "-o", "a.db"):
        target.do("split", 300)
        target.do("clock", 300)
    [(start, last)] = query(
        "a.db",
        "WITH RECURSIVE under(id) AS (SELECT s.id FROM frames s JOIN functions f ON "
        "f.id = function WHERE name = 'split' UNION SELECT f.id FROM frames f JOIN under u ON "
        "parent = u.id) SELECT start_ns, max(time_ns) FROM sample_times JOIN samples s ON "
        "s.id = sample JOIN processes p ON p.id = process WHERE frame IN under",
    )
    turn = f"{(last - start) / MS + 0.01:.3f}ms"
    perch("report", "a.db", "--to", turn, "-o", "early.folded")
    perch("report", "a.db", "--from", turn, "-o", "late.folded")
    assert "heavy" in Path("early.folded").read_text()
    assert folded("late.folded") and "heavy" not in Path("late.folded").read_text()


def sampled(path, shares, seconds, hertz, seed, program="/srv/app"):
    chance = random.Random(seed)
    made = Composer().process("cpu", interval=S // hertz, duration=seconds * S)
    for i, name in enumerate(chance.choices(list(shares), shares.values(), k=seconds * hertz)):
        stack = [frame(part, program) for part in name.split("/")]
        made.sample(i * S // hertz, stack, weight=S // hertz)
    return made.save(path)


def changes(*words):
    text = perch("diff", *words).stdout
    return re.findall(r"^ .* ([-+])[\d.]+ \w+ +\S+  (\S+)", text, re.M), text


def test_diff_allows_for_duration_rate_and_build(lab):
    quiet = {f"quiet{i}": 1 for i in range(40)}
    before = sampled("a.db", {"slower.isra.0": 10, "faster": 30, "same": 20, **quiet}, 10, 100, 1)
    shares = {"slower.isra.3": 35, "faster": 5, "same": 20, **quiet}
    after = sampled("b.db", shares, 4, 500, 2, "/srv/app-2")
    found, text = changes(before, after)
    assert sorted(found) == [("+", "slower"), ("-", "faster")]
    assert "Within noise, or too small to matter: 41 functions" in text


@pytest.mark.parametrize("seed", range(4))
def test_diff_of_like_runs_finds_nothing(lab, seed):
    shares = {f"f{i}": 1 / (i + 1) for i in range(100)}
    before, after = sampled("a.db", shares, 3, 100, seed), sampled("b.db", shares, 9, 200, seed + 9)
    found, text = changes(before, after)
    assert not found and "No function changed by more than noise" in text


def test_diff_finds_the_caller_when_the_leaf_is_the_same(lab):
    before = sampled("a.db", {"load/copy": 1, "store/copy": 3}, 10, 100, 1)
    after = sampled("b.db", {"load/copy": 3, "store/copy": 1}, 10, 100, 2)
    assert sorted(changes(before, after)[0]) == [("+", "load"), ("-", "store")]


def test_diff_of_calls_and_of_heaps(lab):
    for path, seconds, slow in ("a.db", 10, 1), ("b.db", 20, 4):
        made = Composer().process("trace", duration=seconds * S)
        made.add("calls", "fsync", 100 * seconds, *[100 * seconds * slow * MS] * 2)
        made.add("calls", "read", 500 * seconds, *[500 * seconds * MS] * 2)
        made.process("heap", interval=0, duration=seconds * S)
        made.sample(0, ["steady"], weight=1000 * seconds, live=True)
        made.sample(0, ["leak"], weight=1000 * seconds * slow, live=True).save(path)
    found, text = changes("a.db", "b.db")
    assert set(found) == {("+", "fsync"), ("+", "leak")} and "mean 1.00 ms to 4.00 ms" in text


def test_diff_selects_and_refuses(job):
    assert "rank 2" in perch("diff", "job.db", "rank2.db", "--rank", 2).stdout
    assert "rank1.db" in perch("diff", "job.db", "rank1.db", "--rank", 2, status=1).stderr
    Composer().process("heap").save("heap.db")
    assert "cannot compare" in perch("diff", "job.db", "heap.db", status=1).stderr
    assert "two recordings" in perch("diff", "job.db", status=2).stderr
