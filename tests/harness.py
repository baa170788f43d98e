"""Starting targets and perch. Every process that a test touches is one that it started."""

import contextlib
import csv
import mmap
import os
import platform
import shlex
import shutil
import signal
import socket
import sqlite3
import struct
import subprocess
import tempfile
import time
from pathlib import Path

import pytest
import sanitizers

SOURCE = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("PERCH_BUILD", SOURCE / "build"))
PERCH = BUILD / "perch"
PROGRAMS = BUILD / "tests"
PROBE = PROGRAMS / "libprobe.so"
PYTHON = "/usr/bin/python3"
PATIENCE = int(os.environ.get("PERCH_PATIENCE", 120))  # only ever reached by a failure
X86 = platform.machine() == "x86_64"
LIBC_SIGNALS = 0b111 << 31

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
as_nobody = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]


def need(name):
    """The path of a program or of a built file; skips the test if there is none."""
    path = name if isinstance(name, Path) else shutil.which(name)
    if not path or not os.path.exists(path):
        pytest.skip(f"{name} is not installed or built")
    return path


def need_to_run(*command):
    if subprocess.run([need(command[0]), *command[1:]], capture_output=True).returncode:
        pytest.skip(f"this user or kernel cannot run: {' '.join(command)}")


def system_library(name):
    return need(Path(f"/usr/lib/{platform.machine()}-linux-gnu/{name}"))


def wait_for(condition, what="a condition"):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.002)
    return result


def run(*command, status=0, env=None, **options):
    env = sanitizers.environment(command, os.environ if env is None else env)
    result = subprocess.run(
        [*map(str, command)], capture_output=True, text=True, timeout=PATIENCE, env=env, **options
    )
    sanitizers.assert_no_report(result.stderr)
    assert status is None or result.returncode == status, result.stdout + result.stderr
    return result


def perch(*words, under=(), **options):
    return run(*under, PERCH, *words, **options)


def run_without(call, *command, runner=run, env=None, **options):
    """Runs a command under a seccomp filter that fails one system call."""
    with tempfile.TemporaryFile() as board:
        board.truncate(16)
        env = {**(env or {}), "COMMAND": "exec " + shlex.join(map(str, command))}
        return runner(
            PROGRAMS / "scenario", "filtered-command", call, stdin=board, env=env, **options
        )


def attach(target, *words, tool=PROBE, **options):
    return perch("attach", "-p", target.pid, "--tool", tool, "-d", 0, *words, **options)


def status_of(tid):
    lines = Path(f"/proc/{tid}/status").read_text().splitlines()
    return {key: value.strip() for key, _, value in (line.partition(":") for line in lines)}


def threads_of(pid):
    found = []
    for tid in os.listdir(f"/proc/{pid}/task"):
        with contextlib.suppress(OSError):
            found.append(status_of(tid))
    return [thread for thread in found if thread["State"][0] != "Z"]


def children_of(pid):
    found = []
    for path in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            if int(path.read_text().rpartition(")")[2].split()[1]) == pid:
                found.append(int(path.parent.name))
    return found


def footprint(pid):
    """What an attach must leave as it was."""
    threads = threads_of(pid)
    folder = Path("/proc", threads[0]["Pid"])
    timers = folder / "timers"
    return {
        # jemalloc starts these for the arena of any new thread, and keeps them.
        "threads": sum(thread["Name"] != "jemalloc_bg_thd" for thread in threads),
        "descriptors": sorted(os.listdir(folder / "fd")),
        "tracers": {thread["TracerPid"] for thread in threads},
        "handlers": int(threads[0]["SigCgt"], 16) & ~LIBC_SIGNALS,
        "timers": timers.read_text() if timers.exists() else "",
        "shared": "perch-control" in (folder / "maps").read_text(),
    }


def is_free_of_perch(pid):
    return all(t["Name"] != "perch-agent" and t["TracerPid"] == "0" for t in threads_of(pid))


def query(path, sql, *values):
    with contextlib.closing(sqlite3.connect(path)) as db:
        return db.execute(sql, values).fetchall()


def calls_in(path):
    return dict(
        query(
            path,
            "SELECT name, sum(calls) FROM calls JOIN functions f "
            "ON f.id = function GROUP BY name",
        )
    )


def csv_rows(path):
    with open(path, newline="") as file:
        return list(csv.DictReader(file))


def folded(path):
    lines = (line.rpartition(" ") for line in Path(path).read_text().splitlines())
    return [(stack.split(";"), int(weight)) for stack, _, weight in lines]


def share(stacks, condition):
    return sum(weight for stack, weight in stacks if condition(stack)) / sum(w for _, w in stacks)


