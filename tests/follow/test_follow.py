"""Following execs, and descendants under --follow."""

import os
import re
import shutil
import signal
from pathlib import Path

import pytest
from harness import (
    PERCH,
    PROBE,
    PROGRAMS,
    as_nobody,
    calls_in,
    children_of,
    folded,
    footprint,
    is_free_of_perch,
    need,
    need_to_run,
    needs_root,
    perch,
    query,
    run_without,
    share,
    wait_for,
)
from profiling import assert_within_5_percent, lesser_perf, perf_is_allowed, stolen_seconds

FORKER = PROGRAMS / "forker"
CALLS, BLOCKS, BLOCK_SIZE = 100, 10, 1000
TRACE = ("trace", "-e", "getppid")
SOURCES = [TRACE, ("heap",), ("cpu",), ("cpu", "--engine", "timer"), ("wall",)]
each_source = pytest.mark.parametrize("source", SOURCES, ids=" ".join)


@pytest.fixture
def perf(lab):
    if not perf_is_allowed():
        pytest.skip("perf_event_open is forbidden here")


def follow(lab, source, *orders, under=()):
    """Returns the target, and what perch has printed."""
    target = lab.obedient(FORKER)
    before = footprint(target.pid)
    with lab.recording(source[0], target, *source[1:], "-f", "-o", "r.db", under=under) as job:
        for order in orders:
            target.do(*order)
            if order[0] == "orphan":
                target.expect("the orphan has finished")
    assert footprint(target.pid) == before
    return target, job.output()


def calls_by_row():
    return [n for n, in query("r.db", "SELECT sum(calls) FROM calls GROUP BY process")]


@pytest.mark.core
def test_calls_in_forked_children_are_exact(lab):
    target, report = follow(lab, TRACE, ("work", 20), ("nest", 5), ("orphan", 1))
    assert calls_by_row() == [CALLS] * 31
    assert query("r.db", "SELECT count(*) FROM processes WHERE parent_pid = ?", target.pid) == [
        (26,)
    ]
    assert "32 processes like" in report and "missed" not in report


def test_slots_are_used_again_and_any_shortage_is_counted(lab, perf):
    _, report = follow(lab, TRACE, *[("work", 100)] * 10)
    missed = re.search(r"(\d+) of 1000 new programs were missed", report)
    rows = calls_by_row()
    assert set(rows) == {CALLS} and len(rows) > 256
    assert len(rows) + (int(missed[1]) if missed else 0) == 1000


def test_allocations_in_forked_children_are_exact(lab):
    follow(lab, ("heap", "--exact"), ("work", 5), ("nest", 2))
    rows = query(
        "r.db",
        "SELECT sum(live_count), sum(live_weight) FROM samples s JOIN frames r ON r.id = s.frame "
        "JOIN functions f ON f.id = r.function WHERE name = 'work' GROUP BY process",
    )
    assert rows == [(BLOCKS, BLOCKS * BLOCK_SIZE)] * 9


@needs_root
def test_a_child_in_a_new_pid_namespace_has_the_pid_that_we_see(lab):
    need_to_run("unshare", "--pid", "true")
    target, _ = follow(lab, TRACE, ("namespace", 1))
    assert calls_by_row() == [CALLS]
    assert query("r.db", "SELECT min(pid) > 1, count(DISTINCT pid) FROM processes") == [(1, 3)]


@pytest.mark.core
@pytest.mark.parametrize("kernel", ["this", "silent"])
def test_cpu_time_of_brief_children_matches_the_kernels(lab, perf, kernel, monkeypatch):
    """Each child runs for two and a half periods, beside which its fork and exit must be small."""
    stretch = 8 if "PERCH_GUEST" in os.environ else 1
    monkeypatch.setenv("STRETCH", str(stretch))
    under = lesser_perf(kernel) if kernel == "silent" else ()
    stolen = stolen_seconds()
    source = "cpu", "-F", 99 // stretch, "-o", "r.folded"
    target, report = follow(lab, source, ("spin", 30), under=under)
    used = float(re.findall(r"children used ([\d.]+)", target.output())[-1])
    ((recorded,),) = query(
        "r.db",
        "SELECT sum(weight) FROM samples JOIN processes p ON p.id = process WHERE pid != ?",
        target.pid,
    )
    assert_within_5_percent(recorded / 1e9, used, stolen)
    assert share(folded("r.folded"), lambda stack: "spin" in stack) > 0.5
    assert "30 processes like" in report


@pytest.mark.parametrize("rate", [99, 5])
def test_children_that_end_just_before_their_parent_are_booked_once(lab, perf, rate):
    """At a low rate, a child for which the kernel gave no count could take much of the others'."""
    stolen = stolen_seconds()
    output = perch("cpu", "-f", "-F", rate, "-o", "r.db", "--", FORKER, "crowd").stdout
    used = float(re.findall(r"all used ([\d.]+)", output)[0])
    ((recorded,),) = query("r.db", "SELECT total(weight) FROM samples")
    assert 0.5 * used <= recorded / 1e9 <= 1.05 * used + stolen_seconds() - stolen


