"""The page in Chromium: its figures are the recording's, and the URL holds its view."""

import json
import re
import shutil
from collections import Counter
from pathlib import Path

import pytest
from browser import chromium
from composing import MS, S, Composer, frame, python
from harness import SOURCE, csv_rows, perch

ENTER, ESCAPE, LEFT, RIGHT, DOWN = "\ue007", "\ue00c", "\ue012", "\ue014", "\ue015"
HOSTILE = '</script><img src=x onerror="alert(1)"><!--'
SOLVE, READ = ["main", "solve", "dot"], ["main", "read_input"]


@pytest.fixture(scope="module")
def session():
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(lab, session):
    session.emulate()
    yield session
    assert session.errors() == []


def show(page, composer, fragment=""):
    perch("report", composer.save("a.db"), "-o", "a.html")
    return page.open("a.html", fragment)


def two_ranks():
    """Rank 0 solves throughout. Rank 1 solves for 5 s, and then reads on another thread."""
    job = Composer()
    for rank in 0, 1:
        job.process("cpu", 10 + rank, rank).add("thread", 1, "app").add("thread", 2, "io")
        for time in range(0, 10 * S, 10 * MS):
            reads = rank and time >= 5 * S
            job.sample(time, READ if reads else SOLVE, tid=2 if reads else 1)
    return job


def samples_by_function(page):
    rows = page.table("functions")
    return {row["function"]: int(row["samples"].replace(",", "")) for row in rows}


def reported(*selection):
    perch("report", "a.db", *selection, "-o", "part.csv")
    totals = Counter()
    for row in csv_rows("part.csv"):
        totals[row["function"]] += int(row["total_samples"])
    return totals


def test_selections_narrow_the_figures_as_the_options_do(page):
    show(page, two_ranks()).click("#tab-functions")
    assert not re.search(r"(src|href)=|fetch\(", Path("a.html").read_text())
    assert page.text("h1") == "app" and samples_by_function(page) == reported()
    page.click(".names a", "rank 1 (pid 11)")
    assert samples_by_function(page) == reported("--rank", 1)
    page.drag(0.4, 0.8)
    assert page.driver.current_url.endswith("#tab=functions&rank=1&from=4&to=8")
    narrowed = {"main": 400, "solve": 100, "dot": 100, "read_input": 300}
    assert samples_by_function(page) == narrowed == reported("--rank", 1, "--from=4s", "--to=8s")
    page.click("#thread option", "io (2)")
    assert samples_by_function(page) == {"main": 300, "read_input": 300}
    page.driver.back()
    page.driver.refresh()
    assert samples_by_function(page) == narrowed
    page.click("#tab-processes")
    assert [row["cpu time"] for row in page.table("processes")] == ["4.00 s"]
    page.open("a.html", "rank=1&thread=io&to=2")
    assert "no samples of “CPU time” in rank 1, thread io, 0 s to 2 s" in page.text(".empty")


def test_the_graph_zooms_inverts_and_shows_callers(page):
    show(page, two_ranks())
    whole = [("all", 100), ("main", 100), ("read_input", 25), ("solve", 75), ("dot", 75)]
    assert page.boxes() == whole and "your native code" in page.text(".caption .legend")
    page.click(".box", "solve")
    assert page.boxes() == [("all", 100), ("main", 100), ("solve", 100), ("dot", 100)]
    assert "total 15.0 s (75.0%), 1,500 samples" in page.text("#function")
    page.click("#around")
    assert page.boxes("callers") == [("solve", 100), ("main", 100)]
    assert page.boxes() == [("solve", 100), ("dot", 100)]
    page.click("#graph-inverted")
    assert page.boxes()[:3] == [("all", 100), ("dot", 75), ("read_input", 25)]


def test_everything_works_by_keyboard(page):
    show(page, two_ranks()).find("#zoom-top").send_keys(DOWN, DOWN, LEFT)
    assert "read_input app 25.0%, 5.00 s, 500 samples" == page.text("#pointed")
    page.press(ENTER)
    assert page.boxes()[-1] == ("read_input", 100)
    page.press(ESCAPE, "i")
    assert page.boxes()[1] == ("dot", 75)
    page.find("#lanes").send_keys(RIGHT)
    page.press(RIGHT, "2")
    assert samples_by_function(page) == reported("--from=0.5s", "--to=1s")
    page.find("#functions-column-0").send_keys(ENTER)
    assert list(samples_by_function(page)) == ["dot", "main", "solve"]


