"""The size and speed of the pages of large recordings, in Chromium without a GPU."""

import contextlib
import random
import sqlite3
from pathlib import Path
from typing import Any

from browser import chromium
from composing import MS, S, Composer
from measuring import PERCH, judge, run, show

# From a click's event to the end of the frame that shows its result.
TIME_CLICKS = """addEventListener('click', event => { window.clicked = new Promise(done =>
    requestAnimationFrame(() => setTimeout(() => done(performance.now() - event.timeStamp))));
}, true)"""
OPENED = "return new Promise(done => requestAnimationFrame(() => done(performance.now())))"
PROFILE_CLICKS = [
    ".box:nth-child(3)",
    "#graph-around",
    "#graph-inverted",
    "#tab-functions",
    "#tab-own",
    "#tab-processes",
    "#tab-flame",
    ".names a",
]
SHARED = """kind, engine, host, command, start_ns, duration_ns, pause_ns, interval, has_timeline,
    dropped, complete, has_sample_times"""
TRACE_CLICKS = ["#calls a", "#by-process", "#tab-spread", "#tab-processes", ".names a"]


def sampled(ranks: int, samples: int, repeats: int, varied_frames: int) -> str:
    """One rank's random stacks, repeated over time and over the ranks."""
    job = Composer().process("cpu", 100, 0, duration=samples * repeats * S // 99)
    job.add("random", samples, varied_frames).save("samples.db")
    with contextlib.closing(sqlite3.connect("samples.db")) as db:
        db.executescript(
            f"""PRAGMA synchronous = OFF;
            CREATE TEMP TABLE n AS WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n
                WHERE i < {max(ranks, repeats)}) SELECT i FROM n;
            INSERT INTO sample_times SELECT NULL, sample, time_ns + i * {samples * S // 99}, 0,
                count, weight, 0, 0 FROM n, sample_times WHERE i < {repeats};
            UPDATE samples SET count = count * {repeats}, weight = weight * {repeats};
            INSERT INTO sample_times SELECT NULL, sample + i * {samples}, time_ns, 0, count, weight,
                0, 0 FROM n, sample_times WHERE i < {ranks};
            INSERT INTO samples SELECT id + i * {samples}, process + i, tid, frame, count, weight,
                0, 0, NULL, NULL, 0, 0 FROM n, samples WHERE i < {ranks};
            INSERT INTO processes (id, pid, rank, {SHARED}) SELECT id + i, pid + i, i, {SHARED}
                FROM n, processes WHERE i < {ranks};"""
        )
    return "samples.db"


def traced(ranks: int) -> str:
    job, chance = Composer(), random.Random(1)
    for rank in range(ranks):
        job.process("trace", 100 + rank, rank, timeline=True)
        for function in range(30):
            times = [chance.randrange(MS) for _ in range(10)]
            job.add("calls", f"MPI_{function}", len(times), sum(times), sum(times))
            for second, time in enumerate(times):
                job.add("event", f"MPI_{function}", second * S + function * 30 * MS, time)
    job.save("calls.db")
    return "calls.db"


def measure_page(page: Any, name: str, recording: str, clicks: list[str]) -> None:
    run(PERCH, "report", recording, "-o", "large.html")
    openings: list[float] = []
    answers: dict[str, list[float]] = {selector: [] for selector in clicks}
    for _ in range(3):
        openings.append(page.open("large.html").run(OPENED) * MS)
        page.run(TIME_CLICKS)
        for selector in clicks:
            page.click(selector)
            answers[selector].append(page.run("return window.clicked") * MS)
    assert not page.errors()
    judge("seconds to open", show(f"{name}: open", openings) / S, 2)
    slowest = max(show(f"    click on {key}", times) for key, times in answers.items())
    judge("ms for the slowest click", slowest / MS, 100)
    judge("MB", Path("large.html").stat().st_size / 1e6, 20)


def measure() -> None:
    with chromium() as page:
        measure_page(page, "a million samples", sampled(1, 50000, 20, 16), PROFILE_CLICKS)
        measure_page(page, "a million in 1,000 ranks", sampled(1000, 1000, 1, 8), PROFILE_CLICKS)
        measure_page(page, "1,000 ranks of 300 calls", traced(1000), TRACE_CLICKS)
