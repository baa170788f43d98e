"""What is counted, over which time, and against the maps of which moment."""

import os
import signal
import time
from pathlib import Path

import pytest

from harness import PERCH, PROGRAMS, as_nobody, folded, perch, query, share, status_of, wait_for
from profiling import lesser_perf, perf_is_allowed, profile, workload


@pytest.fixture
def perf(lab):
    if not perf_is_allowed():
        pytest.skip("perf_event_open is forbidden here")


@pytest.mark.parametrize("kernel", ["this", "old"])
def test_samples_that_are_lost_at_the_very_end_are_counted(lab, perf, kernel):
    target = workload(lab)
    under = lesser_perf("old") if kernel == "old" else ()
    with lab.recording("cpu", target, "-F", 2000, "-o", "p.db", under=under) as job:
        job.signal(signal.SIGSTOP)
        wait_for(lambda: status_of(job.pid)["State"][0] == "T")
        target.do("split", 1000)
        job.signal(signal.SIGCONT)
    [(dropped, kept)] = query("p.db", "SELECT dropped, sum(count) FROM processes, samples")
    assert dropped > 1000
    assert 1800 < kept + dropped < 2300


def test_the_timer_takes_over_where_there_is_no_perf(lab):
    target, under = workload(lab), lesser_perf("absent")
    stacks, text = profile(lab, "cpu", target, [("split", 300)], under=under)
    assert "timer engine" in text and share(stacks, lambda stack: "spin" in stack) > 0.8
    result = perch("cpu", "-p", target.pid, "--engine", "perf", "-d", 0, under=under, status=3)
    assert "--engine timer" in result.stderr


def test_many_processes_share_the_locked_memory(lab, perf):
    user = as_nobody if os.geteuid() == 0 else []
    if user and not all(path.stat().st_mode & 1 for path in PERCH.parents):
        pytest.skip("an ordinary user cannot reach the build")
    if user and int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) > 2:
        pytest.skip("perf_event_open is forbidden to an ordinary user here")
    targets = [lab.obedient(*user, PROGRAMS / "workload") for _ in range(24)]
    others = [word for target in targets[1:] for word in ("-p", target.pid)]
    with lab.recording("cpu", targets[0], *others, "-F", 499, "-o", "p.db", under=user):
        for target in targets:
            target.do("split", 30)
    assert query("p.db", "SELECT engine, count(*) FROM processes GROUP BY 1") == [("perf", 24)]
    assert query("p.db", "SELECT count(DISTINCT process) FROM samples") == [(24,)]


@pytest.mark.parametrize("command", [["trace", "-e", "*"], ["heap"], ["cpu", "--engine", "timer"]])
def test_a_slow_refusal_does_not_stretch_the_window(lab, command):
    target = lab.scenario("heap")
    stubborn = lab.scenario("always-in-callback")
    result = perch(*command, "-p", f"{target.pid},{stubborn.pid}", "-d", "300ms", "-o", "p.db")
    assert f"skipped {stubborn.pid}" in result.stderr
    [(duration,)] = query("p.db", "SELECT duration_ns FROM processes")
    # The refusal takes two seconds.
    assert 0.25e9 < duration < 1.5e9


def plugin_host(lab):
    return lab.obedient(PROGRAMS / "plugin-host", PROGRAMS)


def amount_in(stacks, *names):
    return sum(weight for stack, weight in stacks if set(names) <= set(stack))


@pytest.mark.core
def test_plugins_that_take_turns_keep_their_own_leaks(lab):
    profile(lab, "heap", plugin_host(lab), [("quickly", 20)], "--exact")
    leaks = query(
        "p.db",
        "SELECT name, sum(live_weight) FROM samples JOIN frames ON frames.id = frame "
        "JOIN functions ON functions.id = function WHERE name LIKE 'work_%' GROUP BY 1",
    )
    assert dict(leaks) == {"work_red": 20000, "work_blue": 140}


def use_for_some_ticks(target, size):
    for _ in range(10):
        target.do("use", size)
        time.sleep(0.01)


def test_a_plugin_from_an_unseen_dlopen_never_gets_its_forerunners_stack(lab):
    target = plugin_host(lab)
    with lab.recording("heap", target, "--exact", "-o", "p.db", "-o", "p.folded") as recorder:
        target.do("hold")
        named = "SELECT name FROM functions"
        wait_for(lambda: target.do("use", 1000) or ("work_red",) in query("p.db", named))
        use_for_some_ticks(target, 1000)
        target.do("use", 10**6)
        wait_for(lambda: query("p.db", "SELECT sum(weight) > 1e6 FROM samples") == [(1,)])
        recorder.signal(signal.SIGSTOP)
        target.do("swap")
        use_for_some_ticks(target, 1)
        recorder.signal(signal.SIGCONT)
        wait_for(lambda: target.do("use", 1) or ("work_blue",) in query("p.db", named))
    assert amount_in(folded("p.folded"), "work_red") % 1000 == 0


@pytest.mark.parametrize("pace, turns", [("slowly", 2), ("quickly", 200)])
def test_plugins_that_take_turns_never_swap_their_time(lab, engine, pace, turns):
    profile(lab, "cpu", plugin_host(lab), [(pace, turns)], "--engine", engine, "-F", 999)
    stacks = folded("p.folded")
    assert amount_in(stacks, "use_red", "work_blue") == 0
    assert amount_in(stacks, "use_blue", "work_red") == 0
    # The timer learns of the loader's work only at its ticks, and names nothing that it doubts.
    if engine == "perf" or pace == "slowly":
        assert amount_in(stacks, "use_red", "work_red") > 0.2 * amount_in(stacks)
        assert amount_in(stacks, "use_blue", "work_blue") > 0.2 * amount_in(stacks)


def test_an_exact_heap_profile_keeps_up_with_any_rate(lab):
    profile(lab, "heap", workload(lab), [("churn", 300000)], "--exact")
    [(dropped, blocks)] = query("p.db", "SELECT dropped, sum(count) FROM processes, samples")
    assert dropped == 0 and blocks >= 300000


def test_samples_keep_their_time(lab, engine):
    target = workload(lab)
    with lab.recording("cpu", target, "--engine", engine, "-F", 249, "-o", "p.db"):
        time.sleep(0.5)
        began = time.time_ns()
        target.do("split", 400)
        ended = time.time_ns()
        time.sleep(0.5)
    times = [row[0] for row in query("p.db", "SELECT time_ns FROM sample_times")]
    inside = [moment for moment in times if began - 1e8 < moment < ended + 1e8]
    assert len(set(inside)) > 20 and len(inside) > 0.9 * len(times)
