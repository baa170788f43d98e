"""Fault injection: perch dies or fails at each step in turn, or a step fails in the target."""

import collections
import itertools
import re
from pathlib import Path

import pytest
from harness import (
    PERCH,
    PROBE,
    attach,
    footprint,
    is_free_of_perch,
    need,
    run_without,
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


class Survivors:
    """An agent whose attacher died early waits two seconds, so those waits are left to overlap."""

    def __init__(self):
        self.waiting = collections.deque()

    def add(self, target, before):
        target.assert_runs()
        attach(target)
        self.waiting.append((target, before))
        while self.waiting and is_free_of_perch(self.waiting[0][0].pid):
            self.finish_oldest()

    def finish_oldest(self):
        target, before = self.waiting.popleft()
        target.assert_clean(before)
        target.finish()

    def finish(self):
        while self.waiting:
            self.finish_oldest()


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
    survivors = Survivors()
    for step in itertools.count(1):
        target = lab.scenario(*name.split())
        before, code = footprint(target.pid), list(code_of(target.pid))
        inject = ["-e", f"trace={call}", "-e", f"inject={call}:signal=KILL:when={step}"]
        status = attach(target, under=STRACE + inject, status=None).returncode
        assert list(code_of(target.pid)) == code
        survivors.add(target, before)
        if survivors.waiting and not name.startswith(("nap", "masked")):
            # Busy targets cannot be left to pile up; the sleeping ones show that the agent leaves.
            survivors.waiting.pop()[0].finish()
        if status == 0:
            break
        assert status == -9
    survivors.finish()
    assert step > 2


def test_each_system_call_of_perch_fails(lab):
    need("strace")
    attach(lab.scenario("nap"), under=STRACE)
    made = collections.Counter(re.findall(r"^\d+ +(\w+)\(", Path("strace.log").read_text(), re.M))
    survivors = Survivors()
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
                survivors.add(target, before)
    survivors.finish()


def test_each_step_in_the_target_fails(lab):
    """The filter stands in for the failure. perch runs under one too, so it cannot foresee it."""
    names = (
        "mmap mprotect munmap mremap madvise clone3 memfd_create ftruncate fcntl fstat "
        "newfstatat pwrite64 readlinkat openat read prctl"
    ).split()
    outcomes = {}
    for name in names:
        target = lab.scenario("filter-fail", name)
        words = ["attach", "-p", target.pid, "--tool", PROBE, "-d", 0, "--allow-seccomp"]
        outcomes[name] = run_without("reboot", PERCH, *words, status=None).returncode
        target.while_alive(lambda: is_free_of_perch(target.pid), "the agent to leave")
        target.finish()
    assert set(outcomes.values()) == {0, 1}, outcomes
    assert outcomes["clone3"] == 0 and outcomes["memfd_create"] == 1
