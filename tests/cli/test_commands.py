"""attach, detach, status, call and check, as a user meets them."""

import json
import os
import shutil
import signal
import struct
import sys
import time
from pathlib import Path

import pytest
from harness import (
    PERCH,
    PROBE,
    PROGRAMS,
    SOURCE,
    X86,
    attach,
    footprint,
    is_free_of_perch,
    need,
    perch,
    run,
    status_of,
    threads_of,
    wait_for,
)

OTHER = PROGRAMS / "libprobe-other.so"
COMMANDS = "trace cpu heap attach detach status check call report allow".split()


def tools_in(target):
    return json.loads(perch("status", "-p", target.pid, "--json").stdout)["processes"][0]["tools"]


def test_help_and_version():
    assert perch("--version").stdout.startswith("perch 1.")
    for command in COMMANDS:
        assert f"perch {command}" in perch("--help").stdout
        assert f"Usage: perch {command}" in perch(command, "--help").stdout


@pytest.mark.parametrize(
    "words",
    [
        "",
        "nonsense",
        "attach -p 1",
        "attach --tool x",
        "trace 1234",
        "trace -p",
        "trace -p 0",
        "trace -p 1x",
        "trace -p 99999999999",
        "trace -p 1 -- true",
        "call -p 1",
        "call -p 1 f 12x",
        "call -p 1 f 1 2 3 4 5 6 7",
        "cpu -p 1 -F 0",
        "cpu -p 1 --engine x",
        "trace -p 1 -o x.txt",
        "trace -p 1 -o x.folded",
        "trace -p 1 -o %z.db",
        "heap -p 1 --interval 0",
        "report",
        "allow",
        "attach -p 1 --tool x --option k",
        "attach -p 1 --tool x --background -d 1s",
        "status --tool x",
        *(f"trace -p 1 -d {text}" for text in "5 -1s 1x s 1e3s nans 1.2.3s 99999999999h".split()),
    ],
)
def test_wrong_usage(words):
    result = perch(*words.split(), status=2)
    assert not result.stdout and "--help" in result.stderr


@pytest.mark.core
def test_the_example_tool(lab):
    assert len((SOURCE / "examples/rss.c").read_text().splitlines()) < 60
    target = lab.scenario("nap")
    result = attach(target, "--option", "label=a=b", tool=PROGRAMS / "libexample.so")
    assert "a=b: peak memory is" in result.stderr
    target.finish()


def test_several_tools_and_levels_of_logging(lab):
    target = lab.scenario("nap")
    result = attach(target, "--tool", OTHER, "-vv")
    assert all(words in result.stderr for words in ["the probe", "another build", "borrowed"])
    assert attach(target, "-q").stderr == ""
    assert "messages of the tool were lost" in attach(target, "--option", "flood=1").stderr
    assert target.finish().count("loaded") == 2


@pytest.mark.core
def test_background_status_and_detach(lab):
    target = lab.scenario("epoll")
    before = footprint(target.pid)
    perch(
        "attach",
        "-p",
        target.pid,
        "--tool",
        PROBE,
        "--tool",
        OTHER,
        "--background",
        "--option",
        'say=\x1b[2J"<hi>',
    )
    tools = tools_in(target)
    assert {Path(tool["tool"]).name for tool in tools} == {PROBE.name, OTHER.name}
    assert tools[0]["background"] and tools[0]["messages"][0]["text"] == '?[2J"<hi>'
    assert [t["Name"] for t in threads_of(target.pid)].count("perch-agent") == 2
    assert "libprobe.so" in Path(f"/proc/{target.pid}/maps").read_text()
    assert "already attached" in attach(target, status=3).stderr
    assert "<hi>" in perch("detach", "-p", target.pid, "--tool", OTHER.name).stderr
    assert "libprobe.so attached in the background" in perch("status", "-p", target.pid).stdout
    perch("detach", "-p", target.pid)
    assert footprint(target.pid) == before
    assert "no tool" in perch("detach", "-p", target.pid, status=3).stderr
    target.finish()


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
def test_the_tool_detaches_however_perch_ends(lab, ending):
    target = lab.scenario("nap")
    attacher = lab.attacher(target).expect("Ctrl-C")
    assert {thread["TracerPid"] for thread in threads_of(target.pid)} == {"0"}
    assert tools_in(target)[0]["attacher_pid"] == attacher.pid
    attacher.signal(ending)
    attacher.wait(-9 if ending == signal.SIGKILL else 0)
    target.expect("detached").finish()