def test_search_says_its_shares_jumps_and_agrees_with_the_table(page):
    show(page, two_ranks(), "rank=1").press("/READ")
    assert page.text("#matches") == "1 function: 50.0% of the view, 25.0% of the whole recording"
    assert page.texts(".match") == ["read_input"]
    page.press(ENTER)
    assert page.boxes()[-1] == ("read_input", 100) and "100.0% of the view" in page.text("#matches")
    page.click("#tab-functions")
    assert samples_by_function(page) == {"read_input": 500}
    page.press("/nothing")
    assert "matches “nothing”" in page.text(".empty")


def test_two_selections_are_compared(page):
    show(page, two_ranks(), "rank=0").click("#compare")
    page.click("#process option", "rank 1 (pid 11)")
    assert page.texts(".box.tint-more-3") == ["read_input"]
    assert page.texts(".box.tint-less-2") == ["solve", "dot"]
    page.click("#tab-functions")
    changes = {row["function"]: row["self change"] for row in page.table("functions")}
    assert (changes["dot"], changes["read_input"]) == ("−500 ms", "+500 ms")


def test_python_or_native_frames_alone_and_hottest_lines(page):
    job, long = Composer().process("cpu"), "at::native::add<float, std::vector<int> >(at::Tensor&)"
    for i in range(100):
        step = python("step", "/srv/train.py", 42 if i < 70 else 43)
        job.sample(i * 10 * MS, ["main", step, frame(long, "/usr/lib/libtorch.so")])
    show(page, job).click("#frames-python")
    assert page.boxes()[1:] == [("step (train.py:42)", 70), ("step (train.py:43)", 30)]
    page.click(".box", "step (train.py:43)")
    lines = [(row["line"], row["total"]) for row in page.table("lines")]
    assert lines == [("train.py:42", "700 ms (70.0%)"), ("train.py:43", "300 ms (30.0%)")]
    page.click("#tab-own")
    assert [(row["line"], row["amount"]) for row in page.table("own")] == lines
    page.open("a.html", "frames=native").click(".box", "at::native::add")
    assert [name for name, _ in page.boxes()] == ["all", "main", "at::native::add"]
    assert page.text(".full-name") == long


def test_calls_agree_with_the_text(page):
    job = Composer()
    for rank in range(4):
        each = 10 * MS if rank == 2 else 500 * MS
        job.process("trace", 10 + rank, rank, timeline=True).add("thread", 1, "app")
        job.add("calls", "MPI_Barrier", 10, 10 * each, 10 * each)
        job.add("site", "MPI_Barrier", 6, 6 * each, stack=[frame("step", file="a.c", line=7)])
        for second in range(10):
            job.add("event", "MPI_Barrier", second * S, each)
    job.add("slow", "MPI_Barrier", 2 * S, 500 * MS, 1, stack=["main", "step"])
    (row,), text = show(page, job).table("calls"), perch("report", "a.db").stdout
    figures = [row[key] for key in "calls total self mean p50 p99 longest function".split()]
    assert " ".join(figures) in " ".join(text.split())
    assert page.text("#findings").removesuffix(" Show the evidence") in text
    page.click(".evidence")
    assert page.table("spread")[0]["least in"] == "rank 2 (pid 12)"
    page.open("a.html", "tab=sites&rank=0")
    sites = [(row["called from"], row["calls"], row["longest"]) for row in page.table("sites")]
    assert sites == [("step  a.c:7", "6", "3.00 s"), ("other places", "4", "–")]
    page.open("a.html", "by=thread").drag(0.25, 0.55)
    assert [row["total"] for row in page.table("calls")] == ["1.50 s"] * 3 + ["30.0 ms"]
    page.click("#tab-slow")
    assert "none in 2.5 s to 5.5 s" in page.text(".empty")


def test_a_finding_leads_to_its_evidence(page):
    job = Composer().process("wall").add("thread", 10, "app")
    for time in range(10 * MS, 10 * S + 1, 10 * MS):
        job.sample(time, SOLVE, tid=10, state="running")
    show(page, job)
    first = json.loads(perch("report", "a.db", "--json").stdout)["findings"][0]
    assert page.text("#findings b") in first["summary"]
    page.click(".evidence")
    assert page.text("#function h3") == first["function"] == page.boxes("callers")[0][0]


