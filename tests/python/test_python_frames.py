"""Python's frames, on the system's own interpreter."""

import gzip
import os
import re
import signal
from pathlib import Path

import pytest
from harness import (
    PERCH,
    PROGRAMS,
    PYTHON,
    children_of,
    folded,
    need_to_run,
    needs_root,
    perch,
    query,
    share,
    status_of,
    wait_for,
)
from on_each_python import *  # noqa: F401, F403
from on_each_python import check_chains, gil_states, heap_under
from profiling import perf_is_allowed, profile
from pythons import JOB, SCRIPTS, functions, place, python_frames, weight_in

BURNS = place("burn", "burns")


@pytest.fixture
def python():
    return PYTHON


@pytest.fixture
def with_perf(lab):
    if not perf_is_allowed():
        pytest.skip("perf_event_open is forbidden here")


def test_chains_that_change_every_microsecond(lab):
    check_chains(lab, PYTHON, 10000)


def test_every_export_carries_the_frames(lab):
    outputs = [word for kind in ("csv", "json", "html", "pb.gz") for word in ("-o", f"p.{kind}")]
    _, output = profile(lab, "cpu", lab.obedient(PYTHON, JOB), [("burn", 200)], *outputs)
    assert BURNS.partition("(")[2].rstrip(")") in "".join(output.splitlines()[:24])
    texts = [Path(f"p.{kind}").read_bytes() for kind in ("csv", "json", "html")]
    for text in (*texts, gzip.decompress(Path("p.pb.gz").read_bytes())):
        assert b"burn" in text and b"job.py" in text


def test_odd_names_stay_text(lab):
    stacks, _ = profile(lab, "cpu", lab.obedient(PYTHON, JOB), [("use_odd_names", 100)])
    assert any("größe_计算_𐐀" in functions(stack) for stack, _ in stacks)
    ((file,),) = query("p.db", "SELECT DISTINCT file FROM frames WHERE file LIKE '%xxx/a%'")
    assert file.endswith("x/a;b??.py")


@pytest.mark.parametrize("interval", ["63k", "64k"])
def test_small_objects_are_estimated_from_samples(lab, interval):
    """The two intervals get different hooks."""
    orders = [("keep_small", 250000), ("drop_small", 250000), ("keep_resized", 100000)]
    profile(lab, "heap", lab.obedient(PYTHON, JOB), orders, "--interval", interval)
    dropped = heap_under(place("drop_small", "drops small"))
    assert dropped == pytest.approx((250000 * 233, 0), rel=0.2, abs=200000)
    resized = heap_under(place("keep_resized", "keeps resized"), in_c=True)
    assert resized == pytest.approx((100000 * (460 + 300), 100000 * 300), rel=0.25)
    assert heap_under(place("keep_small", "keeps small"))[1] == pytest.approx(250000 * 233, rel=0.2)


@pytest.mark.parametrize("allocator, extra", [("malloc", 0), ("debug", 24), ("malloc_debug", 24)])
def test_other_allocators(lab, allocator, extra):
    target = lab.obedient(PYTHON, JOB, env={"PYTHONMALLOC": allocator})
    profile(lab, "heap", target, [("keep_small", 1000)], "--exact")
    live = heap_under(place("keep_small", "keeps small"))[1]
    assert live == pytest.approx(1000 * (233 + extra), abs=500)


def test_samples_under_the_debug_hooks_are_seen_to_be_freed(lab):
    target = lab.obedient(PYTHON, "-X", "dev", JOB)
    profile(lab, "heap", target, [("keep_small", 250000), ("keep_small", 0)], "--interval", "64k")
    found = heap_under(place("keep_small", "keeps small"))
    assert found == pytest.approx((250000 * (233 + 24), 0), rel=0.2, abs=200000)


@pytest.mark.parametrize("allocator, extra", [("pymalloc", 0), ("debug", 24)])
def test_an_allocator_that_is_chosen_after_the_attach(lab, allocator, extra):
    words = "heap", "--interval", "64k", "-o", "p.db", "--", PYTHON, JOB
    orders = "burn 200\nkeep_small 250000\nleave 0\n"
    perch(*words, env={**os.environ, "PYTHONMALLOC": allocator}, input=orders)
    live = heap_under(place("keep_small", "keeps small"))[1]
    assert live == pytest.approx(250000 * (233 + extra), rel=0.2)


