"""Recording a profile of the workload program."""

import functools
import os
from pathlib import Path

from harness import PROGRAMS, folded, footprint, perch, system_library


@functools.cache
def perf_is_allowed():
    result = perch("cpu", "--engine", "perf", "-o", "probe.db", "--", "true", status=None)
    return "forbidden" not in result.stderr


def stolen_seconds():
    """What a hypervisor has taken. perf counts that time, and a process's account does not."""
    return int(Path("/proc/stat").read_text().split()[8]) / os.sysconf("SC_CLK_TCK")


def assert_within_5_percent(recorded, used, stolen_before):
    stolen = stolen_seconds() - stolen_before
    print(f"recorded {recorded:.3f} s of {used:.3f}; {stolen:.3f} were stolen")
    assert 0.95 * used <= recorded <= 1.05 * used + stolen


def lesser_perf(kind):
    return ["env", f"LESSER_PERF={kind}", f"LD_PRELOAD={PROGRAMS / 'liblesser-perf.so'}"]


def workload(lab, preload="", program=PROGRAMS / "workload"):
    return lab.obedient(program, env={"LD_PRELOAD": preload and str(system_library(preload))})


def profile(lab, command, target, orders, *words, **options):
    before = footprint(target.pid)
    with lab.recording(command, target, "-o", "p.db", "-o", "p.folded", *words, **options) as job:
        for order in orders:
            target.do(*order)
    assert footprint(target.pid) == before
    print(job.output())
    return folded("p.folded"), job.output()
