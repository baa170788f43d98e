"""Whatever the target is doing, an attach works or is refused, and the target does not notice."""

import ctypes
import os
import random
import resource
import signal
import time
from pathlib import Path

import pytest
from harness import (
    PERCH,
    PROBE,
    PROGRAMS,
    X86,
    attach,
    children_of,
    footprint,
    is_free_of_perch,
    need,
    perch,
    run,
    status_of,
    system_library,
    threads_of,
    wait_for,
)

WAITING = (
    "nap poll select epoll masked-poll sigtimedwait socket-read accept semop aio futex "
    "waitpid large-write"
).split()
COMPUTING = [
    "registers",
    "registers 16",
    "registers 256",
    "thread-state",
    "coroutine 0",
    "coroutine 85",
    "stack-bottom 0",
    "stack-bottom 85",
    "heap-stack",
    "memcpy",
    "clock",
]
LOCKING = (
    "heap heap-threads loader loader-callback setgid fork thread-churn " "sleepy-handler"
).split()
OTHERS = ["no-write-execute", "main-exited", "strict-thread"]
CORE = {"nap", "epoll", "futex", "registers", "registers 256", "heap-stack", "heap", "setgid"}


def cycle(target, count=15):
    run(PROGRAMS / "cycles", target.pid, PROBE, count)


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[pytest.mark.core] * (name in CORE))
        for name in WAITING + COMPUTING + LOCKING + OTHERS
    ],
)
def test_the_target_does_not_notice(lab, name):
    for _ in range(3):
        target = lab.scenario(*name.split())
        cycle(target)
        target.finish()


def test_a_thread_that_setgid_starves_is_set_free(lab):
    target = lab.scenario("setgid", env={"LD_PRELOAD": str(PROGRAMS / "libstarved.so")})
    wait_for(lambda: cycle(target) or "starving" in target.output(), "the idler to be borrowed")
    target.finish()


@pytest.mark.parametrize("early", range(14, 18))
def test_a_thread_is_set_free_just_before_or_after_its_clone(lab, early):
    env = {"LD_PRELOAD": str(PROGRAMS / "libstarved.so"), "EARLY_SIGNALS": str(early)}
    target = lab.scenario("threads", env=env)
    wait_for(lambda: cycle(target) or "starving" in target.output(), "the idler to be borrowed")
    target.finish()


@pytest.mark.parametrize("name", ["heap", "heap-threads", "sleepy-handler"])
@pytest.mark.parametrize("library", ["libjemalloc.so.2", "libtcmalloc_minimal.so.4"])
def test_other_allocators(lab, library, name):
    target = lab.scenario(name, env={"LD_PRELOAD": str(system_library(library))})
    cycle(target, 50)
    target.finish()


def test_an_allocator_in_the_program(lab):
    program = PROGRAMS / "scenario-own-allocator"
    waiting, busy = lab.scenario("nap", program=program), lab.scenario("heap", program=program)
    cycle(waiting)
    assert "built-in allocator" in attach(busy, "--timeout", "300ms", status=3).stderr
    assert "linked into it" in perch("heap", "-p", waiting.pid, "-d", 0, status=1).stderr
    waiting.finish()
    busy.finish()


@pytest.mark.parametrize(
    "name", ["nap", "epoll", "registers", "heap-threads", "setgid", "heap-stack", "sleepy-handler"]
)
def test_musl(lab, name):
    target = lab.scenario(name, program=need(PROGRAMS / "scenario-musl"))
    run(PROGRAMS / "cycles", target.pid, PROGRAMS / "libprobe-musl.so", 15)
    assert "wrong libc" in attach(target, status=3).stderr
    target.finish()


def test_a_program_started_through_its_loader(lab):
    maps = Path("/proc/self/maps").read_text().split()
    target = lab.scenario("nap", under=[next(word for word in maps if "/ld-linux" in word)])
    cycle(target)
    target.finish()


@pytest.mark.core
def test_a_thread_that_reads_the_clock_under_the_loaders_lock_is_refused(lab):
    target = lab.scenario("always-in-callback")
    assert "safe point" in attach(target, status=3).stderr
    target.finish()


@pytest.mark.skipif(not X86, reason="the sequence is written for x86-64")
def test_a_restartable_sequence_is_not_entered(lab):
    target = lab.scenario("sequence")
    # Now and then a look finds the thread on its way back in, which is fine.
    tries = [attach(target, "--timeout", "20ms", status=None).stderr for _ in range(10)]
    assert any("restartable sequence" in message for message in tries)


def test_a_hook_may_take_a_lock_that_the_borrowed_thread_holds(lab):
    target = lab.scenario("nap-with-mutex")
    for _ in range(10):
        attach(target, "--option", "lock=1")
    assert target.finish().count("locked") == 10


