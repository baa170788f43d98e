"""`perch stacks`: right stacks, read with the least force, from processes in any state."""

import os
import signal
from pathlib import Path

import pytest
from harness import (
    X86,
    children_of,
    folded,
    footprint,
    need,
    needs_root,
    perch,
    query,
    run,
    status_of,
    threads_of,
    wait_for,
)
from looking import (
    announced,
    each_build,
    line_of,
    own_functions,
    ptrace_requests,
    settle,
    snapshot,
    threads_in,
    waiter,
)


def switches(pid):
    return [thread["voluntary_ctxt_switches"] for thread in threads_of(pid)]


def assert_deadlock(answer, target):
    left, right = announced(target, "left"), announced(target, "right")
    (cycle,) = answer["deadlocks"]
    holders = {thread["tid"]: thread["wait"]["holder_tid"] for thread in cycle["threads"]}
    assert holders == {left: right, right: left}


@pytest.mark.core
@each_build
def test_a_deadlock_of_two_mutexes(lab, build):
    target = waiter(lab, "deadlock", "plain", 20, build=build)
    before = switches(target.pid)
    answer = snapshot("-p", target.pid)
    assert switches(target.pid) == before, "no thread was woken"
    assert_deadlock(answer, target)
    threads = threads_in(answer)
    for name in "left", "right":
        own = [(f["function"], f["line"]) for f in threads[name]["stack"] if f["own"]]
        assert own == [("take_second", line_of("second")), (name, line_of(name))]
    assert not any(thread["truncated"] for thread in threads.values())
    joined = threads[target.pid]["wait"]
    assert (joined["kind"], joined["holder_tid"]) == ("join", threads["left"]["tid"])
    assert [len(group["threads"]) for group in answer["groups"]] == [1, 1, 1, 20]
    assert answer["groups"][-1]["idle"] and answer["groups"][-1]["line"] == line_of("idler")


def test_the_text_and_the_outputs(lab):
    target = waiter(lab, "deadlock", "plain", 20)
    text = perch("stacks", "-p", target.pid).stdout
    assert [path.suffix for path in lab.folder.iterdir()] == [".log"], "nothing is saved unasked"
    assert text.index("deadlock:") < text.index("joining thread") < text.index("20 threads (idler)")
    assert f"from take_second (waiter.c:{line_of('second')})" in text
    assert f"held by thread {announced(target, 'right')} (right)" in text
    text = perch("stacks", "-p", target.pid, "-o", "s.db", "-o", "s.html", "-o", "s.folded").stdout
    assert perch("report", "s.db").stdout == text
    assert sum(count for _, count in folded("s.folded")) == 23
    assert "take_second" in Path("s.html").read_text()
    assert query("s.db", "SELECT kind, force FROM processes") == [("stacks", "read")]


@each_build
def test_waiting_threads_need_no_ptrace(lab, build):
    target = waiter(lab, "deadlock", "plain", 5, build=build)
    assert ptrace_requests("stacks", "-p", target.pid) == []


@pytest.mark.core
def test_a_running_thread_is_stopped_alone(lab):
    target = waiter(lab, "spinners", 1, rests=False)
    spinner = announced(target, "spinner")
    wait_for(lambda: status_of(target.pid)["State"][0] == "S")
    before = footprint(target.pid), status_of(target.pid)["voluntary_ctxt_switches"]
    wait_for(lambda: "compute" in own_functions(threads_in(snapshot("-p", target.pid))[spinner]))
    thread = threads_in(snapshot("-p", target.pid, "-o", "s.db"))[spinner]
    assert thread["state"] == "running" and own_functions(thread)[-2:] == ["compute", "spinner"]
    assert (footprint(target.pid), status_of(target.pid)["voluntary_ctxt_switches"]) == before
    assert query("s.db", "SELECT force FROM processes") == [("stop",)]