def test_no_python_treats_it_as_any_program(lab):
    target = lab.obedient(PYTHON, JOB)
    stacks, output = profile(lab, "cpu", target, [("burn", 200)], "--no-python")
    assert share(stacks, lambda stack: "_PyEval_EvalFrameDefault" in stack) > 0.9
    assert "job.py:" not in str(stacks) and "Python frames" not in output
    assert ("perf engine" in output) == perf_is_allowed()
    profile(lab, "heap", target, [("keep_small", 1000)], "--no-python", "--exact")
    assert query("p.db", "SELECT total(count) FROM samples")[0][0] < 100


def test_the_perf_engine_loads_nothing(lab, with_perf):
    target = lab.obedient(PYTHON, JOB)
    _, output = profile(lab, "cpu", target, [("burn", 100)], "--engine", "perf")
    assert "no Python frames" in output and "--engine perf" in output
    assert "perch" not in Path(f"/proc/{target.pid}/maps").read_text().replace(str(lab.folder), "")


def test_a_refused_tool_leaves_native_stacks_and_the_reason(lab, with_perf):
    target = lab.obedient(PYTHON, JOB)
    target.signal(signal.SIGSTOP)
    wait_for(lambda: status_of(target.pid)["State"][0] == "T")
    with lab.recording("cpu", target, "-o", "p.db", "-o", "p.folded") as recorder:
        target.signal(signal.SIGCONT)
        target.do("burn", 200)
    assert "no Python frames" in recorder.output() and "stopped" in recorder.output()
    assert share(folded("p.folded"), lambda stack: "_PyEval_EvalFrameDefault" in stack) > 0.9


def test_a_thread_that_blocks_signals_is_left_to_perf(lab, with_perf):
    target = lab.obedient(PYTHON, JOB)
    _, output = profile(lab, "cpu", target, [("burn", 600), ("burn_without_signals", 900)])
    ((total,),) = query("p.db", "SELECT sum(weight) FROM samples")
    assert "without Python frames" in output and 1.1e9 < total < 1.65e9


def test_what_perf_sampled_is_not_booked_again_as_the_timer_comes_back(lab, with_perf):
    target = lab.obedient(PYTHON, JOB)
    with lab.recording("cpu", target, "-o", "p.db"):
        before = target.cpu_seconds()
        target.do("burn_without_signals", 400)
        # After many threads, perch reads their clocks more seldom than their signal masks.
        target.do("crowd", 600)
        target.do("block_now_and_then", 12)
        used = target.cpu_seconds() - before
    ((seconds,),) = query("p.db", "SELECT total(weight) / 1e9 FROM samples")
    assert 0.7 * used < seconds < 1.1 * used


def test_an_unknown_version_gets_native_stacks_and_a_note(lab):
    stacks, output = profile(lab, "cpu", lab.obedient(PROGRAMS / "python-impostor"), [("spin", 0)])
    assert "no Python frames" in output and "Python 3.99" in output
    assert share(stacks, lambda stack: stack[-1] == "_PyEval_EvalFrameDefault") > 0.5


def test_wall_has_frames_whether_a_thread_runs_or_waits(lab):
    target = lab.obedient(PYTHON, JOB)
    target.do("start_victim")
    stacks, output = profile(lab, "wall", target, [("hog_the_gil", 700)])
    assert weight_in(stacks, place("hog_the_gil", "sleeps"))
    assert any(functions(stack)[-2:] == ["hog_the_gil", "burn"] for stack, _ in stacks)
    states = gil_states("p.db")
    assert ("victim", "gil", 0, "MainThread") in states
    assert ("MainThread", "running", 1, None) in states
    assert "GIL" in output and "perch-agent" not in Path(f"/proc/{target.pid}/maps").read_text()


def test_the_hog_of_the_gil_comes_before_its_victim(lab):
    target = lab.obedient(PYTHON, JOB)
    target.do("start_rivals")
    output = perch("wall", "-p", target.pid, "-d", "500ms").stdout
    assert output.index("(hog): running") < output.index("(victim)")


