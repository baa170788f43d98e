"""Programs that use the stand-in for ROCm, and a caller of the drop-in libraries."""

import re
import signal
import sys
from pathlib import Path

from harness import BUILD, PROGRAMS
from sanitizers import loader_for

PREFIX = BUILD / "lib/perch/rocm"
LIBRARY = PREFIX / "lib/librocprofiler-sdk-rocattach.so.1"
LEGACY = PREFIX / "lib/rocprofiler-sdk/librocprofv3-attach.so"
COMMAND = PREFIX / "bin/rocprof-attach"
TOOL = str(PROGRAMS / "librocm-tool.so")
ENABLED = {"ROCP_TOOL_ATTACH": "1"}

# Makes each call on a new thread, so that no attach and detach ever share one.
DRIVER = """
import ctypes, os, sys, threading
library = ctypes.CDLL(sys.argv[1])
def call(name, *numbers):
    print("result", getattr(library, name)(*map(int, numbers)), flush=True)
for line in sys.stdin:
    if "=" in line:
        os.putenv(*line.rstrip("\\n").split("=", 1))
    else:
        thread = threading.Thread(target=call, args=line.split())
        thread.start()
        thread.join()
"""


class Caller:
    def __init__(self, lab, tool=TOOL, library=LIBRARY, under=()):
        python = [*loader_for(LIBRARY), sys.executable]
        self.process = lab.start(
            *under, *python, "-c", DRIVER, library, env={"ROCATTACH_LOG_LEVEL": "TRACE"}
        )
        self.set("ROCPROF_ATTACH_TOOL_LIBRARY", tool)
        self.calls = 0

    def set(self, name, value):
        self.process.send(f"{name}={value}")

    def raw(self, line):
        self.calls += 1
        self.process.send(line)
        pattern = re.compile(r"result (-?\d+)\n")
        return int(
            self.process.while_alive(
                lambda: pattern.findall(self.process.output())[self.calls - 1 :], line
            )[0]
        )

    def __getattr__(self, name):
        return lambda pid: self.raw(f"rocattach_{name} {pid}")


def app(lab, *words, env=ENABLED):
    return lab.start(PROGRAMS / "rocm-app", *words, env=env).expect("ready", 1 + len(words))


def finish(target):
    target.signal(signal.SIGINT)
    return target.wait()


def maps_of(target):
    return Path(f"/proc/{target.pid}/maps").read_text()