@pytest.mark.core
@each_build
def test_dead_frames_do_not_mislead(lab, build):
    target = waiter(lab, "dead-frames", build=build)
    threads = threads_in(snapshot("-p", target.pid))
    for way in "fixed", "fixed*", "varying", "varying*":
        function = way.rstrip("*") + "_frame"
        assert own_functions(threads[way]) == [function, "true_caller", "among_dead_frames"]

    # `wall` never stops a waiting thread, so there the stack may end early, but not go wrong.
    perch("wall", "-p", target.pid, "-d", "100ms", "-o", "w.folded")
    stacks = [stack for stack, _ in folded("w.folded")]
    assert not any("decoy" in stack for stack in stacks)
    assert all("true_caller" in s or s[0] == "[truncated]" for s in stacks if "syscall" in s)
    assert not X86 or all("true_caller" in stack for stack in stacks if "fixed_frame" in stack)


@each_build
def test_a_deep_stack_is_whole(lab, build):
    thread = threads_in(snapshot("-p", waiter(lab, "deep", build=build).pid))["deep"]
    assert own_functions(thread) == ["wait_on_futex", *["descend"] * 301, "deep"]


@pytest.mark.parametrize("garbage", ["0x4141414141414141", "0", "1"], ids=["text", "0", "code"])
@each_build
def test_a_smashed_stack_is_marked(lab, build, garbage):
    target = waiter(lab, "smashed", garbage, build=build)
    thread = threads_in(snapshot("-p", target.pid))["smashed"]
    assert own_functions(thread) == ["smash"]
    assert thread["truncated"] and "damaged" in thread["remark"]


@each_build
def test_threads_that_wake_and_exit_give_no_impossible_stack(lab, build):
    target = waiter(lab, "fidgets", build=build, rests=False)
    perch("wall", "-p", target.pid, "-F", 2000, "-d", "500ms", "-o", "w.folded")
    stacks = [stack for stack, _ in folded("w.folded")]
    for _ in range(3):
        perch("stacks", "-p", target.pid, "-o", "s.folded")
        stacks += [stack for stack, _ in folded("s.folded")]
    chains = {tuple(name for name in stack if name[:4] in ("via_", "nap_")) for stack in stacks}
    assert {("via_a", "nap_a"), ("via_b", "nap_b")} <= chains
    assert chains <= {(), ("via_a",), ("via_b",), ("via_a", "nap_a"), ("via_b", "nap_b")}


def test_a_static_program(lab):
    target = waiter(lab, "deadlock", "plain", 2, build="static")
    answer = snapshot("-p", target.pid)
    assert_deadlock(answer, target)
    assert "take_second" in own_functions(threads_in(answer)["left"])


GO_PROGRAM = """package main
import ("os"; "syscall")
//go:noinline
func awaitOrder() { syscall.Read(0, make([]byte, 1)) }
func main() { os.Stdout.WriteString("done\\n"); awaitOrder() }
"""


def test_a_go_program(lab):
    Path("main.go").write_text(GO_PROGRAM)
    cache = os.environ.get("GOCACHE", lab.folder / "cache")
    run(need("go"), "build", "-o", "gopher", "main.go", env={**os.environ, "GOCACHE": str(cache)})
    target = lab.obedient("./gopher")

    def readers():
        threads = threads_in(snapshot("-p", target.pid)).values()
        return [t for t in threads if t["wait"] and t["wait"]["call"] == "read"]

    thread = wait_for(readers)[0]
    assert "main.awaitOrder" in [frame["function"] for frame in thread["stack"]]
    assert not thread["truncated"]


@pytest.mark.core
@pytest.mark.parametrize("mode", ["deadlock", "spinners"])
def test_a_stopped_process_stays_stopped(lab, mode):
    target = waiter(lab, mode, "plain", 1, build="unoptimized", rests=mode == "deadlock")
    name = "left" if mode == "deadlock" else "spinner"
    announced(target, name)
    target.signal(signal.SIGSTOP)

    def is_stopped():
        return all(thread["State"][0] == "T" for thread in threads_of(target.pid))

    wait_for(is_stopped)
    answer = snapshot("-p", target.pid)
    thread = threads_in(answer)[name]
    assert thread["state"] == "stopped" and own_functions(thread)[-1] == name
    if X86 and mode == "deadlock":
        assert_deadlock(answer, target)
    wait_for(is_stopped)
    assert {thread["TracerPid"] for thread in threads_of(target.pid)} == {"0"}
    target.signal(signal.SIGCONT)
    wait_for(lambda: all(thread["State"][0] in "RS" for thread in threads_of(target.pid)))


