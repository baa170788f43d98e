"""Nothing is lost, and every format holds what it should."""

import json
import os
import re
import shutil
import sqlite3
from pathlib import Path

import pytest
from harness import (
    PERCH,
    PROGRAMS,
    SOURCE,
    calls_in,
    csv_rows,
    folded,
    is_free_of_perch,
    need,
    perch,
    query,
    wait_for,
)

VERSION_1 = SOURCE / "tests/data/version-1.db"
HOSTILE = '=1+1,"</script><img src=x onerror="document.title=`hacked`">\x1b[2J\';--'


@pytest.fixture
def target(lab):
    return lab.obedient(PROGRAMS / "caller-now")


def test_a_version_1_recording_opens_whole(lab):
    shutil.copy(VERSION_1, "old.db")
    text = perch("report", "old.db", "-o", "new.db", "-o", "%p.html", "-o", "all.json").stdout
    assert re.search(r" 103 .* callee_plain", text) and "Still in flight" in text
    assert "planted_leak" in text and "spin" in text
    for [table] in query("old.db", "SELECT name FROM sqlite_master WHERE type = 'table'"):
        sql = f"SELECT count(*) FROM {table}"
        assert query("new.db", sql) == query("old.db", sql) != [(0,)]
    assert perch("report", "new.db", "old.db").stdout == text
    assert len(list(Path().glob("*.html"))) == 3
    assert "several" in perch("report", "old.db", "-o", "mixed.csv", status=1).stderr


def test_files_that_are_no_recordings(lab):
    whole = VERSION_1.read_bytes()
    for name, size in ("half", len(whole) // 2), ("stub", 40), ("empty", 0):
        Path(f"{name}.db").write_bytes(whole[:size])
    Path("text.db").write_text("calls,total\n" * 20)
    Path("newer.db").write_bytes(whole)
    query("newer.db", "PRAGMA user_version = 3")
    query("foreign.db", "CREATE TABLE t (x)")
    for name, cause in [
        ("half", "truncated"),
        ("stub", "truncated"),
        ("empty", "truncated"),
        ("text", "not a perch recording"),
        ("foreign", "another program's"),
        ("newer", "newer perch"),
        ("none", "No such file"),
    ]:
        assert cause in perch("report", f"{name}.db", status=1).stderr


def test_an_unwritable_output_fails_before_the_attach(lab, target):
    result = perch("trace", "-p", target.pid, "-o", "good.db", "-o", "no/such.csv", status=1)
    assert "no/such.csv" in result.stderr and not Path("good.db").exists()
    assert "perch" not in Path(f"/proc/{target.pid}/maps").read_text().replace(str(PROGRAMS), "")


def test_a_failed_run_leaves_existing_files_alone(lab, target):
    for name in "old.db", "old.csv":
        Path(name).write_text("precious")
    perch("trace", "-p", target.pid, "-e", "nothing", "-o", "old.db", "-o", "old.csv", status=1)
    assert {path.name: path.read_text() for path in Path().glob("old*")} == {
        "old.db": "precious",
        "old.csv": "precious",
    }


def test_a_crash_of_the_target_keeps_what_was_collected(lab, target):
    recorder = lab.start(PERCH, "trace", "-p", target.pid, "-o", "a.db").expect("recording")
    target.do("plain", 77)
    target.send("abort 0")
    recorder.wait()
    assert calls_in("a.db") == {"callee_plain": 77}


def test_a_killed_perch_leaves_a_recording_that_opens(lab, target):
    recorder = lab.start(PERCH, "trace", "-p", target.pid, "--timeline", "-o", "a.db")
    recorder.expect("recording")
    target.do("plain", 77)
    wait_for(lambda: calls_in("a.db"))
    recorder.end()
    assert re.search(r" 77 .*callee_plain(.|\n)*cut short", perch("report", "a.db").stdout)
    wait_for(lambda: is_free_of_perch(target.pid))


def test_a_full_disk_is_an_error_and_the_tool_still_detaches(lab, target):
    os.symlink("/dev/full", "full.csv")
    result = perch("trace", "-p", target.pid, "-d", 0, "-o", "full.csv", status=1)
    assert "No space left" in result.stderr and "what was recorded is in" in result.stderr
    target.do("hammer", 1)
    result = perch(
        "trace",
        "-p",
        target.pid,
        "--timeline",
        "-o",
        "big.db",
        status=1,
        under=[need("prlimit"), "--fsize=1000000"],
    )
    assert "big.db" in result.stderr and is_free_of_perch(target.pid)
    perch("report", "big.db")


def test_hostile_names_stay_text(lab):
    with sqlite3.connect(shutil.copy(VERSION_1, "a.db")) as db:
        db.execute("UPDATE functions SET name = ?1, symbol = ?1, library = ?1 || id", [HOSTILE])
        db.execute("UPDATE processes SET command = ?, host = '../up', pid = id", [HOSTILE])
        db.execute("UPDATE threads SET name = ?", [HOSTILE])
    db.close()
    shown = HOSTILE.replace("\x1b", "?")
    text = perch("report", "a.db", "-o", "a.html", "-o", "a.json", "-o", "%h.%p.db").stdout
    assert "\x1b" not in text and shown in text
    assert shown in {e.get("name") for e in json.loads(Path("a.json").read_text())["traceEvents"]}
    perch("report", "_._up.1.db", "-o", "a.csv")
    assert {row["function"] for row in csv_rows("a.csv")} == {"'" + shown}
    perch("report", "_._up.2.db", "-o", "a.folded")
    assert {name for stack, _ in folded("a.folded") for name in stack} == {shown.replace(";", ":")}
