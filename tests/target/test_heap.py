"""perch heap."""

import collections
import re
import signal
from pathlib import Path

import pytest
from harness import (
    PERCH,
    PROGRAMS,
    csv_rows,
    folded,
    need,
    perch,
    query,
    run,
    system_library,
    wait_for,
)
from profiling import profile, workload

ALLOCATORS = [
    pytest.param("", marks=pytest.mark.core),
    "libjemalloc.so.2",
    "libtcmalloc_minimal.so.4",
]


@pytest.mark.parametrize("preload", ALLOCATORS)
def test_a_planted_leak(lab, preload):
    target = workload(lab, preload)
    # 400 samples are expected, so 20% is four standard deviations.
    stacks, text = profile(lab, "heap", target, [("free-earlier", 0), ("leak", 210000)])
    stack, size = max(stacks, key=lambda entry: entry[1])
    assert stack[-1] == "planted_leak" and "main" in stack and abs(size / 210e6 - 1) < 0.2
    assert "still live" in text and "leaked" not in text
    stacks, _ = profile(
        lab, "heap", target, [("leak", 3000), ("every", 0), ("every", 1)], "--exact", "-o", "p.csv"
    )
    assert {stack[-1]: size for stack, size in stacks}["planted_leak"] == 3000 * 1000
    assert sum(size for stack, size in stacks if "every_function" in stack) == 7 * 4096
    rows = {row["function"]: row for row in csv_rows("p.csv")}
    assert (rows["churn"]["self_bytes"], rows["churn"]["self_live_bytes"]) == ("15000000", "0")
    assert query("p.db", "SELECT max(live_bytes) >= 3e6 FROM heap_sizes") == [(1,)]


def test_a_thread_that_allocates_during_the_attach_is_sampled(lab):
    target = lab.scenario("heap")
    for _ in range(10):
        perch("heap", "-p", target.pid, "-d", "100ms", "-o", "p.db")
        assert query("p.db", "SELECT sum(weight) > 0 FROM samples") == [(1,)]


@pytest.mark.parametrize("words, status", [(["--interval", "1KiB"], 0), (["--exact"], 1)])
def test_dropped_events_never_look_like_a_leak(lab, words, status):
    target = workload(lab)
    with lab.recording("heap", target, "-o", "p.db", *words, status=status) as recorder:
        recorder.signal(signal.SIGSTOP)
        target.do("churn", 600000)
        recorder.signal(signal.SIGCONT)
    assert "dropped" in recorder.output()
    assert query("p.db", "SELECT sum(live_weight) < 5000, sum(weight) > 0 FROM samples") == [(1, 1)]


@pytest.mark.core
def test_known_stacks_are_told_apart_without_a_copy(lab):
    target, rounds = workload(lab, program=PROGRAMS / "paths"), 10000
    with lab.recording("heap", target, "--exact", "-o", "p.db", "-o", "p.folded") as recorder:
        target.do("walk", 1)
        wait_for(lambda: query("p.db", "SELECT total(count) FROM samples") == [(16,)])
        # Copies of these stacks would not fit into the ring.
        recorder.signal(signal.SIGSTOP)
        target.do("walk", rounds)
        recorder.signal(signal.SIGCONT)
    sizes = collections.Counter()
    for stack, size in folded("p.folded"):
        turns = [name for name in stack if name in ("left", "right")]
        sizes[sum((name == "right") << level for level, name in enumerate(turns))] += size
    assert sizes == {path: (1 + path) * (rounds + 1) for path in range(16)}


def test_blocks_that_come_and_go_in_a_loop_are_all_counted(lab):
    profile(lab, "heap", workload(lab), [("churn", 300000)], "--exact", "-o", "p.csv")
    [row] = [row for row in csv_rows("p.csv") if row["function"] == "churn"]
    assert (row["self_bytes"], row["self_live_bytes"]) == (str(300000 * 5000), "0")


def assert_sees_what_is_kept(lab, target):
    with lab.recording("heap", target, "--exact", "-o", "p.db"):
        target.do("use")
    kept = int(target.output().partition("kept ")[2].split()[0])
    assert query("p.db", "SELECT sum(live_weight) FROM samples") == [(kept,)]


@pytest.mark.parametrize("preload", [*ALLOCATORS, "libmimalloc.so.2", "musl", "musl's loader"])
def test_every_entry_point_of_an_allocator(lab, preload):
    if preload.startswith("musl"):
        loader = [] if preload == "musl" else list(Path("/lib").glob("ld-musl-*.so.1"))
        target = lab.obedient(*loader, need(PROGRAMS / "families-musl"))
    else:
        target = workload(lab, preload, PROGRAMS / "families")
    assert_sees_what_is_kept(lab, target)


def test_an_indirect_wrapper_of_pthread_create_is_refused(lab):
    preload = {"LD_PRELOAD": f"{PROGRAMS}/libindirect-threads.so"}
    target = lab.obedient(PROGRAMS / "families", env=preload)
    assert "indirect function" in perch("heap", "-p", target.pid, "-d", 0, status=3).stderr
    target.do("use")


def test_a_library_with_some_of_glibcs_functions_is_not_taken_for_it(lab):
    target = lab.obedient(PROGRAMS / "families", env={"LD_PRELOAD": f"{PROGRAMS}/libpretender.so"})
    assert_sees_what_is_kept(lab, target)


@pytest.mark.parametrize("preload", ALLOCATORS)
def test_memory_that_the_program_maps_itself(lab, preload):
    stacks, text = profile(lab, "heap", workload(lab, preload, PROGRAMS / "mapper"), [("map", 0)])
    live = collections.Counter()
    for stack, size in stacks:
        live[stack[-1]] += size / 2**20
    assert +live == dict(
        keep_whole=3, unmap_parts=5, remap=6, grow_older=2, reserve_and_commit=4, allocate=20
    )
    note = re.search(r"grew by (\S+) MiB.* (\S+) MiB is left", text)
    grown, unexplained = map(float, note.groups())
    assert 103 <= grown < 115 and unexplained == pytest.approx(grown - 40, abs=0.11)


def test_a_failed_new_in_a_program_that_keeps_its_own_list_of_modules(lab):
    Path("a.cpp").write_text(
        """#include <iostream>
        int main() {
            for (std::string line; std::cout << "done" << std::endl && getline(std::cin, line);)
                try { delete[] new char[1UL << 60]; } catch (std::bad_alloc &) {}
        }"""
    )
    run(need("g++"), "a.cpp")
    others = [system_library(name) for name in ("libunwind.so.1", "libjemalloc.so.2")]
    preload = ":".join(map(str, [PROGRAMS / "liblist-keeper.so", *others]))
    target = lab.obedient(PERCH, "allow", "env", f"LD_PRELOAD={preload}", "./a.out")
    with lab.recording("heap", target, "-o", "a.db") as recorder:
        target.do("throw")
    assert "own dl_iterate_phdr" in recorder.output()