@pytest.mark.parametrize("words, children", [(["-f"], 0), ([], 8)])
def test_the_time_of_earlier_or_unfollowed_children_is_not_booked(lab, perf, words, children):
    target = lab.obedient(FORKER)
    target.do("spin", 8)
    with lab.recording("cpu", target, *words, "-o", "r.db"):
        target.do("spin", children)
    assert query("r.db", "SELECT total(weight) < 1e8 FROM samples") == [(1,)]


@pytest.mark.parametrize("kind, count", [("ended", 10), ("stopped", 60)])
def test_a_child_that_is_reaped_in_the_run_does_not_bring_its_earlier_time(lab, perf, kind, count):
    target = lab.obedient(FORKER)
    target.do(f"leave-{kind}", count)
    accounts = [Path(f"/proc/{pid}/schedstat").read_text() for pid in children_of(target.pid)]
    earlier = sum(int(account.split()[0]) for account in accounts) / 1e9
    with lab.recording("cpu", target, "-f", "-o", "r.db"):
        os.killpg(target.pid, signal.SIGCONT)
        target.do("reap", count)
    whole_lives = float(re.findall(r"children used ([\d.]+)", target.output())[-1])
    ((recorded,),) = query("r.db", "SELECT total(weight) FROM samples")
    assert recorded / 1e9 < whole_lives - earlier / 2


@each_source
@pytest.mark.parametrize("way", ["exec", "spawn"])
def test_a_new_program_gets_a_row_with_data(lab, source, way):
    words = ("--interval", "1") if source == ("heap",) else ()
    target, _ = follow(lab, source + words, (way, 1))
    table = "calls" if source == TRACE else "samples"
    assert query(
        "r.db",
        f"SELECT DISTINCT parent_pid, ended_by FROM processes p JOIN {table} ON process = p.id "
        "WHERE command LIKE '% spin'",
    ) == [(target.pid, "exit")]


@pytest.mark.parametrize("source", SOURCES[2:], ids=" ".join)
def test_an_orphan_is_followed(lab, perf, source):
    follow(lab, (*source, "-o", "r.folded"), ("orphan", 1))
    assert any("daemon_body" in stack or "spin" in stack for stack, _ in folded("r.folded"))


def test_children_are_found_without_perf(lab):
    words = "wall", "-f", "-o", "r.db", "--", "sh", "-c", f"{FORKER} spin; true"
    assert "may have gone uncounted" in run_without("perf_event_open", PERCH, *words).stdout
    assert query("r.db", "SELECT engine FROM processes WHERE command LIKE '%forker spin'") == [
        ("ptrace",)
    ]


def test_attach_takes_workers_and_new_programs(lab):
    target = lab.obedient(FORKER)
    job = lab.attacher(target, "-f").expect("Ctrl-C")
    target.do("linger", 1)
    job.expect("attached libprobe.so", 2)
    target.do("spawn", 1)
    job.expect("attached libprobe.so", 3)
    job.signal(signal.SIGINT)
    job.wait()
    assert all(is_free_of_perch(pid) for pid in [target.pid, *children_of(target.pid)])
    refusal = perch("attach", "-f", "-p", target.pid, "--tool", PROBE, "--background", status=2)
    assert "needs perch to stay" in refusal.stderr


@each_source
def test_an_exec_is_always_followed(lab, source):
    Path("wrapper").write_text(f"#!/usr/bin/env sh\nexec {FORKER} spin\n")
    Path("wrapper").chmod(0o755)
    result = perch(*source, "-o", "r.db", "--", "./wrapper")
    rows = query("r.db", "SELECT pid, command, ended_by FROM processes ORDER BY id")
    assert len({pid for pid, _, _ in rows}) == 1 and rows[0][2] == "exec"
    assert rows[-1][1:] == (f"{FORKER} spin", "exit")
    assert result.stderr.count("exited") <= 1 and "did you mean" not in result.stderr


@each_source
def test_without_follow_the_report_names_the_flag(lab, source):
    target, other = lab.obedient(FORKER), lab.obedient(FORKER)
    with lab.recording(source[0], target, *source[1:], "-p", other.pid, "-o", "r.db") as job:
        target.do("work", 1)
        other.end()
        job.expect("has exited")
    report = perch("report", "r.db").stdout
    assert "children were born during the run, and are left out; --follow" in report
    assert "1 of the targets ended during the run; --follow" in report


@pytest.mark.parametrize("source", [*SOURCES, ("attach", "--tool", PROBE)], ids=lambda s: s[0])
def test_a_child_can_sandbox_itself(lab, source):
    target = lab.obedient(FORKER)
    job = lab.start(PERCH, *source, "-f", "-p", target.pid).expect("Ctrl-C")
    target.do("sandbox", 2)
    job.signal(signal.SIGINT)
    job.wait()


