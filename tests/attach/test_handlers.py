"""A thread in a signal handler is as safe as the code that the signal interrupted."""

import types

import pytest
from harness import PROBE, PROGRAMS, attach, calls_in, children_of, need, run

SAFE = "raise kill select read condition unblocking own-code handler alternate-stack".split()
UNSAFE = ["libc", "loader-callback", "handler-in-loader-callback"]


@pytest.mark.core
@pytest.mark.parametrize("place", SAFE)
def test_a_handler_that_interrupted_harmless_code_is_entered(lab, place):
    target = lab.scenario("handler", place)
    run(PROGRAMS / "cycles", target.pid, PROBE, 5)
    assert target.finish().count("detached\n") == 5


@pytest.mark.parametrize("place", ["select", "read", "unblocking", "own-code"])
def test_a_handler_under_musl(lab, place):
    target = lab.scenario("handler", place, program=need(PROGRAMS / "scenario-musl"))
    run(PROGRAMS / "cycles", target.pid, PROGRAMS / "libprobe-musl.so", 5)
    target.finish()


@pytest.mark.core
@pytest.mark.parametrize("place", UNSAFE)
def test_a_handler_that_may_have_interrupted_a_locks_owner_is_refused(lab, place):
    target = lab.scenario("handler", place)
    assert "signal handler" in attach(target, "--timeout", "300ms", status=3).stderr
    assert "attached" not in target.finish()


def test_a_passing_obstacle_does_not_hide_the_lasting_one(lab):
    target = lab.scenario("handler", "libc-and-busy")
    for _ in range(5):
        assert "signal handler" in attach(target, "--timeout", "500ms", status=3).stderr
    target.finish()


def test_an_alternate_stack_is_not_left_while_another_thread_could_signal(lab):
    target = lab.scenario("handler", "alternate-stack-with-thread")
    attach(target, "--timeout", "300ms", status=3)
    target.assert_runs()
    assert "attached" not in target.output()


def test_a_child_that_was_forked_in_a_handler_is_traced(lab):
    parent = lab.scenario("handler", "forked")
    [child] = children_of(parent.pid)
    with lab.recording("trace", types.SimpleNamespace(pid=child), "-e", "nanosleep", "-o", "t.db"):
        parent.assert_runs()
    assert calls_in("t.db")["nanosleep"] >= 1
    parent.finish()
