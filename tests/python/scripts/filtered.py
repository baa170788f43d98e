"""Runs a script under a seccomp filter that kills. usage: filtered.py process|thread SCRIPT

The process's filter forbids process_vm_readv. A thread's own forbids rt_sigprocmask.
"""

import ctypes
import platform
import runpy
import struct
import sys
import threading
import time

READ_MEMORY, MASK_SIGNALS = {"x86_64": (310, 14), "aarch64": (270, 135)}[platform.machine()]


def forbid(call):
    load, equals, answer, kill, allow = 0x20, 0x15, 0x06, 0x80000000, 0x7FFF0000
    steps = [(load, 0, 0, 0), (equals, 0, 1, call), (answer, 0, 0, kill), (answer, 0, 0, allow)]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    prctl, no_new_privileges, set_seccomp = ctypes.CDLL(None).prctl, 38, 22
    assert prctl(no_new_privileges, *map(ctypes.c_long, (1, 0, 0, 0))) == 0
    assert prctl(set_seccomp, 2, struct.pack("HP", len(steps), ctypes.addressof(code))) == 0


def allocate_in_sandbox(ready):
    forbid(MASK_SIGNALS)
    ready.set()
    while True:
        bytearray(1 << 20)
        time.sleep(0.001)


if sys.argv[1] == "process":
    forbid(READ_MEMORY)
else:
    ready = threading.Event()
    threading.Thread(target=allocate_in_sandbox, args=[ready], daemon=True).start()
    ready.wait()
runpy.run_path(sys.argv[2])