def test_a_deadlock_of_the_gil_and_a_mutex(lab):
    target = lab.obedient(PYTHON, JOB)
    target.send("deadlock_with_the_gil 0")
    wait_for(lambda: re.search(r"(?i)\bdeadlock\b", perch("stacks", "-p", target.pid).stdout))
    assert "obey" not in perch("stacks", "-p", target.pid, "--no-python").stdout


def test_in_a_container(lab):
    unshare = ["unshare", "--map-root-user", "--pid", "--mount-proc", "--fork", "--kill-child"]
    need_to_run(*unshare, "true")
    target = lab.obedient(*unshare, PYTHON, JOB)
    outer, (target.pid,) = target.pid, children_of(target.pid)
    try:
        stacks, _ = profile(lab, "cpu", target, [("run_named_threads", 250)])
        assert "obey  job.py" in perch("stacks", "-p", target.pid).stdout
    finally:
        target.pid = outer
    assert weight_in(stacks, BURNS)
    assert ("loader-线程",) in query("p.db", "SELECT name FROM threads")


@pytest.mark.parametrize("command", ["cpu", "heap"])
def test_a_filter_that_kills_for_reading_memory(lab, command):
    target = lab.obedient(PYTHON, SCRIPTS / "filtered.py", "process", JOB)
    orders = [("burn", 100), ("keep_small", 30000)]
    stacks, _ = profile(lab, command, target, orders, "--allow-seccomp")
    assert share(stacks, lambda stack: "obey" in functions(stack)) > 0.8


@needs_root
def test_a_thread_with_a_filter_of_its_own(lab):
    """Only root can read the filter, and so keep the attach itself away from that thread."""
    target = lab.obedient(PYTHON, SCRIPTS / "filtered.py", "thread", JOB)
    stacks, output = profile(lab, "heap", target, [("keep_large", 2000)])
    assert "a seccomp filter of its own" in output
    assert stacks and not any(python_frames(stack) for stack, _ in stacks)


@pytest.mark.parametrize("words", [["cpu", "-F", "999"], ["heap", "--interval", "4k"]])
def test_from_the_start_through_forks_to_the_end(lab, words):
    """Daemon threads are still at work when the interpreter frees their states."""
    env = {**os.environ, "PYTHONMALLOC": "debug"}
    outputs = ["-o", "p.db", "-o", "p.folded"]
    result = perch(*words, *outputs, "--", PYTHON, SCRIPTS / "whole_life.py", env=env)
    assert "finalised" in result.stdout
    assert any("compress" in functions(stack) for stack, _ in folded("p.folded"))


def test_a_block_stays_live_after_a_realloc_that_failed(lab):
    profile(lab, "heap", lab.obedient(PYTHON, JOB), [("fail_to_grow", 1 << 20)], "--exact")
    assert heap_under(place("fail_to_grow", "fails to grow"))[1] >= 1 << 20


def test_a_sampled_object_takes_no_memory_that_is_not_there(lab):
    target = lab.obedient(PYTHON, JOB)
    with lab.recording("heap", target, "-o", "p.db"):
        target.do("refill_without_malloc", 200000)


def test_brief_children_draw_their_samples_apart(lab):
    target = lab.obedient(PYTHON, JOB)
    with lab.recording("heap", target, "-f", "-o", "p.db"):
        target.do("fork_briefly", 500)
    # 100 samples are expected, so 40% is four standard deviations.
    allocated, _ = heap_under(place("drop_small", "drops small"))
    assert allocated == pytest.approx(500 * 450 * 233, rel=0.4)


def test_hooks_that_a_wrapper_has_kept_do_not_enlarge_objects_later(lab):
    script = """if True:
        import ctypes
        table = (ctypes.c_void_p * 5)()
        input("done\\n")
        ctypes.pythonapi.PyMem_GetAllocator(2, table)
        allocate = ctypes.PYFUNCTYPE(ctypes.c_size_t, ctypes.c_void_p, ctypes.c_size_t)(table[1])
        input("done\\n")
        blocks = sorted(allocate(table[0], 32) for _ in range(1000))
        input(f"{min(b - a for a, b in zip(blocks, blocks[1:]))} apart\\ndone\\n")"""
    target = lab.obedient(PERCH, "allow", PYTHON, "-c", script)
    for words in [], ["--exact"]:
        with lab.recording("heap", target, *words, "-o", f"{len(words)}.db"):
            target.do("go")
    assert "\n32 apart" in target.output()
