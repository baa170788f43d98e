"""The drop-ins, against the stand-in for ROCm in rocm/."""

import itertools
import json
import os
import re
import shutil
import signal
import struct
import time

import pytest
from harness import (
    PATIENCE,
    PERCH,
    PROBE,
    PROGRAMS,
    attach,
    footprint,
    need,
    needs_root,
    perch,
    run,
    run_without,
    threads_of,
    wait_for,
)
from stand_in import COMMAND, ENABLED, LEGACY, LIBRARY, TOOL, Caller, app, finish, maps_of


@pytest.mark.core
@pytest.mark.parametrize("env", [ENABLED, {**ENABLED, "STAND_IN_OLD": "1"}])
def test_two_targets_with_signals_and_a_second_attacher(lab, env):
    targets, caller, rival = [app(lab, env=env), app(lab, env=env)], Caller(lab), Caller(lab)
    before = footprint(targets[0].pid)
    for target in targets:
        assert caller.attach(target.pid) == 0 and TOOL in maps_of(target)
        assert caller.attach(target.pid) == 2
        assert rival.attach(target.pid) == 5 and rival.detach(target.pid) == 2
        target.signal(signal.SIGWINCH)
        target.expect(f"Attachment test process {target.pid} received signal 28")
    assert [caller.detach(target.pid) for target in targets * 2] == [0, 0, 2, 2]
    assert footprint(targets[0].pid) == before
    assert rival.attach(targets[0].pid) == 0 and rival.detach(0) == 0 and rival.detach(0) == 0
    for target in targets:
        target.signal(signal.SIGTRAP)
        target.expect("received signal 5")
        output = finish(target)
        assert "Test C tool (priority=0) is using rocprofiler-sdk v" in output
        assert output.count("\nattach ") == output.count("\ndetach\n")


def test_the_buffer_and_the_path_arrive_byte_for_byte(lab):
    target = app(lab, env={**ENABLED, "LD_LIBRARY_PATH": str(PROGRAMS)})
    path = f"{PROGRAMS}/./librocm-tool.so:librocm-tool.so"
    env = {
        "ROCPA": "1",
        "ROCM_PATH": "x",
        "ROCPROFSYS_X": "a=b",
        "ROCATTACH_X": "x",
        "ROCP_E": "",
        "ROCPROFILER_REGISTER_LIBRARY": "x",
        "ROCPROF_ATTACH_TOOL_LIBRARY": path,
    }
    run(COMMAND, "-p", target.pid, "-d", 0, env=env)
    pairs = f"ROCPA\0{1}\0ROCPROFSYS_X\0a=b\0ROCP_E\0\0ROCPROF_ATTACH_TOOL_LIBRARY\0{path}\0"
    expected = struct.pack("I", 4) + pairs.encode()
    assert f"buffer {expected.hex()}\n" in target.output() and f"attach {path}\n" in finish(target)


def test_trees(lab):
    caller, both, forked = Caller(lab), app(lab, "exec"), app(lab, "fork")
    assert caller.attach_tree(both.pid) == 0 and caller.attach_tree(both.pid) == 2
    assert both.output().count(f"attach {TOOL}") == 2
    assert caller.detach_tree(both.pid) == 0 and caller.detach_tree(both.pid) == 2
    assert both.output().count("detach\n") == 2
    assert caller.attach_tree(forked.pid) == 0 and caller.detach_tree(forked.pid) == 0
    assert re.search(r"skipped process \d+: .*forked without an exec", caller.process.output())
    shell = lab.start("sh", "-c", f"{PROGRAMS}/rocm-app; :", env=ENABLED).expect("ready")
    assert caller.attach_tree(shell.pid) == 0 and caller.detach_tree(shell.pid) == 0
    assert caller.attach(both.pid) == 0 and caller.detach_tree(both.pid) == 2
    shell.expect("\ndetach\n")


def test_targets_that_cannot_host_the_tool(lab):
    caller, disabled, plain = Caller(lab), app(lab, env={}), lab.scenario("nap")
    for target in disabled, plain:
        assert caller.attach(target.pid) == 1 and caller.attach_tree(target.pid) == 1
    log = caller.process.output()
    assert log.count("ROCP_TOOL_ATTACH=1") == log.count("perch trace -e 'hip*'") == 4
    caller.set("ROCPROF_ATTACH_TOOL_LIBRARY", PROBE)
    assert caller.attach(plain.pid) == 0 and caller.detach(plain.pid) == 0
    assert "attached" in plain.finish()
    finish(disabled)