@needs_root
@pytest.mark.parametrize("which", [0, -1], ids=["first hierarchy", "last hierarchy"])
def test_a_frozen_process_stays_frozen(lab, which):
    roots = [".", "unified", "freezer"]
    roots = [root for root in roots if os.access(f"/sys/fs/cgroup/{root}/cgroup.procs", os.W_OK)]
    if not roots:
        pytest.skip("no writable cgroup hierarchy at /sys/fs/cgroup")
    root = roots[which]
    group = Path("/sys/fs/cgroup", root, lab.folder.name)
    switch = group / ("freezer.state" if root == "freezer" else "cgroup.freeze")
    state = switch if root == "freezer" else group / "cgroup.events"
    target = waiter(lab, "deadlock", "plain", 1)
    group.mkdir()
    try:
        (group / "cgroup.procs").write_text(str(target.pid))
        switch.write_text("FROZEN" if root == "freezer" else "1")
        wait_for(lambda: "FROZEN" in state.read_text() or "frozen 1" in state.read_text())
        before = state.read_text()
        thread = threads_in(snapshot("-p", target.pid))["idler"]
        assert own_functions(thread) == ["idler"] and thread["remark"] == "frozen"
        perch("wall", "-p", target.pid, "-d", "100ms", "-o", "w.db")
        assert query("w.db", "SELECT DISTINCT state FROM samples") == [("stopped",)]
        assert state.read_text() == before
    finally:
        switch.write_text("THAWED" if root == "freezer" else "0")
        lab.close()
        group.rmdir()


@each_build
def test_a_thread_in_state_d(lab, build):
    target = waiter(lab, "vfork", build=build)
    wait_for(lambda: status_of(target.pid)["State"][0] == "D" and children_of(target.pid))
    thread = threads_in(snapshot("-p", target.pid))[target.pid]
    assert "state D" in thread["remark"] and thread["wait"]["kind"] == "child"
    assert own_functions(thread)[0] == "in_vfork" and own_functions(thread)[-1] == "main"
    assert status_of(target.pid)["State"][0] == "D"


def trace_with_strace(lab, target):
    tracer = lab.start(need("strace"), "-f", "-e", "trace=none", "-p", target.pid)
    tracer.expect("attached")
    wait_for(lambda: {t["TracerPid"] for t in threads_of(target.pid)} == {str(tracer.pid)})
    return tracer


def test_a_process_that_another_tracer_holds(lab):
    target = waiter(lab, "deadlock", "plain", 1, build="unoptimized")
    tracer = trace_with_strace(lab, target)
    wait_for(lambda: all(t["State"][0] == "S" for t in threads_of(settle(target).pid)))
    assert_deadlock(snapshot("-p", target.pid), target)
    assert status_of(target.pid)["TracerPid"] == str(tracer.pid)


def test_a_running_thread_that_another_tracer_holds(lab):
    target = waiter(lab, "spinners", 1, rests=False)
    announced(target, "spinner")
    trace_with_strace(lab, target)

    def running_spinner():
        thread = threads_in(snapshot("-p", target.pid, status=None))["spinner"]
        return thread["state"] == "running" and thread

    assert "another tracer" in wait_for(running_spinner)["remark"]


def test_a_run_that_sees_nothing_fails(lab):
    gone = lab.start("true")
    gone.wait()
    assert "no process" in perch("stacks", "-p", gone.pid, status=3).stderr
    assert "-d" in perch("stacks", "-p", os.getpid(), "-d", "1s", status=2).stderr