@pytest.mark.parametrize(
    "kind, tab, figure",
    [
        ("trace", "calls", "41 calls, 281 ms"),
        ("cpu", "functions", "253 ms, 25 samples"),
        ("heap", "functions", "3.06 MiB, 49 live blocks"),
        ("wall", "functions", "2.00 s, 199 samples"),
        ("stacks", "functions", "2 threads"),
        ("why", "functions", "4.00 s, 396 samples"),
    ],
)
def test_the_kept_recordings_of_format_2(page, kind, tab, figure):
    perch("report", SOURCE / f"tests/data/version-2-{kind}.db", "-o", "a.html")
    assert page.open("a.html", f"tab={tab}").text("#summary b") == figure


def test_a_long_wait_is_shared_among_times_and_snapshots_are_grouped(page):
    job = Composer().process("wall")
    job.sample(10 * S, READ, weight=10 * S, state="waiting", wait="/data/x")
    (wait,) = show(page, job, "tab=waits&from=1&to=3.5").table("waits")
    assert "/data/x" in wait["wait"] and wait["amount"] == "2.50 s (100.0%)"
    job = Composer()
    for rank in range(4):
        job.process("stacks", 10 + rank, rank).add("thread", 1, "app")
        job.sample(0, READ if rank == 2 else SOLVE, state="running")
    odd, rest = show(page, job).texts(".group summary")
    assert odd.startswith("app (1) of rank 2 in read_input")
    assert rest.startswith("3 threads (app) of ranks 0-1,3 in dot")


def test_the_page_of_a_difference(page):
    for name, seconds, stacks in ("old.db", 4, [SOLVE]), ("new.db", 8, [SOLVE, READ]):
        job = Composer().process("cpu", duration=seconds * S)
        for i in range(100 * seconds):
            job.sample(i * 10 * MS, stacks[i % len(stacks)])
        job.save(name)
    assert ".html" in perch("diff", "old.db", "new.db", "-o", "d.csv", status=2).stderr
    perch("diff", "old.db", "new.db", "-o", "d.html")
    changes = [(row["function"], row["change"]) for row in page.open("d.html").table("changes-0")]
    assert changes == [("dot", "−500 ms"), ("read_input", "+500 ms")]
    page.click("#tab-flame")
    assert page.texts(".box.tint-more-3") == ["read_input"]
    assert page.texts(".box.tint-same") == ["all", "main"]


def test_a_thinned_page_says_so_and_keeps_each_function_s_own_share(page):
    job = Composer().process("cpu").add("random", 8000, 40)
    show(page, job, "tab=functions")
    assert "[thinned] stands for" in page.text("#thinned")
    perch("report", "a.db", "-o", "a.csv")
    own = {row["function"]: int(row["self_samples"]) for row in csv_rows("a.csv")}
    for row in page.table("functions")[:2]:
        assert row["samples"] == f"{own[row['function']]:,}"


def test_every_tab_of_an_old_recording_fits_a_narrow_dark_window(page):
    perch("report", shutil.copy(SOURCE / "tests/data/version-1.db", "."), "-o", "a.html")
    page.emulate(400, 800, "dark")
    for kind in "trace", "cpu", "heap":
        page.open("a.html", f"kind={kind}")
        assert ("no strip" in page.text("#strip")) == (kind != "trace")
        for tab in page.texts(".tab"):
            page.click(".tab", tab)
            assert page.all("main td, main .box, main .curve"), tab
            assert page.run("return document.documentElement.scrollWidth") <= 400, tab
    assert page.run("return getComputedStyle(document.body).backgroundColor") == "rgb(18, 22, 29)"


def test_names_and_urls_stay_text(page):
    job = Composer().process("cpu").add("thread", 1, HOSTILE).sample(0, [HOSTILE])
    show(page, job).click(".box", HOSTILE)
    assert page.text("#function h3") == HOSTILE
    keys = "tab kind metric function zoom graph frames base rank from search functions.sort".split()
    for tab in "flame", "functions", "threads", HOSTILE:
        for values in [f"{key}={HOSTILE}" for key in keys[1:8]], [f"{key}=-1" for key in keys[1:]]:
            page.open("a.html", "&".join([f"tab={tab}", *values]))
            assert page.all("nav") and not page.all("img")


def test_a_large_page_opens_with_the_view_of_its_url_and_keeps_its_lists(page):
    job = Composer().process("cpu").add("random", 12000, 16).process("cpu", 11).sample(0, SOLVE)
    show(page, job, "tab=functions")
    assert page.text("#summary b").endswith("12,001 samples") and not page.all("#function")
    processes = page.find("#process")
    page.click(".names a", "pid 11")
    assert processes.get_property("value") == "pid 11"
    assert samples_by_function(page) == dict.fromkeys(SOLVE, 1)