def test_the_order_of_checks(lab):
    caller = Caller(lab)
    for tool, phrase in [
        ("/no/such.so", "is absolute but is not visible"),
        (f"{TOOL}:/tmp", "does not refer to a regular file"),
        ("", "Tool library path must not be empty"),
    ]:
        caller.set("ROCPROF_ATTACH_TOOL_LIBRARY", tool)
        assert caller.attach(caller.process.pid) == 2
        assert re.search(rf"\[rocprofiler-sdk-rocattach\].*{phrase}", caller.process.output())
    caller.set("ROCPROF_ATTACH_TOOL_LIBRARY", TOOL)
    assert caller.attach(2**31 - 1) == 2
    caller.set("ROCPROF_ATTACH_TOOL_LIBRARY", "bare.so")
    assert [caller.attach(pid) for pid in (2**31 - 1, 0, -1)] == [1, 1, 1]


@pytest.mark.parametrize(
    "name, value, words",
    [
        ("ROCP_TEST_ACTION", "6", "SDK reported a failure"),
        ("ROCP_TEST_ACTION", "crash", "crashed"),
        ("ROCPROF_ATTACH_TOOL_LIBRARY", "misspelt.so", "would not find the tool"),
    ],
)
def test_a_failed_attach_leaves_nothing(lab, name, value, words):
    caller, target = Caller(lab), app(lab)
    before = footprint(target.pid)
    caller.set(name, value)
    assert caller.attach(target.pid) == 1 and words in caller.process.output()
    assert footprint(target.pid) == before and "r-xp 00000000 00:00 0 \n" not in maps_of(target)
    assert caller.detach(target.pid) == 2
    caller.set("ROCP_TEST_ACTION", "0")
    caller.set("ROCPROF_ATTACH_TOOL_LIBRARY", TOOL)
    assert caller.attach(target.pid) == 0 and caller.detach(target.pid) == 0
    finish(target)


@pytest.mark.parametrize("reapable", [True, False])
def test_a_target_that_exits_while_attached(lab, reapable):
    """A thread that has given up its memory cannot be reaped until a moment later."""
    never = ["-f", "-o", os.devnull, "-e", "inject=waitid:retval=0"]
    target, caller = app(lab), Caller(lab, under=[] if reapable else [need("strace"), *never])
    assert caller.attach(target.pid) == 0
    finish(target)
    assert caller.detach(target.pid) == 6 and caller.detach(target.pid) == 2


def test_an_idle_attacher_sleeps_and_a_stop_holds_every_thread(lab):
    caller, target = Caller(lab), app(lab)
    assert caller.attach(target.pid) == 0
    wait_for(lambda: all(t["State"][0] == "S" for t in threads_of(caller.process.pid)))
    for _ in range(20):
        assert sum(t["State"][0] == "R" for t in threads_of(caller.process.pid)) < 2
    target.signal(signal.SIGSTOP)
    assert os.waitid(os.P_PID, target.pid, os.WSTOPPED).si_code == os.CLD_STOPPED
    time.sleep(0.05)
    assert all(thread["State"][0] in "Tt" for thread in threads_of(target.pid))
    target.signal(signal.SIGCONT)
    assert caller.detach(target.pid) == 0
    finish(target)


def abandoned_attach(lab):
    """The call waits in the target until the gate is removed."""
    target, gate = app(lab), lab.folder / "gate"
    gate.touch()
    attacher = lab.start(
        PERCH, "attach", "-p", target.pid, "--tool", TOOL, env={"ROCP_TEST_GATE": str(gate)}
    )
    target.expect("buffer")
    attacher.end()
    return target, attacher, gate


def test_perch_stops_a_tool_whose_attacher_was_killed_mid_call(lab):
    target, attacher, gate = abandoned_attach(lab)
    gate.unlink()
    target.expect("\nattach ")
    [tool] = json.loads(perch("status", "-p", target.pid, "--json").stdout)["processes"][0]["tools"]
    assert tool["rocm"] and tool["tool"] == TOOL and tool["attacher_pid"] == attacher.pid
    perch("detach", "-p", target.pid)
    assert "nothing is attached" in perch("status", "-p", target.pid).stdout
    perch("attach", "-p", target.pid, "--tool", TOOL, "--background")
    perch("attach", "-p", target.pid, "--tool", TOOL, "-d", 0)
    other = perch("attach", "-p", target.pid, "--tool", "librocm-tool.so", status=1)
    assert "differs from that of the first attach" in other.stderr
    assert finish(target).count("\ndetach\n") == 3


@pytest.mark.parametrize("words", [["detach"], ["attach", "--tool", TOOL, "-d", 0]])
def test_a_call_that_outlives_its_attacher_is_not_entered_again(lab, words):
    target, _, gate = abandoned_attach(lab)
    early = perch(*words, "-p", target.pid, "--timeout", "500ms", status=None)
    gate.unlink()
    target.expect("\nattach ")
    assert early.returncode and "earlier attach or detach" in early.stderr
    perch(*words, "-p", target.pid)
    output = finish(target)
    assert output.count("\nattach ") == output.count("\ndetach\n")