def test_a_deadlocked_program_can_be_examined(lab):
    target = lab.scenario("deadlock")
    cycle(target)
    assert target.steps() == 1 and target.child.poll() is None


@pytest.mark.core
def test_attaching_never_restarts_a_sleep(lab):
    target = lab.scenario("long-sleep", 2)
    wait_for(lambda: attach(target) and target.steps() > 1, "the sleep to end")
    assert float(target.output().partition("slept ")[2].split()[0]) >= 2


def test_queued_signals_keep_their_order(lab):
    target, libc = lab.scenario("queue"), ctypes.CDLL(None)
    attacher = lab.start(PROGRAMS / "cycles", target.pid, PROBE, 300)
    sent = 0
    while attacher.child.poll() is None or sent % 100:
        sent += libc.sigqueue(target.pid, signal.SIGRTMIN, ctypes.c_void_p(sent + 1)) == 0
        time.sleep(0.0002)
    attacher.wait()
    target.expect("hundred", sent // 100).finish()


def test_a_stopped_process_stays_stopped(lab):
    target = lab.scenario("nap")
    target.signal(signal.SIGSTOP)
    wait_for(lambda: status_of(target.pid)["State"][0] == "T")
    assert "is stopped" in attach(target, status=3).stderr
    assert status_of(target.pid)["State"][0] == "T"
    target.signal(signal.SIGCONT)
    target.finish()


def test_job_control_during_attaches(lab):
    target = lab.scenario("threads", 5)
    attacher = lab.start(PROGRAMS / "cycles", target.pid, PROBE, 300)
    while attacher.child.poll() is None:
        target.signal(signal.SIGSTOP)
        assert os.waitid(os.P_PID, target.pid, os.WSTOPPED).si_code == os.CLD_STOPPED
        target.signal(signal.SIGCONT)
        time.sleep(0.002)
    attacher.wait()
    assert all(thread["State"][0] != "T" for thread in threads_of(target.pid))
    target.finish()


@pytest.mark.parametrize("limit", ["AS", "NOFILE", "FSIZE", "NPROC", "DATA", "STACK", "SIGPENDING"])
def test_exhausted_limits(lab, limit):
    target = lab.scenario("limit", getattr(resource, f"RLIMIT_{limit}"))
    before = footprint(target.pid)
    result = attach(target, "-q", status=None)
    assert result.returncode == 0 or "cannot" in result.stderr or "no room" in result.stderr
    target.assert_clean(before)
    target.finish()


def test_a_program_that_closes_every_descriptor(lab):
    target = lab.scenario("close-all")
    for _ in range(3):
        assert attach(target, status=None).returncode in (0, 1)
    target.while_alive(lambda: is_free_of_perch(target.pid), "the agent to leave")
    target.finish()


@pytest.mark.parametrize("name", ["exit-soon", "exec-soon"])
def test_a_target_that_leaves_at_any_step(lab, name):
    chance = random.Random(6)
    for _ in range(25):
        target = lab.scenario(name, chance.randrange(10000, 25000))
        result = run(PROGRAMS / "cycles", target.pid, PROBE, 40, status=None)
        assert result.returncode == 0 or any(
            word in result.stderr for word in ["exited", "exec", "no process"]
        ), result.stderr
        if name == "exec-soon":
            wait_for(lambda: b"nap" in Path(f"/proc/{target.pid}/cmdline").read_bytes())
            target.assert_runs()
            target.board[8] = 1
        target.wait()


def test_a_forked_child_starts_detached(lab):
    shell = lab.obedient(
        PERCH, "allow", "sh", "-c", "echo done; read x; (echo child; read y; exit 0); exit $?"
    )
    lab.attacher(shell).expect("Ctrl-C")
    shell.send("")
    shell.expect("child")
    [child] = children_of(shell.pid)
    assert not footprint(child)["shared"] and len(threads_of(child)) == 1
    shell.send("")
    shell.wait()


def test_two_attachers_at_once(lab):
    for _ in range(10):
        target = lab.scenario("nap")
        rivals = [lab.attacher(target) for _ in range(2)]
        other = lab.attacher(target, tool=PROGRAMS / "libprobe-other.so")
        other.expect("Ctrl-C")
        loser = wait_for(lambda: next((r for r in rivals if r.child.poll() is not None), None))
        assert "attach" in loser.output() and loser.child.returncode in (1, 3)
        rivals.remove(loser)
        for attacher in rivals[0].expect("Ctrl-C"), other:
            attacher.signal(signal.SIGINT)
            attacher.wait()
        assert target.finish().count("attached") == 2