@pytest.mark.core
def test_a_child_can_limit_or_lock_its_memory(lab):
    follow(lab, (*TRACE, "-e", "setrlimit*"), ("limit", 2), ("lock", 1))
    assert calls_by_row() == [CALLS + 1, CALLS + 1, CALLS]


@pytest.mark.parametrize("source", [TRACE, ("heap",)], ids=lambda s: s[0])
def test_a_target_can_limit_its_memory_and_its_children_then_count_late(lab, source):
    target = lab.obedient(FORKER)
    before = footprint(target.pid)
    with lab.recording(source[0], target, *source[1:], "-f", "-o", "r.db") as job:
        target.do("limit-self", 1)
        target.do("linger", 1)
        wait_for(lambda: query("r.db", "SELECT count(*) FROM processes") == [(2,)])
    assert "inherited no buffer (1)" in job.output()
    assert footprint(target.pid) == before
    Path("end").touch()
    target.do("reap", 1)


def test_the_nursery_fits_a_limit_on_file_size(lab):
    target = lab.obedient("prlimit", f"--fsize={500 << 20}", FORKER)
    with lab.recording("trace", target, *TRACE[1:], "-f", "-o", "r.db"):
        target.do("work", 2)
    assert calls_by_row() == [CALLS] * 2


def test_a_library_that_a_child_loads_is_owned_up_to(lab):
    _, report = follow(lab, TRACE, ("load", 2), ("work", 1))
    assert "(2 used the loader)" in report


def test_a_second_perch_does_not_take_a_followed_child_away(lab):
    target = lab.obedient(FORKER)
    with lab.recording("trace", target, *TRACE[1:], "-f", "-o", "r.db"):
        target.do("linger", 1)
        second = perch(*TRACE, "-p", *children_of(target.pid), "-d", 0, "-o", "a.db", status=1)
        assert "under --follow" in second.stderr
    Path("end").touch()
    target.do("reap", 1)


@needs_root
@each_source
def test_a_setuid_child_keeps_its_rights_and_nobody_gets_a_variable(lab, source):
    need_to_run(*as_nobody, PERCH, "--version")
    shutil.copy(need("id"), "id")
    os.chmod("id", 0o4755)
    script = "sleep 0.1; ./id -u; env"
    plain = perch("allow", "sh", "-c", script, under=as_nobody).stdout
    words = *source, "-f", "-o", "r.db", "--", "sh", "-c", script
    assert perch(*words, under=as_nobody, status=None).stdout.startswith(plain)


@pytest.mark.parametrize("source", [TRACE, ("heap",)], ids=lambda s: s[0])
def test_children_go_quiet_when_perch_is_killed_and_can_be_attached_later(lab, source):
    target = lab.obedient(FORKER)
    job = lab.start(PERCH, *source, "-f", "-p", target.pid, "-o", "r.db").expect("recording")
    target.do("linger", 1)
    (child,) = children_of(target.pid)
    job.while_alive(lambda: query("r.db", "SELECT 1 FROM processes WHERE pid = ?", child), "a row")
    job.end()
    wait_for(lambda: is_free_of_perch(target.pid), "the agent to leave")

    def shared_kib():
        smaps = Path(f"/proc/{child}/smaps").read_text()
        return int(re.search(r"perch-control.*?\nRss: +(\d+)", smaps, re.S)[1])

    # The head of its slot and that of the nursery are read, and nothing is written.
    wait_for(lambda: shared_kib() <= 2 * os.sysconf("SC_PAGESIZE") / 1024, "the pages to go")
    target.do("work", 3)
    assert shared_kib() <= 2 * os.sysconf("SC_PAGESIZE") / 1024
    perch(*source, "-p", child, "-d", "300ms", "-o", "later.db")
    assert source != TRACE or calls_in("later.db")["getppid"] > 0
    assert not footprint(child)["shared"]
    Path("end").touch()
    target.do("reap", 1)


@each_source
def test_every_process_lives_whenever_perch_is_killed(lab, source):
    """Early and late in an attach, as a slot is freed, as events are opened, or at the end."""
    target = lab.obedient(FORKER)
    before = footprint(target.pid)
    for call, nth in ("ptrace", 30), ("ptrace", 3), ("madvise", 1), ("perf_event_open", 1):
        job = lab.start(PERCH, *source, "-f", "-p", target.pid, "-o", "r.db").expect("recording")
        killer = lab.start(
            *(need("strace"), "-f", "-o", "/dev/null", "-p", job.pid, "-e", f"trace={call}"),
            *("-e", f"inject={call}:signal=KILL:when={nth}"),
        ).expect("attached")
        for order in ("nest", 3), ("spawn", 1):
            target.do(*order)
        job.end()
        killer.end()
        target.do("nest", 1)
        wait_for(lambda: footprint(target.pid) == before, "the target to be as it was")