class Process:
    """A child in a process group of its own, whose output goes to a file."""

    def __init__(self, log, command, stdin=subprocess.PIPE, env=None):
        self.log = log
        with open(log, "ab") as file:
            self.child = subprocess.Popen(
                [*map(str, command)],
                stdin=stdin,
                stdout=file,
                stderr=file,
                bufsize=0,
                env=sanitizers.environment(command, {**os.environ, **(env or {})}),
                start_new_session=True,
            )
        self.pid = self.child.pid

    def output(self):
        return self.log.read_text(errors="replace")

    def while_alive(self, condition, what):
        def check():
            ended = self.child.poll() is not None
            result = condition()
            assert result or not ended, f"status {self.child.returncode}: {self.output()}"
            return result

        return wait_for(check, what)

    def expect(self, text, count=1):
        self.while_alive(lambda: self.output().count(text) >= count, repr(text))
        return self

    def cpu_ticks(self):
        assert self.child.returncode is None, self.output()
        fields = Path(f"/proc/{self.pid}/stat").read_text().rpartition(")")[2].split()
        return int(fields[11]) + int(fields[12])

    def cpu_seconds(self):
        return self.cpu_ticks() / os.sysconf("SC_CLK_TCK")

    def compute(self, ticks):
        """Waits until it has used so much more CPU time, however little of a core it gets."""
        enough = self.cpu_ticks() + ticks
        self.while_alive(lambda: self.cpu_ticks() >= enough, "it to compute")

    def send(self, line):
        self.child.stdin.write(f"{line}\n".encode())

    def do(self, action, count=0):
        """For programs that answer each order with "done"."""
        before = self.output().count("done\n")
        self.send(f"{action} {count}")
        self.expect("done\n", before + 1)

    def signal(self, number):
        self.child.send_signal(number)

    def wait(self, status=0):
        assert self.child.wait(PATIENCE) == status or status is None, self.output()
        return self.output()

    def end(self):
        if self.child.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.pid, signal.SIGKILL)
        self.child.wait(PATIENCE)
        if self.child.stdin:
            self.child.stdin.close()


class Scenario(Process):
    """See programs/scenario.c."""

    def __init__(self, log, command, env):
        with open(log.with_suffix(".board"), "w+b") as file:
            file.truncate(16)
            os.fchmod(file.fileno(), 0o666)
            self.board = mmap.mmap(file.fileno(), 16)
            super().__init__(log, command, stdin=file, env=env)
        self.while_alive(self.steps, "the first step")

    def steps(self):
        return struct.unpack_from("Q", self.board)[0]

    def assert_runs(self):
        before = self.steps()
        self.while_alive(lambda: self.steps() > before + 1, "the target to go on")

    def assert_clean(self, before):
        self.while_alive(lambda: footprint(self.pid) == before, f"the footprint {before}")

    def finish(self):
        self.assert_runs()
        self.board[8] = 1
        output = self.wait()
        assert output.count("attached\n") == output.count("detached\n"), output
        return output


class Lab:
    def __init__(self, folder):
        self.folder, self.processes = folder, []

    def keep(self, process):
        self.processes.append(process)
        return process

    def next_log(self):
        return self.folder / f"{len(self.processes)}.log"

    def start(self, *command, **options):
        return self.keep(Process(self.next_log(), command, **options))

    def scenario(self, *words, program=PROGRAMS / "scenario", under=(), env=None):
        return self.keep(Scenario(self.next_log(), [*under, program, *words], env))

    def obedient(self, *command, **options):
        return self.start(*command, **options).expect("done\n")

    def attacher(self, target, *words, tool=PROBE):
        return self.start(PERCH, "attach", "-p", target.pid, "--tool", tool, *words)

    @contextlib.contextmanager
    def recording(self, command, target, *words, status=0, under=()):
        """Records for the length of the block. Yields perch's process."""
        recorder = self.start(*under, PERCH, command, "-p", target.pid, *words)
        yield recorder.expect("perch: recording")
        recorder.signal(signal.SIGINT)
        recorder.wait(status)

    def redis(self):
        path = self.folder / "redis.sock"
        server = self.start(
            PERCH, "allow", need("redis-server"), "--port", 0, "--save", "", "--unixsocket", path
        )

        def is_listening():
            with socket.socket(socket.AF_UNIX) as client:
                return client.connect_ex(str(path)) == 0

        server.while_alive(is_listening, "redis to listen")
        return server, path

    def close(self):
        for process in reversed(self.processes):
            process.end()
        for process in self.processes:
            sanitizers.assert_no_report(process.output())
