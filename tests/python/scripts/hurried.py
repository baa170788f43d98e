"""Runs a script whose main thread is sampled far more often than the kernel's tick allows.

Once a number arrives, a timer on the real clock sends the signal that perch's handler takes, until
the thread has run for that many periods.
"""

import ctypes
import os
import signal
import struct
import sys
import threading
import time

PERIOD_NS, CLOCK_MONOTONIC, SIGEV_THREAD_ID = 100_000, 1, 4


def start_timer():
    count = int(sys.stdin.readline())
    library, timer = ctypes.CDLL("librt.so.1"), ctypes.c_void_p()
    event = struct.pack("Qiii44x", 0, signal.SIGURG, SIGEV_THREAD_ID, os.getpid())
    assert library.timer_create(CLOCK_MONOTONIC, event, ctypes.byref(timer)) == 0
    assert library.timer_settime(timer, 0, struct.pack("4q", *[0, PERIOD_NS] * 2), None) == 0
    clock = time.pthread_getcpuclockid(threading.main_thread().ident)
    end = time.clock_gettime_ns(clock) + count * PERIOD_NS
    while time.clock_gettime_ns(clock) < end:
        time.sleep(0.1)
    library.timer_delete(timer)
    print("signalled", flush=True)


threading.Thread(target=start_timer, daemon=True).start()
with open(sys.argv[1]) as file:
    exec(compile(file.read(), sys.argv[1], "exec"))
