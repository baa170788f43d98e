"""Format 2: its size, its old files, and readers beside its writer."""

import contextlib
import errno
import os
import random
import re
import shutil
import sqlite3
from pathlib import Path

import pytest
from composing import MS, S, Composer, frame
from harness import PERCH, PROGRAMS, SOURCE, calls_in, csv_rows, folded, perch, query, run, wait_for

HOUR = 99 * 3600
SEED = SOURCE / "tests/recording/seeds/kinds.db"


def old_file(kind):
    return shutil.copy(SOURCE / f"tests/data/version-1-{kind}.db", "old.db")


def contents():
    return {path.name: path.read_bytes() for path in Path().glob("*.db*")}


@pytest.mark.parametrize("kind", ["trace", "cpu", "heap"])
def test_version_1_opens_and_merges_and_stays_as_it_was(lab, kind):
    old_file(kind)
    before = contents()
    perch("report", "old.db", "-o", "old.csv", "-o", "old.html", "-o", "old.json")
    assert contents() == before
    new = Composer().process(kind, interval=0)
    if kind == "trace":
        new.add("calls", "fresh", 3, 300, 300)
    else:
        new.sample(0, ["main", "fresh"], live=kind == "heap")
    perch("report", "old.db", new.save("new.db"), "-o", "both.db", "-o", "both.csv")
    assert contents()["old.db"] == before["old.db"]
    old_rows, rows = csv_rows("old.csv"), csv_rows("both.csv")
    assert old_rows and [row for row in rows if row["pid"] != "10"] == old_rows
    assert "fresh" in {row["function"] for row in rows}
    for [table] in query("old.db", "SELECT name FROM sqlite_master WHERE type = 'table'"):
        columns = "SELECT name, type FROM pragma_table_info(?)"
        kept = query("old.db", columns, table)
        assert query("both.db", columns, table)[: len(kept)] == kept


def test_a_merge_keeps_all_that_format_2_adds(lab):
    stack = [frame("main", file="/src/app.c", line=7)]
    made = Composer().process("wall").sample(S, stack, state="waiting", wait="/etc/x").save("a.db")
    perch("report", made, "-o", "copy.db")
    for path in made, "copy.db":
        assert query(
            path,
            "SELECT parent_pid, ended_by, end_ns - start_ns, force, state, w.object, "
            "time_ns + span_ns - start_ns, path, build_id, offset, language, source "
            "FROM sample_times JOIN samples s ON s.id = sample JOIN processes p ON p.id = process "
            "JOIN waits w ON w.id = wait JOIN frames f ON f.id = frame "
            "JOIN objects o ON o.id = f.object JOIN functions u ON u.id = function",
        ) == [
            (1, "exit", 10 * S, "read", "waiting", "/etc/x")
            + (S, "/srv/app", "b1d", 0x1007, "native", "/src/app.c")
        ]
        assert ("wall", "nanoseconds") in query(path, "SELECT name, unit FROM metrics")


@pytest.mark.parametrize("varied, whole", [(14, True), (40, False)])
def test_an_hour_stays_under_20_mb(lab, varied, whole):
    Composer().process("cpu", interval=10101010).add("random", HOUR, varied).save("a.db")
    assert os.path.getsize("a.db") < 20_000_000
    assert query("a.db", "SELECT count(DISTINCT time_ns) FROM sample_times") == [(HOUR,)]
    text = perch("report", "a.db").stdout
    assert f"{HOUR} samples" in text and ("truncated" not in text) == whole
    assert ("to keep the recording small" not in text) == whole
    own = [float(share) for share in re.findall(r"([\d.]+)% .*% .* level0_", text)]
    assert sum(own) == pytest.approx(100, abs=0.11)
    assert "levels.cpp:100" in text


def test_a_long_wait_is_one_row(lab):
    made = Composer().process("wall")
    for i in range(1, 1001):
        made.sample(i * 10 * MS, ["main"], state="waiting")
    assert query(made.save("a.db"), "SELECT count, span_ns FROM sample_times") == [(1000, 10 * S)]
    perch("report", "a.db", "--from", "1s", "--to", "3.5s", "-o", "a.folded")
    assert folded("a.folded") == [(["main", "[waiting]"], 250)]


def test_the_mean_counts_every_call_of_a_recursion(lab):
    Composer().process("trace").add("calls", "walk", 4, 1000, 2800).save("a.db")
    perch("report", "a.db", "-o", "a.csv")
    [row] = csv_rows("a.csv")
    assert (row["total_ns"], row["mean_ns"]) == ("1000", "700")


