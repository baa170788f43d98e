"""What the terminal and the exports show of states, Python frames, long names and callers."""

import contextlib
import fcntl
import gzip
import json
import os
import re
import sqlite3
import struct
import subprocess
import termios
from pathlib import Path

from composing import MS, S, Composer, frame, python
from harness import PERCH, csv_rows, folded, perch, query

TORCH = "/opt/env/lib/python3.12/site-packages/torch"
TRAINING = [
    python("<module>", "/home/ann/train.py", 60),
    python("slow_step", "/home/ann/train.py", 42),
    python("forward", f"{TORCH}/nn/linear.py", 125),
    frame("sgemm", f"{TORCH}/lib/libtorch_cpu.so"),
]


def on_terminal(columns, rows, *words):
    ours, theirs = os.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))
    with subprocess.Popen([PERCH, *words], stdout=theirs) as child:
        os.close(theirs)
        text = b""
        with contextlib.suppress(OSError):
            while chunk := os.read(ours, 65536):
                text += chunk
    os.close(ours)
    assert child.returncode == 0
    return text.decode().splitlines()


def test_python_frames_and_states_reach_every_output(lab):
    made = Composer().process("wall").sample(10 * MS, TRAINING, state="running")
    made.sample(20 * MS, TRAINING, state="waiting", wait="/data/x").save("a.db")
    outputs = [word for end in "folded csv json html pb.gz".split() for word in ("-o", f"a.{end}")]
    perch("report", "a.db", *outputs)
    stack = ["<module> (train.py:60)", "slow_step (train.py:42)", "forward (linear.py:125)"]
    stack.append("sgemm")
    assert folded("a.folded") == [(stack, 1), (stack + ["[waiting: read /data/x]"], 1)]
    [row] = [row for row in csv_rows("a.csv") if row["function"] == "slow_step"]
    assert (row["file"], row["line"]) == ("/home/ann/train.py", "42")
    assert (row["total_ns"], row["total_waiting_ns"]) == (str(20 * MS), str(10 * MS))
    events = json.loads(Path("a.json").read_text())["traceEvents"]
    assert {event["name"] for event in events if event["ph"] == "B"} >= set(stack)
    assert '"slow_step","","train.py","python",1' in Path("a.html").read_text()
    assert re.search(b"/home/ann/train.py.*/data/x", gzip.open("a.pb.gz").read(), re.S)


def test_a_kind_that_perch_does_not_know_is_shown_from_its_metrics(lab):
    Composer().process("cpu").sample(0, ["main"], weight=2048).save("a.db")
    with contextlib.closing(sqlite3.connect("a.db")) as db:
        db.executescript(
            "UPDATE processes SET kind = 'io'; UPDATE kinds SET name = 'io', view = 'new';"
            "UPDATE metrics SET kind = 'io'; UPDATE metrics SET unit = 'bytes', "
            "title = 'Written', heading = 'written' WHERE main"
        )
    text = perch("report", "a.db", "-o", "a.csv", "-o", "b.db").stdout
    assert "2.00 KiB of Written" in text and csv_rows("a.csv")[0]["self_written"] == "2048"
    assert query("b.db", "SELECT * FROM metrics") == query("a.db", "SELECT * FROM metrics")


def test_the_users_line_comes_first(lab):
    Composer().process("cpu").sample(0, TRAINING).save("python.db")
    text = perch("report", "python.db").stdout
    assert re.search(r"100.0% .*slow_step  train.py:42\n(.|\n)*sgemm", text)
    copy = frame("memcpy", "/usr/lib/libc.so.6", "../sysdeps/memcpy.S", 9)
    inlined = frame("std::copy", file="/usr/include/c++/12/algorithm", line=5)
    stack = [frame("load", file="/src/io.c", line=88), inlined, copy]
    Composer().process("cpu").sample(0, stack).save("native.db")
    assert re.search(r"own code.*\n *100.0% .*load  io.c:88\n", perch("report", "native.db").stdout)


def test_a_terminal_gets_one_screen_of_names_that_differ(lab):
    made = Composer()
    name = "void c10::function_ref<void (long)>::call<at::Loop<at::kernel{}<{}> > >(long)"
    for pid in range(10, 50):
        made.process("cpu", pid)
        for i in range(30):
            made.sample(0, ["main", frame(name.format(i, "int, " * 60), file="/é/ü.c", line=7)])
    made.save("a.db")
    for columns, rows in (80, 24), (60, 15), (200, 50):
        lines = on_terminal(columns, rows, "report", "a.db")
        assert len(lines) < rows and max(map(len, lines)) <= columns and "-v shows" in lines[-1]
        shown = [line for line in lines if "kernel" in line]
        assert len(set(shown)) == len(shown) > 3 and all(line.endswith("ü.c:7") for line in shown)
    assert name.format(3, "int, " * 60) in "\n".join(on_terminal(80, 24, "report", "-v", "a.db"))
    assert max(map(len, perch("report", "a.db").stdout.splitlines())) < 120


def test_call_sites_and_slow_calls(lab):
    save = [frame("main", file="/src/app.c", line=5), frame("save", file="/src/io.c", line=88)]
    made = Composer().process("trace").add("calls", "fsync", 10, 900 * MS, 900 * MS)
    made.add("site", "fsync", 7, 800 * MS, stack=save[1:])
    made.add("slow", "fsync", 1 * S, 500 * MS, 1, stack=save)
    made.add("slow", "fsync", 3 * S, 200 * MS, 1, stack=save)
    made.add("slow", "fsync", 9 * S, S, 0, stack=TRAINING).save("a.db")
    text = perch("report", "a.db", "-o", "b.db", "-o", "a.json").stdout
    assert re.search(r" 7 +800 ms .*fsync from save  io.c:88\n +3 +100 ms .*other places", text)
    assert re.search(r"calls \(2\).*\n +500 ms .*\n +save  io.c:88\n.*\n +200 ms .*as at", text)
    assert re.search(r"in flight:\n.*fsync.*\n +sgemm\n.*\n +slow_step  train.py:42", text)
    assert perch("report", "b.db").stdout == text
    events = json.loads(Path("a.json").read_text())["traceEvents"]
    assert [(e["dur"], e["args"]["stack"][0]) for e in events if e["ph"] == "X"] == [
        (500000, "save (io.c:88)"),
        (200000, "save (io.c:88)"),
    ]
    part = perch("report", "a.db", "--from", "2s", "--to", "4s").stdout
    assert "Slow calls (1)" in part and "500 ms" not in part


def test_calls_in_flight_show_a_shared_stack_once(lab):
    made = Composer()
    for pid in 10, 11:
        made.process("trace", pid).add("slow", "fsync", 9 * S, S, 0, stack=["main", "save"])
    text = perch("report", made.save("a.db")).stdout
    assert re.search(r"in flight:\n.*fsync.*\n +save\n +main\n.*fsync.*; the same stack\n\n", text)
