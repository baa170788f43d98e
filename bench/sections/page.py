"""The size and speed of the pages of large recordings, in Chromium without a GPU."""

import random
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
TRACE_CLICKS = ["#calls a", "#by-process", "#tab-spread", "#tab-processes", ".names a"]


def sampled(ranks: int, samples: int, varied_frames: int) -> Any:
    job = Composer()
    for rank in range(ranks):
        job.process("cpu", 100 + rank, rank, duration=samples * S // 99)
        job.add("random", samples, varied_frames)
    return job


def traced(ranks: int) -> Any:
    job, chance = Composer(), random.Random(1)
    for rank in range(ranks):
        job.process("trace", 100 + rank, rank, timeline=True)
        for function in range(30):
            times = [chance.randrange(MS) for _ in range(10)]
            job.add("calls", f"MPI_{function}", len(times), sum(times), sum(times))
            for second, time in enumerate(times):
                job.add("event", f"MPI_{function}", second * S + function * 30 * MS, time)
    return job


def measure_page(page: Any, name: str, job: Any, clicks: list[str]) -> None:
    run(PERCH, "report", job.save("large.db"), "-o", "large.html")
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
        measure_page(page, "a million samples", sampled(1, 10**6, 16), PROFILE_CLICKS)
        measure_page(page, "1,000 ranks of 1,000 samples", sampled(1000, 1000, 8), PROFILE_CLICKS)
        measure_page(page, "1,000 ranks of 300 calls", traced(1000), TRACE_CLICKS)