@pytest.mark.parametrize("totals, median", [([10, 90], "50.0"), ([10, 20, 40, 90], "30.0")])
def test_the_median_of_an_even_number_of_ranks(lab, totals, median):
    made = Composer()
    for rank, total in enumerate(totals):
        made.process("trace", 10 + rank, rank).add("calls", "MPI_Barrier", 1, *[total * S] * 2)
    text = perch("report", made.save("a.db")).stdout
    assert re.search(rf"10.0 s +{median} s +90.0 s  MPI_Barrier", text)
    assert "Likely straggler: rank 0" in text


@pytest.mark.core
@pytest.mark.parametrize("reader_stays", [False, True])
def test_a_slow_reader_neither_ends_the_recording_nor_sees_it_change(lab, reader_stays):
    target = lab.obedient(PROGRAMS / "caller-now")
    with contextlib.ExitStack() as stack:
        with lab.recording("trace", target, "-e", "callee_plain", "-o", "a.db"):
            target.do("plain", 5)
            wait_for(lambda: calls_in("a.db") == {"callee_plain": 5})
            reader = stack.enter_context(contextlib.closing(sqlite3.connect("a.db")))
            reader.execute("BEGIN")
            total = "SELECT sum(calls) FROM calls"
            assert reader.execute(total).fetchall() == [(5,)]
            first = os.stat("a.db").st_ino
            target.do("plain", 7)
            if not reader_stays:
                wait_for(lambda: os.stat("a.db").st_ino != first, "the file to be replaced")
                assert re.search(r" 12 .*callee_plain", perch("report", "a.db").stdout)
            target.do("plain", 100)
        assert reader.execute(total).fetchall() == [(5,)]
        assert reader.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    assert calls_in("a.db") == {"callee_plain": 112}
    assert query("a.db", "SELECT complete FROM processes") == [(1,)]
    assert list(contents()) == ["a.db"]


@pytest.mark.parametrize("number", [errno.ENOSYS, errno.ENOLCK])
def test_a_file_system_without_locks(lab, number):
    lockless = ["env", f"LD_PRELOAD={PROGRAMS / 'liblockless.so'}", f"LOCK_ERRNO={number}"]
    target = lab.obedient(PROGRAMS / "caller-now")
    with lab.recording("trace", target, "-o", "a.db", under=lockless):
        target.do("plain", 77)
        wait_for(lambda: re.search(r" 77 .*plain", perch("report", "a.db", under=lockless).stdout))
        assert not Path("a.db-journal").exists()
        target.do("plain", 23)
    perch("report", "a.db", old_file("trace"), "-o", "b.db", under=lockless)
    assert calls_in("b.db")["callee_plain"] == 150
    assert sorted(contents()) == ["a.db", "b.db", "old.db"]


def test_a_commit_that_was_cut_off_is_read_without_mending_the_file(lab):
    text = perch("report", old_file("trace")).stdout
    with contextlib.closing(sqlite3.connect("old.db")) as db:
        db.execute("PRAGMA cache_size = 1")
        db.execute("UPDATE calls SET calls = 999")
        db.executemany("INSERT INTO notes VALUES (1, ?)", [("x" * 4000,)] * 100)
        shutil.copy("old.db", "cut.db")
        shutil.copy("old.db-journal", "cut.db-journal")
    before = contents()
    assert before["cut.db"] != before["old.db"]
    assert run(PERCH, "report", "cut.db").stdout == text
    assert contents() == before


def test_any_value_in_any_column_gives_a_report_or_an_error(lab):
    chance = random.Random(12)
    values = [0, -1, 1, 2, 2**63 - 1, -(2**63), 1e300, "", "x" + "é" * 3000, b"\xff\x1b", None]
    for _ in range(int(os.environ.get("PERCH_ROUNDS", 25))):
        with contextlib.closing(sqlite3.connect(shutil.copy(SEED, "a.db"))) as db:
            columns = db.execute(
                "SELECT t.name, c.name FROM sqlite_master t, pragma_table_info(t.name) c"
            ).fetchall()
            for table, column in chance.sample(columns, 10):
                with contextlib.suppress(sqlite3.IntegrityError):
                    db.execute(f'UPDATE {table} SET "{column}" = ?', [chance.choice(values)])
            db.commit()
        outputs = "-o", "a.html", "-o", "a.json", "-o", "%p.csv", "-o", "%p.pb.gz", "-o", "b.db"
        for words in ("report", *outputs), ("report", "--from", "1ms"), ("diff", SEED):
            result = perch(*words, "a.db", status=None)
            assert result.returncode in (0, 1) and "\x1b" not in result.stdout + result.stderr
            assert "runtime error" not in result.stderr and "Sanitizer" not in result.stderr
