"""Fault injection: perch dies or fails at each step in turn, or a step fails in the target."""

import collections
import errno
import itertools
import os
import platform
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
from sanitizers import runtime_of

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


def calls_to_fail(log):
    """Yields (system call, which one of its kind) from strace's log of an attach that went well."""

    def count(text):
        return collections.Counter(re.findall(r"^\d+ +(\w+)\(", text, re.M))

    # The kernel never fails these so, and libc itself crashes or spins if it does.
    spared, first = {"brk", "execve", "exit", "exit_group", "futex", "rseq"}, count("")
    if runtime_of(PERCH):
        # ASan aborts if a call of its own fails. It makes these, and hundreds before main().
        spared |= {"mmap", "munmap", "mprotect", "sigaltstack", "sched_getaffinity"}
        first = count(log.partition("signalfd4")[0])
    for call, made in sorted(count(log).items()):
        last = min(made, 12 if call.startswith(("wait", "clock")) else 400)
        for step in range(first[call] + 1, last + 1):
            if call not in spared and (call != "process_vm_readv" or step % 25 == 1):
                yield call, step


def test_each_system_call_of_perch_fails(lab):
    need("strace")
    attach(lab.scenario("nap"), under=STRACE)
    steps, survivors = list(calls_to_fail(Path("strace.log").read_text())), Survivors()
    assert ("ptrace", 1) in steps
    for call, step in steps:
        print(call, step)
        target = lab.scenario("nap")
        before = footprint(target.pid)
        inject = ["-e", f"trace={call},signalfd4", "-e", f"inject={call}:error=EIO:when={step}"]
        result = attach(target, "--timeout", "500ms", under=STRACE + inject, status=None)
        began = "signalfd4" in Path("strace.log").read_text()
        assert result.returncode in (0, 1, 3) or not began, (call, step, result.stderr)
        survivors.add(target, before)
    survivors.finish()


# glibc's loader asks for a file's status with newfstatat in these versions, and else with fstat.
GLIBC = tuple(map(int, platform.libc_ver()[1].split(".")[:2]))
LOADERS_STAT, OTHER_STAT = ["newfstatat", "fstat"][:: 1 if (2, 33) <= GLIBC < (2, 39) else -1]
SHARING = "cannot make the memory that it shares with perch"
# What perch says if the target may not make a call, or None if the attach can do without it.
OUTCOMES = {
    "mmap": "cannot map executable memory",
    "mprotect": "cannot start a thread",
    "memfd_create": SHARING,
    "ftruncate": SHARING,
    "fcntl": SHARING,
    "pwrite64": "cannot copy the tool into a memfd",
    "openat": "cannot open shared object file",
    "read": "cannot read file data",
    LOADERS_STAT: "cannot stat shared object",
    OTHER_STAT: None,
    "munmap": None,
    "mremap": None,  # the agent's code stays without a name
    "madvise": None,
    "clone3": None,  # libc falls back on clone
    "readlinkat": None,  # the tool is loaded by its path
    "prctl": None,  # the agent's thread stays without a name
}


@pytest.mark.parametrize("call", OUTCOMES)
def test_each_step_in_the_target_fails(lab, call):
    """The filter stands in for the failure. perch runs under one too, so it cannot foresee it."""
    target, complaint = lab.scenario("filter-fail", call), OUTCOMES[call]
    words = ["attach", "-p", target.pid, "--tool", PROBE, "-d", 0, "--allow-seccomp"]
    result = run_without("reboot", PERCH, *words, status=1 if complaint else 0)
    target.while_alive(lambda: is_free_of_perch(target.pid), "the agent to leave")
    if complaint:
        assert complaint in result.stderr and os.strerror(errno.ENOSYS) in result.stderr
    assert target.finish() == ("" if complaint else "loaded\nattached\ndetached\n")
