"""Code and stacks that lie in unusual places, or change under the profiler."""

import os
import re
import shutil
import signal
from pathlib import Path

import pytest
from harness import (
    PERCH,
    PROGRAMS,
    as_nobody,
    children_of,
    folded,
    need,
    needs_root,
    perch,
    query,
    share,
    wait_for,
)
from profiling import perf_is_allowed, profile

HOT = ["main", "work", "grind", "folded_in"]
# Under emulation, taking an order costs as much as a short stretch of work.
WORK_MS = 2000 if "PERCH_GUEST" in os.environ else 200


def is_whole(stack):
    return stack[0] == "_start" and stack[-4:] == HOT


def start(lab, *orders, program="odd-code", under=()):
    shutil.copy(PROGRAMS / "libgrind.so", ".")
    target = lab.obedient(*under, PROGRAMS / program)
    for order in orders:
        target.do(order)
    return target


def sample(lab, target, engine, *orders, **options):
    orders = [*[(order, 0) for order in orders], ("work", WORK_MS)]
    return profile(lab, "cpu", target, orders, "--engine", engine, "-F", 500, **options)[0]


@pytest.mark.parametrize(
    "orders", [["split-text"], pytest.param(["move-text"], marks=pytest.mark.core)], ids=str
)
def test_a_program_that_remaps_its_code(lab, engine, orders):
    assert share(sample(lab, start(lab, *orders), engine), is_whole) > 0.9
    assert share(sample(lab, start(lab), engine, *orders), is_whole) > 0.9


def test_code_that_moves_before_the_maps_are_first_read(lab):
    if not perf_is_allowed():
        pytest.skip("perf_event_open is forbidden here")
    target = start(lab)
    # It holds perch back after its first message, when perf's events are on already.
    delay = [need("strace"), "-otrace", "-Psaid", "-einject=write:delay_exit=500000:when=1"]
    command = [PERCH, "cpu", "-p", target.pid, "--engine", "perf", "-F", 500, "-o", "p.folded"]
    Path("said").touch()
    recorder = lab.start("sh", "-c", 'exec "$@" 2>said', "sh", *delay, *command)
    wait_for(lambda: "perch: recording" in Path("said").read_text(), "the recording to begin")
    target.do("move-text")
    target.do("work", WORK_MS)
    os.kill(*children_of(recorder.pid), signal.SIGINT)
    recorder.wait()
    assert share(folded("p.folded"), is_whole) > 0.9


def test_a_library_that_was_moved_to_anonymous_memory(lab, engine):
    assert share(sample(lab, start(lab, "load", "move-text"), engine), is_whole) > 0.9
    assert ("libgrind.so",) in query("p.db", "SELECT library FROM functions WHERE name = 'grind'")


def test_a_segment_far_from_the_first(lab, engine):
    assert share(sample(lab, start(lab, program="far-code"), engine), is_whole) > 0.9


def test_a_large_frame_that_was_never_written(lab, engine):
    stacks, _ = profile(lab, "cpu", start(lab), [("roomy", 700)], "--engine", engine, "-F", 500)
    assert share(stacks, lambda s: s[0] == "_start" and s[-5:-2] == ["main", "roomy", "work"]) > 0.8


def test_a_library_that_was_deleted_before_the_attach(lab, engine):
    target = start(lab, "load")
    os.unlink("libgrind.so")
    stacks = sample(lab, target, engine)
    assert share(stacks, lambda stack: stack[0] == "_start" and "grind" in stack) > 0.9


def test_a_library_that_is_overwritten_after_its_unload(lab, engine):
    target = start(lab, "load")
    with lab.recording("cpu", target, "--engine", engine, "-F", 500, "-o", "p.folded"):
        target.do("work", 200)
        target.do("unload")
        Path("libgrind.so").write_bytes(b"")
    assert share(folded("p.folded"), lambda s: "grind" in s or "[libgrind.so]" in s) > 0.7


def test_names_outlast_the_loss_of_access(lab, engine):
    under = as_nobody if os.geteuid() == 0 else []
    target = start(lab, under=under)
    with lab.recording("cpu", target, "--engine", engine, "-F", 500, "-o", "p.folded", under=under):
        target.do("hide")
        target.do("work", 300)
    assert share(folded("p.folded"), is_whole) > 0.9


@needs_root
def test_names_outlast_a_process_with_files_of_its_own(lab, engine):
    os.mkdir("private")
    script = f"mount -t tmpfs none private && cp {PROGRAMS}/odd-code private && exec private/odd-*"
    target = lab.obedient("unshare", "--mount", "sh", "-c", script)
    words = ["--engine", engine, "-F", 500, "-o", "p.folded"]
    recorder = lab.start(PERCH, "cpu", "-p", target.pid, *words).expect("perch: recording")
    target.send("work 200")
    target.child.stdin.close()
    recorder.wait()
    assert share(folded("p.folded"), is_whole) > 0.9


@pytest.fixture
def generated(lab):
    target = start(lab, "generate")
    target.code = re.search(r"code at (\w+)", target.output())[1]
    target.map = Path(f"/tmp/perf-{target.pid}.map")
    yield target
    target.map.unlink(missing_ok=True)


@pytest.mark.parametrize("mode", ["a", "w"], ids=["appended", "rewritten"])
def test_generated_code_has_the_name_of_its_time(lab, engine, generated, mode):
    generated.map.write_text(f"{generated.code} 80 first\n")
    with lab.recording("cpu", generated, "--engine", engine, "-F", 500, "-o", "p.folded"):
        generated.do("work", 300)
        with open(generated.map, mode) as file:
            file.write(f"{generated.code} 80 second\n10 10 a line that makes the file longer\n")
        generated.do("work", 100)
    assert 0.65 < share(folded("p.folded"), lambda stack: stack[-1] == "first") < 0.85
    assert 0.15 < share(folded("p.folded"), lambda stack: stack[-1] == "second") < 0.35


def test_nameless_code_gets_advice(lab, generated):
    assert share(sample(lab, generated, "timer"), lambda stack: stack[-1] == "[unknown]") > 0.9
    assert "/tmp/perf-PID.map" in perch("report", "p.db").stdout


@pytest.mark.core
def test_a_stack_passes_through_a_traced_call(lab, engine):
    target = lab.obedient(PROGRAMS / "odd-code-linked")
    with lab.recording("trace", target, "-e", "grind", "-o", "t.db"):
        with lab.recording("cpu", target, "--engine", engine, "-F", 500, "-o", "p.db"):
            target.do("work", WORK_MS)
    assert query("t.db", "SELECT sum(calls) FROM calls")[0][0] > 0
    perch("report", "p.db", "--thread", target.pid, "-o", "p.folded")
    assert share(folded("p.folded"), is_whole) > 0.9
