"""No self-checking program notices trace, heap or the timer, alone or together."""

import ctypes
import os
import re
import signal
from pathlib import Path

import pytest
from bundled_tools import MIXES, WORDS, attached, recorded
from harness import PROGRAMS, SOURCE, X86, footprint, need, perch, system_library

# Each scenario, and what it gives the tools to see: library calls, allocations and CPU time.
CALLS, BLOCKS, TIME = "trace", "heap", "timer"
SCENARIOS = {
    **dict.fromkeys(
        "nap poll select epoll masked-poll sigtimedwait socket-read accept semop aio futex waitpid "
        "nap-with-mutex large-write no-write-execute main-exited fork".split(),
        {CALLS},
    ),
    **dict.fromkeys(
        "registers thread-state clock setgid thread-churn".split(), {CALLS, TIME}
    ),
    **dict.fromkeys(["coroutine 0", "coroutine 85", "roomy-coroutine 85"], {CALLS, TIME}),
    **dict.fromkeys(["rare-setgid", "loader"], {CALLS, TIME}),
    **dict.fromkeys(["stack-bottom 0", "stack-bottom 85", "heap-stack", "threads 20"], {TIME}),
    **dict.fromkeys(["memcpy", "queue", "strict-thread", "exec-on-signal"], {TIME}),
    **dict.fromkeys(["heap", "heap-threads"], {CALLS, BLOCKS, TIME}),
    **dict.fromkeys(["loader-callback", "sleepy-handler"], {CALLS, BLOCKS}),
    **dict.fromkeys(["handler select", "handler alternate-stack"], {CALLS, BLOCKS}),
    # It takes the timer's handler away, so samples are not promised.
    "reset-signals": {CALLS},
}
LEFT_OUT = {
    "its step never ends by itself": {"pause", "long-sleep", "deadlock", "strict"},
    "it closes descriptors that it does not own, which races with the attach": {"close-all"},
    "it ends at once": {"exit-soon", "exec-soon", "filtered-command"},
    "the attach is refused": {"always-in-handler", "always-in-callback", "sequence", "limit"},
    "the attach depends on the user": {"filter-kill", "filter-trap", "filter-fail", "not-dumpable"},
}
# trace leaves the allocator to heap, and these call little else.
ALLOCATING = {"heap", "heap-threads", "sleepy-handler"}
# libc blocks every signal during these calls, so the timer may find no thread to sample.
BLOCKING_SIGNALS = {"setgid", "thread-churn"}
# These stacks have no room for any signal's frame, which is a limit on the safety page.
WITHOUT_TIMER = {"coroutine 0", "coroutine 85"}
CORE = {("registers", "together"), ("heap-threads", "together"), ("fork", "together")}
TICKS = 3 if X86 else 10  # of CPU time: enough for several samples, also under emulation


def check(lab, target, name, mix):
    tools = [tool for tool in MIXES[mix] if not (tool == "timer" and name in WITHOUT_TIMER)]
    expected = SCENARIOS[name] & set(tools)
    if mix == "together" and name in ALLOCATING:
        expected -= {CALLS}
    if name in BLOCKING_SIGNALS:
        expected -= {TIME}
    before, timers = footprint(target.pid), Path(f"/proc/{target.pid}/timers")
    with attached(lab, tools, [target.pid]) as recordings:
        if TIME in expected and timers.exists():
            target.while_alive(timers.read_text, "the timer to be set")
        start = target.cpu_ticks()
        target.assert_runs()
        if TIME in SCENARIOS[name]:
            target.while_alive(lambda: target.cpu_ticks() >= start + TICKS, "CPU time")
    target.assert_clean(before)
    target.finish()
    assert [tool for tool in expected if not recorded(tool, recordings[tool])] == []


@pytest.mark.parametrize(
    "name, mix",
    [
        pytest.param(name, mix, marks=[pytest.mark.core] * ((name, mix) in CORE))
        for name in SCENARIOS
        for mix in MIXES
        if not (mix == "timer" and name in WITHOUT_TIMER)
    ],
)
def test_the_target_does_not_notice_the_tools(lab, name, mix):
    check(lab, lab.scenario(*name.split()), name, mix)


@pytest.mark.parametrize("name", ["heap-threads", "sleepy-handler", "fork"])
@pytest.mark.parametrize("library", ["libjemalloc.so.2", "libtcmalloc_minimal.so.4"])
def test_the_tools_with_other_allocators(lab, library, name):
    target = lab.scenario(name, env={"LD_PRELOAD": str(system_library(library))})
    check(lab, target, name, "together")


@pytest.mark.parametrize("name", ["epoll", "registers", "heap-threads", "setgid", "thread-churn"])
def test_the_tools_with_musl(lab, name):
    target = lab.scenario(name, program=need(PROGRAMS / "scenario-musl"))
    check(lab, target, name, "together")


@pytest.mark.parametrize("tool", ["trace", "heap", "timer"])
def test_a_child_that_is_forked_during_the_attach(lab, tool):
    """Only a tool's first attach to a process has its set-up to do, so each try takes a new one."""
    for _ in range(15):
        target = lab.scenario("fork")
        perch(*WORDS[tool], "-p", target.pid, "-d", 0)
        target.finish()


def test_queued_signals_keep_their_order_under_the_tools(lab):
    target, queue = lab.scenario("queue"), ctypes.CDLL(None).sigqueue
    with attached(lab, MIXES["together"], [target.pid]):
        for number in range(1, 501):
            assert queue(target.pid, int(signal.SIGRTMIN), ctypes.c_long(number)) == 0
            os.sched_yield()
        target.expect("hundred\n", 5)
    target.finish()


def test_no_scenario_is_forgotten():
    sources = [path.read_text() for path in (SOURCE / "tests/programs").glob("*.c")]
    lists = re.findall(r"^const struct scenario \w+\[\] = (.*?)^};", "".join(sources), re.M | re.S)
    defined = set(re.findall(r'{"([\w-]+)",', "".join(lists)))
    assert defined == {name.split()[0] for name in SCENARIOS}.union(*LEFT_OUT.values())
