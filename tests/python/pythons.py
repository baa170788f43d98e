"""Interpreters, and reading Python's frames out of profiles."""

import re
from pathlib import Path

import conda
from harness import folded, run

SCRIPTS = Path(__file__).resolve().parent / "scripts"
JOB, CHAINS = SCRIPTS / "job.py", SCRIPTS / "chains.py"
VERSIONS = "3.8 3.9 3.10 3.11 3.12 3.13 3.13t 3.14 3.14t 3.15".split()


def from_conda(version):
    number = version.rstrip("t")
    build = "=*_cp" + version.replace(".", "") if int(number[2:]) >= 13 else ""
    return conda.environment(f"python{version}", f"python={number}.*{build}") / "bin/python"


def version_of(python):
    """The minor version, and 1 if it is free-threaded."""
    code = "import sys; print(sys.version_info[1], int('t' in sys.abiflags))"
    return run(python, "-c", code).stdout.split()


def place(function, comment, script=JOB):
    """A frame as a folded stack has it, at the line that ends with this comment."""
    lines = script.read_text().splitlines()
    (number,) = (n for n, line in enumerate(lines, 1) if line.endswith(f"  # {comment}"))
    return f"{function} ({script.name}:{number})"


def python_frames(stack):
    """(function, file, line), outermost first. Up to 3.10, names lack their class; here all do."""
    found = (re.fullmatch(r"(.*) \((.*\.py|<.*>):(\d+)\)", frame) for frame in stack)
    return [(m[1].rpartition(".")[2], m[2], int(m[3])) for m in found if m]


def functions(stack):
    return [function for function, _, _ in python_frames(stack)]


def weight_in(stacks, frame):
    return sum(weight for stack, weight in stacks if frame in stack)


def is_possible(frames):
    """In chains.py, the line of each call has the name of the function that it reaches."""
    lines = CHAINS.read_text().splitlines()
    calls = ((lines[caller[2] - 1], callee[0]) for caller, callee in zip(frames, frames[1:]))
    return frames[0][0] == "<module>" and all(
        callee in line and "def " not in line for line, callee in calls
    )


def judge_chains(path):
    """The share of samples with Python frames, the impossible stacks, and how many there are."""
    stacks = [(python_frames(stack), weight) for stack, weight in folded(path)]
    seen = sum(weight for frames, weight in stacks if frames) / sum(w for _, w in stacks)
    chains = {tuple(f for f in frames if f[1] == CHAINS.name) for frames, _ in stacks} - {()}
    return seen, [frames for frames in chains if not is_possible(frames)], len(chains)