def test_a_suspended_attacher_keeps_its_tool(lab):
    target = lab.scenario("nap")
    attacher = lab.attacher(target).expect("Ctrl-C")
    attacher.signal(signal.SIGSTOP)
    time.sleep(2.5)
    assert tools_in(target)[0]["state"] == "attached"
    perch("detach", "-p", target.pid)
    attacher.signal(signal.SIGCONT)
    assert "has been detached" in attacher.wait()
    target.finish()


def test_the_targets_exit_ends_the_attach(lab):
    target = lab.scenario("nap")
    attacher = lab.attacher(target).expect("Ctrl-C")
    target.board[8] = 1
    assert "has exited" in attacher.wait()


@pytest.mark.parametrize("hook", ["attach", "detach"])
def test_a_failing_hook(lab, hook):
    target = lab.scenario("nap")
    before = footprint(target.pid)
    result = attach(target, "--option", f"fail={hook}", status=1)
    assert f"failed to {hook} in process {target.pid}: told to fail" in result.stderr
    assert footprint(target.pid) == before
    attach(target)
    target.finish()


@pytest.mark.parametrize("hook", ["attach", "detach"])
@pytest.mark.parametrize("escape", ["timeout", "interrupt"])
def test_a_hanging_hook(lab, hook, escape):
    target, gate = lab.scenario("nap"), lab.folder / "gate"
    gate.touch()
    attacher = lab.attacher(
        target,
        "-d",
        0,
        "--option",
        f"hang={hook}",
        "--option",
        f"gate={gate}",
        *(["--timeout", "500ms"] if escape == "timeout" else []),
    )
    if escape == "interrupt":
        attacher.expect("waiting for").signal(signal.SIGINT)
    assert ("timed out" if escape == "timeout" else "gave up") in attacher.wait(1)
    target.assert_runs()
    gate.unlink()
    attach(target)
    target.finish()


@pytest.mark.core
def test_a_command_is_held_until_the_tool_is_there(lab):
    command = [sys.executable, "-c", "print('ran'); exit(5)"]
    result = perch("attach", "--tool", PROBE, "--tool", OTHER, "--", *command, status=5)
    assert result.stdout == "loaded\nattached\nloaded\nattached\nran\n"
    assert "No such file" in perch("attach", "--tool", PROBE, "--", "./none", status=1).stderr
    assert "ran" not in perch("attach", "--tool", "none", "--", "echo", "ran", status=3).stdout
    static = perch("attach", "--tool", PROBE, "--", PROGRAMS / "scenario-static", status=3)
    assert "static" in static.stderr


@pytest.mark.core
@pytest.mark.parametrize("way, starts", [("fork", 1), ("share-memory", 0)])
def test_a_constructor_of_a_command_may_make_a_child(way, starts):
    result = perch("attach", "--tool", PROBE, "--", PROGRAMS / "starter", way)
    assert result.stdout == starts * "<starter>\n" + "loaded\nattached\n<starter>\n"


@pytest.mark.core
def test_call(lab):
    target = lab.scenario("nap")
    for words, printed in [
        ("getpid", target.pid),
        ("libc:strlen str:1234", 4),
        ("labs -7", 7),
        ("scenario_weigh 1 2 3 4 5 0x6", 654321),
    ]:
        assert perch("call", "-p", target.pid, *words.split()).stdout == f"{printed}\n"
    answer = json.loads(perch("call", "-p", target.pid, "close", 999, "--json").stdout)
    assert answer["processes"][0]["result_as_int"] == -1
    assert "crashed" in perch("call", "-p", target.pid, "strlen", 0, status=1).stderr
    assert "no symbol nothing" in perch("call", "-p", target.pid, "nothing", status=3).stderr
    assert is_free_of_perch(target.pid)
    target.finish()


def test_bad_tools(lab):
    image = bytearray(PROBE.read_bytes())
    Path("text.so").write_text("not a library\n" * 10)
    Path("cut.so").write_bytes(image[:5000])
    struct.pack_into("H", image, 18, 21)
    Path("foreign.so").write_bytes(image)
    os.mkfifo("fifo.so")
    target = lab.scenario("nap")
    maps = Path(f"/proc/{target.pid}/maps").read_text()
    for tool, cause in [
        ("none.so", "does not exist"),
        ("text.so", "not a shared library"),
        ("cut.so", "truncated"),
        ("foreign.so", "another architecture"),
        ("fifo.so", "not a regular file"),
        (PERCH, "not a shared library"),
        (PROGRAMS / "libprobe-hookless.so", "no perch_tool_attach"),
    ]:
        assert cause in attach(target, tool=tool, status=3).stderr
        assert cause in perch("check", "-p", target.pid, "--tool", tool, status=3).stdout
    assert "would work" in perch("check", "-p", target.pid, "--tool", PROBE).stdout
    assert Path(f"/proc/{target.pid}/maps").read_text() == maps
    for tool, cause in [("unresolved", "symbol_defined_nowhere"), ("dependent", "libcallee.so")]:
        assert cause in attach(target, tool=PROGRAMS / f"libprobe-{tool}.so", status=1).stderr
    attach(target, "--load-only", tool=PROGRAMS / "libprobe-hookless.so")
    attach(target, tool=PROGRAMS / "libprobe-origin.so")
    assert target.finish() == "loaded\nloaded\nattached\ndetached\n"


