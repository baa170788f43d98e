"""Merging many recordings, and exporting a long one."""

import contextlib
import os
import shutil
import sqlite3

from measuring import PERCH, Subject, attached, run_for_memory, show_runs


def variant(name: str, script: str) -> str:
    with contextlib.closing(sqlite3.connect(shutil.copy("one.db", name))) as db:
        db.executescript(f"PRAGMA synchronous = OFF; {script}")
    return name


def measure() -> None:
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
