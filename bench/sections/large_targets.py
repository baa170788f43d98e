"""Attaching to a process with many threads or libraries."""

import shutil
import subprocess

from measuring import BUILD, TOOL, Subject, attach, show


def measure() -> None:
    for index in range(500):
        shutil.copy(BUILD / "bench/librocprofiler-register.so", f"lib{index}.so")
    for threads, libraries in (1, 0), (100, 0), (1000, 0), (1, 50), (1, 500):
        with Subject() as subject:
            subject.do("idle", threads)
            for index in range(libraries):
                subject.do(f"./lib{index}.so")
            name = f"{threads} threads, {libraries} more libraries"
            pauses = subprocess.check_output([BUILD / "tests/cycles", str(subject.pid), TOOL, "41"])
            show(f"{name}: pause", [*map(float, pauses.split())])
            show(f"{name}: whole process", [attach(subject.pid) for _ in range(21)])