def test_a_tool_is_known_by_its_build_and_not_by_its_path(lab):
    target = lab.scenario("nap")
    shutil.copy(PROBE, "tool.so")
    attach(target, tool="tool.so")
    attach(target)
    shutil.copy(OTHER, "tool.so")
    assert "another build" in attach(target, tool="tool.so").stderr
    assert target.finish().count("loaded") == 2


def test_an_agent_of_another_release(lab):
    target = lab.scenario("nap")
    perch("attach", "-p", target.pid, "--tool", PROBE, "--background")

    def mappings(name):
        lines = Path(f"/proc/{target.pid}/maps").read_text().splitlines()
        return [int(line.partition("-")[0], 16) for line in lines if name in line]

    with open(f"/proc/{target.pid}/mem", "r+b", buffering=0) as memory:
        # An unused word of the agent's header, and the control block's version.
        os.pwrite(memory.fileno(), b"old", mappings("perch-agent")[0] + 20)
        version = mappings("perch-control")[0] + 8
        os.pwrite(memory.fileno(), b"\x09", version)
        assert "speaks protocol 9" in perch("status", "-p", target.pid, status=3).stderr
        os.pwrite(memory.fileno(), b"\x01", version)
    attach(target, status=3)
    perch("detach", "-p", target.pid)
    attach(target)
    assert len(mappings("perch-agent")) == 2 and target.finish().count("loaded") == 1


def test_bad_processes(lab):
    def refusal(pid):
        lines = perch("attach", "-p", pid, "--tool", PROBE, status=3).stderr.splitlines()
        assert len(lines) == 1
        return lines[0]

    assert "no process" in refusal(2**31 - 1)
    zombie = lab.start("true")
    wait_for(lambda: status_of(zombie.pid)["State"][0] == "Z")
    assert "zombie" in refusal(zombie.pid)
    assert "perch itself" in run("sh", "-c", f"exec {PERCH} check -p $$", status=3).stdout
    static = lab.scenario("nap", program=PROGRAMS / "scenario-static")
    assert "static" in refusal(static.pid)
    threaded = lab.scenario("threads")
    assert "is a thread" in refusal(threads_of(threaded.pid)[1]["Pid"])
    static.finish()


def test_a_kernel_thread():
    if not Path("/proc/2").exists() or status_of(2)["Name"] != "kthreadd":
        pytest.skip("this pid namespace shows no kernel thread")
    assert "kernel thread" in perch("check", "-p", 2, status=3).stdout


@pytest.mark.skipif(not X86, reason="the program is x86's")
def test_a_32_bit_process(lab):
    Path("old.s").write_text(".globl _start\n_start: mov $29, %eax; int $0x80; jmp _start\n")
    run(need("as"), "--32", "-o", "old.o", "old.s")
    run("ld", "-m", "elf_i386", "-o", "old", "old.o")
    try:
        target = lab.start(PERCH, "allow", "./old")
    except OSError:
        pytest.skip("this kernel runs no 32-bit program")
    target.while_alive(lambda: status_of(target.pid)["Name"] == "old", "the exec")
    assert "32-bit" in attach(target, status=3).stderr


def test_a_traced_process_names_its_tracer(lab):
    target = lab.scenario("nap")
    tracer = lab.start(need("strace"), "-o", "/dev/null", "-p", target.pid).expect("attached")
    assert f"traced by strace (pid {tracer.pid})" in attach(target, status=3).stderr
    tracer.signal(signal.SIGINT)
    tracer.child.wait()
    target.finish()


def test_a_thousand_cycles_leave_the_target_flat(lab):
    target = lab.scenario("threads")

    def measure(cycles):
        run(PROGRAMS / "cycles", target.pid, PROBE, cycles)
        return footprint(target.pid), status_of(target.pid)["VmSize"]

    assert measure(2) == measure(1000)
    assert target.finish().count("attached") == 1002
