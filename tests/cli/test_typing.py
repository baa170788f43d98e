"""What people type: several pids, keys in the live view, and a pipe to head."""

import fcntl
import os
import pty
import re
import select
import shutil
import subprocess
import termios

from harness import PATIENCE, PERCH, PYTHON, SOURCE, perch, query, wait_for

CALLER = """import os, time
print("ready", flush=True)
while True:
    for _ in range(50):
        os.getppid()
    os.getuid()
    time.sleep(0.01)"""


def start(lab):
    return lab.start(PERCH, "allow", PYTHON, "-c", CALLER).expect("ready")


def test_pids_as_separate_words(lab):
    pids = [start(lab).pid for _ in range(3)]
    perch("stacks", "-p", *pids, "-o", "a.db")
    assert sorted(query("a.db", "SELECT pid FROM processes")) == sorted((pid,) for pid in pids)
    assert "unexpected '2x'" in perch("stacks", "-p", pids[0], "2x", status=2).stderr


def test_a_closed_pipe_is_no_failure(lab):
    reader, writer = os.pipe()
    os.close(reader)
    recording = shutil.copy(SOURCE / "tests/data/version-1.db", ".")
    result = subprocess.run([PERCH, "report", recording], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (result.returncode, result.stderr) == (0, b"")


def test_keys_sort_and_end_the_live_view(lab):
    target, (ours, theirs) = start(lab), pty.openpty()
    before = termios.tcgetattr(theirs)
    names = "getuid", "getppid", "clock_nanosleep"
    command = [PERCH, "trace", "-p", str(target.pid), *(f"-e{name}" for name in names), "-oa.db"]
    screen = []

    def first_rows():
        if select.select([ours], [], [], 0.1)[0]:
            screen.append(os.read(ours, 65536).decode())
        return re.findall("|".join(names), "".join(screen).rpartition("q ends it")[2])[:2]

    with subprocess.Popen(
        command,
        stdin=theirs,
        stdout=theirs,
        stderr=theirs,
        env={**os.environ, "TERM": "xterm"},
        start_new_session=True,
        preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
    ) as child:
        try:
            wait_for(lambda: first_rows()[:1] == ["clock_nanosleep"])
            os.write(ours, b"c")
            wait_for(lambda: first_rows()[:1] == ["getppid"])
            os.write(ours, b"n")
            wait_for(lambda: first_rows() == ["clock_nanosleep", "getppid"])
            os.write(ours, b"q")
            assert child.wait(PATIENCE) == 0
        finally:
            child.terminate()
    assert termios.tcgetattr(theirs) == before
    assert query("a.db", "SELECT complete FROM processes") == [(1,)]


def test_a_folder_that_takes_no_recording_leads_to_the_option(lab):
    result = perch("wall", "-p", start(lab).pid, "-d", 0, cwd="/proc", status=1)
    assert re.search(r"cannot write perch-wall-.*; name another place with -o", result.stderr)
