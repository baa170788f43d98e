"""What `trace --patch` adds to a call, beside an import and a uprobe, and how long it pauses."""

import contextlib
import ctypes
import os
import platform
import re
import struct
import subprocess
from pathlib import Path
from typing import Iterator

from measuring import PERCH, SUBJECT, Subject, added, attached, judge, show

UPROBES = Path("/sys/bus/event_source/devices/uprobe/type")
PERF_EVENT_OPEN = 298


def offset_of(function: str) -> int:
    listing = subprocess.check_output(["objdump", "-dF", f"--disassemble={function}", SUBJECT])
    found = re.search(rb"File Offset: (0x\w+)\):", listing)
    assert found
    return int(found[1], 16)


@contextlib.contextmanager
def uprobes(subject: Subject, function: str) -> Iterator[list[int]]:
    """A probe and a return probe that only count. Yields their descriptors."""
    libc, path = ctypes.CDLL(None, use_errno=True), ctypes.create_string_buffer(bytes(SUBJECT))
    with contextlib.ExitStack() as stack:
        counters = []
        for is_return in 0, 1:
            event = int(UPROBES.read_text()), 128, is_return
            place = ctypes.addressof(path), offset_of(function)
            attributes = struct.pack("IIQ40xQQ56x", *event, *place)
            counters.append(libc.syscall(PERF_EVENT_OPEN, attributes, subject.pid, -1, -1, 0))
            if counters[-1] < 0:
                raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
            stack.callback(os.close, counters[-1])
        yield counters


def measure_calls(subject: Subject) -> None:
    plain, plain_inner = subject.repeat("calls", 10**7), subject.repeat("inner", 10**7)
    with attached("trace", subject, "-e", "empty_call"):
        imported = added("added to a call: an import", subject.repeat("calls", 3 * 10**6), plain)
    with attached("trace", subject, "--patch", "-e", "inner_call"):
        own = added("added to a call: a patch", subject.repeat("inner", 3 * 10**6), plain_inner)
    judge("patch / import", own / imported, 1.5)
    try:
        with uprobes(subject, "inner_call") as counters:
            times = subject.repeat("inner", 10000)
            for counter in counters:
                assert struct.unpack("Q", os.read(counter, 8)) == (10000 * len(times),)
    except OSError as error:
        print(f"    no uprobe could be set, so none was measured: {error}")
        return
    peer = added("added to a call: a uprobe and its return probe", times, plain_inner)
    judge("patch / uprobe", own / peer, 0.1)


def pauses(subject: Subject, pattern: str) -> tuple[str, list[float]]:
    """How many functions are patched, and each run's longer pause, as perch reports them."""
    command = [str(PERCH), "trace", "-p", str(subject.pid), "--patch", "-e", pattern, "-d", "0"]
    outputs = [
        subprocess.check_output(command, text=True, stderr=subprocess.STDOUT) for _ in range(9)
    ]
    found = [re.findall(r"patched (\d+) .* for ([\d.]+) ms.* ([\d.]+) ms", o)[0] for o in outputs]
    return found[0][0], [max(map(float, times)) * 1e6 for _, *times in found]


def measure() -> None:
    if platform.machine() != "x86_64":
        print("    --patch works only on x86-64")
        return
    with Subject() as subject:
        measure_calls(subject)
        for pattern, idle in ("inner_call", 0), ("*@libc.so*", 0), ("inner_call", 100):
            subject.do("idle", idle)
            count, times = pauses(subject, pattern)
            show(f"pause to patch or restore {count} functions, {idle + 1} threads", times)