@pytest.mark.parametrize("killed", [False, True])
def test_setgid_in_a_loop_survives_a_call_that_starts_threads(lab, killed):
    for delay in range(6):
        target = app(lab, env={**ENABLED, "APP_CHANGES_GROUP": "1"})
        words = ["attach", "-p", target.pid, "--tool", TOOL, "-d", 0, "--timeout", "2s"]
        attacher = lab.start(PERCH, *words, env={"ROCP_TEST_ACTION": "threads"})
        if killed:
            time.sleep(0.01 + delay / 100)
            attacher.end()
        else:
            target.expect("changed", target.output().count("changed") + 2)
            assert attacher.child.wait(PATIENCE) in (0, 1, 3)
        target.expect("changed", target.output().count("changed") + 2)
        finish(target)


@pytest.mark.parametrize("call", ["ptrace", "pwrite64"])
def test_the_attacher_is_killed_at_each_step(lab, call):
    target = app(lab)
    before = footprint(target.pid)
    for step in itertools.count(1):
        inject = ["-e", f"trace={call}", "-e", f"inject={call}:signal=KILL:when={step}"]
        strace = [need("strace"), "-f", "-o", os.devnull, *inject]
        status = attach(target, tool=TOOL, under=strace, status=None).returncode
        attach(target, tool=TOOL)
        assert footprint(target.pid) == before
        if status == 0:
            break
    output = finish(target)
    assert step > 4 and output.count("\nattach ") == output.count("\ndetach\n")


@pytest.mark.parametrize("first_failure, status", [(1, 3), (2, 4)])
def test_ptrace_itself_fails(lab, first_failure, status):
    """strace counts for each thread: the caller's probes the kernel, and the next one seizes."""
    target = app(lab)
    inject = f"inject=ptrace:error=EIO:when={first_failure}+"
    caller = Caller(lab, under=[need("strace"), "-f", "-o", os.devnull, "-e", inject])
    assert caller.attach(target.pid) == status
    assert "attach" not in finish(target).partition("ready")[2]


@needs_root
def test_the_helper_threads_filter_is_obeyed(lab):
    target = run_without("munmap", PROGRAMS / "rocm-app", runner=lab.start, env=ENABLED)
    assert "denies munmap" in attach(target.expect("ready"), tool=TOOL, status=3).stderr
    assert "attach" not in finish(target)


@needs_root
def test_a_privileged_caller_ignores_the_variable(lab):
    target = app(lab, env={**ENABLED, "LD_LIBRARY_PATH": str(lab.folder)})
    shutil.copy(TOOL, "librocprofiler-sdk-tool.so")
    # Differing real and effective ids set AT_SECURE, as a setgid program would.
    caller = Caller(lab, under=["setpriv", "--egid=65534", "--keep-groups"])
    assert caller.attach(target.pid) == 0 and caller.detach(target.pid) == 0
    assert "ignoring ROCPROF_ATTACH_TOOL_LIBRARY" in caller.process.output()
    assert "attach librocprofiler-sdk-tool.so\n" in finish(target)


@pytest.mark.parametrize(
    "ending", ["enter", "eof", "exit", signal.SIGINT, signal.SIGTERM, signal.SIGHUP]
)
def test_the_command(lab, ending):
    target = app(lab)
    command = lab.start(COMMAND, "-t", TOOL, env={"ROCPROF_ATTACH_PID": str(target.pid)})
    command.expect("Press Enter to detach...")
    if ending == "exit":
        finish(target)
        assert "has exited" in command.wait()
        return
    {"enter": lambda: command.send(""), "eof": command.child.stdin.close}.get(
        ending, lambda: command.signal(ending)
    )()
    using = f"PID {target.pid} using library {LIBRARY}"
    caught = [] if isinstance(ending, str) else [f"Caught signal {ending.name}"]
    assert command.wait().splitlines() == [
        f"Attaching to {using}",
        f"Attaching to {using} :: success",
        "Press Enter to detach...",
        *caught,
        "Detaching. Please wait, this can take up to 1-2 minutes",
        f"Detaching from {using} :: success",
    ]
    assert "\ndetach\n" in finish(target)


def test_the_commands_flags(lab):
    target = app(lab, "exec")
    assert "ERROR" in run(COMMAND, status=1).stderr
    run(COMMAND, "-p", "x", status=2)
    run(COMMAND, "-p", target.pid, "--attach-library", "none.so", status=1)
    result = run(COMMAND, "--attach", target.pid, "-t", TOOL, "-d", 10, "--attach-children", "OFF")
    assert "Attaching for 10 msec..." in result.stdout
    assert target.output().count("\nattach ") == 1


def test_the_legacy_library(lab):
    caller = Caller(lab, library=LEGACY)
    target, plain = app(lab, env={**ENABLED, "STAND_IN_OLD": "1"}), lab.scenario("nap")
    lines = [
        "detach",
        f"attach {2**31 - 1}",
        f"attach {plain.pid}",
        f"attach {target.pid}",
        f"attach {target.pid}",
        "detach",
    ]
    assert [caller.raw(line) for line in lines] == [1, 19, 1, 0, 1, 0]
    assert "\ndetach\n" in finish(target)
