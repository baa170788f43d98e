"""Fault injection: perch dies or fails at each step in turn, or a step fails in the target."""

import collections
import itertools
import re
from pathlib import Path

import pytest
from harness import (
    PERCH,
    PROBE,
    PROGRAMS,
    attach,
    footprint,
    is_free_of_perch,
    need,
    run,
    threads_of,
)

STRACE = ["strace", "-f", "-o", "strace.log"]


def code_of(pid):
    """The bytes of the program's and libc's text."""
    pid = threads_of(pid)[0]["Pid"]
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
            if " r-xp " in line and re.search(r"/(scenario|libc\.so\.6)$", line):
                start, end = (int(part, 16) for part in line.split()[0].split("-"))
                memory.seek(start)
                yield memory.read(end - start)


def assert_recovers(target, before):
    target.assert_runs()
    attach(target)
    return target, before


def finish_all(survivors):
    """An agent whose attacher died early waits two seconds, so the waits are left to overlap."""
    for target, before in survivors:
        target.assert_clean(before)
        target.finish()


@pytest.mark.parametrize(
    "name, call",
    [
        pytest.param("registers 256", "ptrace", marks=pytest.mark.core),
        ("registers", "pwrite64"),
        ("thread-state", "ptrace"),
        ("nap", "ptrace"),
        ("nap", "pwrite64"),
        ("masked-poll", "ptrace"),
        ("heap-stack", "ptrace"),
        ("nap", "futex"),
    ],
)
def test_perch_is_killed_at_each_step(lab, name, call):
    need("strace")
    survivors = []
    for step in itertools.count(1):
        target = lab.scenario(*name.split())
        before, code = footprint(target.pid), list(code_of(target.pid))
        inject = ["-e", f"trace={call}", "-e", f"inject={call}:signal=KILL:when={step}"]
        status = attach(target, under=STRACE + inject, status=None).returncode
        assert list(code_of(target.pid)) == code
        survivors.append(assert_recovers(target, before))
        if not name.startswith(("nap", "masked")):
            # Busy targets cannot be left to pile up; the sleeping ones show that the agent leaves.
            survivors.pop()[0].finish()
        if status == 0:
            break
        assert status == -9
    finish_all(survivors)
    assert step > 2


def test_each_system_call_of_perch_fails(lab):
    need("strace")
    attach(lab.scenario("nap"), under=STRACE)
    made = collections.Counter(re.findall(r"^\d+ +(\w+)\(", Path("strace.log").read_text(), re.M))
    survivors = []
    # The kernel never fails these so, and libc itself crashes or spins if it does.
    for call in sorted(set(made) - {"brk", "execve", "exit", "exit_group", "futex", "rseq"}):
        for step in range(
            1, min(made[call], 12 if call.startswith(("wait", "clock")) else 400) + 1
        ):
            if call != "process_vm_readv" or step % 25 == 1:
                print(call, step)
                target = lab.scenario("nap")
                before = footprint(target.pid)
                inject = [
                    "-e",
                    f"trace={call},signalfd4",
                    "-e",
                    f"inject={call}:error=EIO:when={step}",
                ]
                result = attach(target, "--timeout", "500ms", under=STRACE + inject, status=None)
                began = "signalfd4" in Path("strace.log").read_text()
                assert result.returncode in (0, 1, 3) or not began, (call, step, result.stderr)
                survivors.append(assert_recovers(target, before))
    finish_all(survivors)


def test_each_step_in_the_target_fails(lab):
    """The filter stands in for the failure. perch runs under one too, so it cannot foresee it."""
    names = (
        "mmap mprotect munmap mremap madvise clone3 memfd_create ftruncate fcntl fstat "
        "newfstatat pwrite64 readlinkat openat read prctl"
    ).split()
    source = "#include <sys/syscall.h>\n" + " ".join(f"SYS_{name}" for name in names)
    numbers = run(need("cc"), "-E", "-P", "-", input=source).stdout.split()[-len(names) :]
    outcomes = {}
    for name, number in zip(names, numbers):
        target = lab.scenario("filter-fail", number)
        command = f"exec {PERCH} attach -p {target.pid} --tool {PROBE} -d 0 --allow-seccomp"
        with open("board", "w+b") as board:
            board.truncate(16)
            outcomes[name] = run(
                PROGRAMS / "scenario",
                "filtered-command",
                9999,
                stdin=board,
                env={"COMMAND": command},
                status=None,
            ).returncode
        target.while_alive(lambda: is_free_of_perch(target.pid), "the agent to leave")
        target.finish()
    assert set(outcomes.values()) == {0, 1}, outcomes
    assert outcomes["clone3"] == 0 and outcomes["memfd_create"] == 1
