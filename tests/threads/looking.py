"""Starting the waiter, and reading what `perch stacks --json` says."""

import json
import re
from pathlib import Path

import pytest
from harness import PERCH, PROGRAMS, need, perch, run, threads_of

BUILDS = ["without-frame-pointers", "with-frame-pointers", "unoptimized"]
each_build = pytest.mark.parametrize("build", BUILDS)


def is_at_rest(pid):
    """Twice, so that a thread on its way from one wait to the next is not taken for settled."""

    def look():
        return [(t["State"][0], t["voluntary_ctxt_switches"]) for t in threads_of(pid)]

    first = look()
    return all(state != "R" for state, _ in first) and first == look()


def settle(process):
    process.while_alive(lambda: is_at_rest(process.pid), "every thread to wait")
    return process


def waiter(lab, *words, build=BUILDS[0], rests=True, under=()):
    process = lab.obedient(*under, PROGRAMS / f"waiter-{build}", *words)
    return settle(process) if rests else process


def announced(process, name):
    process.expect(f"{name} is ")
    return int(re.search(rf"^{re.escape(name)} is (\d+)", process.output(), re.M)[1])


def line_of(mark):
    lines = (Path(__file__).parent / "waiter.c").read_text().splitlines()
    return next(i for i, line in enumerate(lines, 1) if f"/* @{mark} */" in line)


def pids(*processes):
    return ",".join(str(process.pid) for process in processes)


def snapshot(*words, **options):
    return json.loads(perch("stacks", "--json", *words, **options).stdout)


def threads_in(answer):
    """Each thread, with its group's stack, by id and by name."""
    found = {}
    for group in answer["groups"]:
        for thread in group["threads"]:
            thread = {**thread, "stack": group["stack"], "truncated": group["truncated"]}
            found[thread["tid"]] = found[thread["name"]] = thread
    return found


def own_functions(thread):
    names = [frame["function"].partition(".")[0] for frame in thread["stack"] if frame["own"]]
    return [name for name in names if name != "_start"]


def ptrace_requests(*words):
    run(need("strace"), "-f", "-qq", "-e", "trace=ptrace", "-o", "requests", PERCH, *words)
    return [line for line in Path("requests").read_text().splitlines() if "ptrace(" in line]
