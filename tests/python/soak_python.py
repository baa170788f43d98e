"""make soak: cpu and heap on Python, many times over, and on CPython's regression suite.

CPYTHON_TESTS names other modules of that suite, and PYTHONS versions from conda-forge to soak.
"""

import os
from pathlib import Path

import pytest
from harness import PERCH, PYTHON, SOURCE, folded, is_free_of_perch, perch, run
from pythons import SCRIPTS, from_conda, python_frames

# Each cycle records for a while, and so takes far longer than a bare attach.
CYCLES = max(int(os.environ.get("SOAK_CYCLES", 10000)) // 20, 1)

# Below an interval of 64 KiB, heap has other hooks on Python's allocators.
WORDS = {
    "cpu": ["cpu", "-F", 999],
    "heap": ["heap", "--interval", "64k"],
    "dense heap": ["heap", "--interval", "32k"],
}

# Frames, allocators, other profilers, threads and signals. None of these reaches the network.
DEFAULT = """
    asyncgen call code coroutines cprofile exceptions faulthandler fork1 frame gc generators
    json sys sys_setprofile sys_settrace threading tracemalloc weakref yield_from
    _xxsubinterpreters
"""
MODULES = os.environ.get("CPYTHON_TESTS", "").split() or [f"test_{n}" for n in DEFAULT.split()]


@pytest.mark.parametrize("version", ["system", *os.environ.get("PYTHONS", "").split()])
def test_cycles(lab, version):
    python = PYTHON if version == "system" else from_conda(version)
    target = lab.start(PERCH, "allow", python, SCRIPTS / "restless.py").expect("round")
    with_frames = dict.fromkeys(WORDS, 0)
    for _ in range(CYCLES):
        for command, words in WORDS.items():
            perch(*words, "-p", target.pid, "-d", "50ms", "-o", "p.db", "-o", "p.folded")
            with_frames[command] += any(python_frames(stack) for stack, _ in folded("p.folded"))
    target.expect("round", target.output().count("round") + 5)
    assert is_free_of_perch(target.pid) and all(with_frames.values())
    print(f"\nPython ({version}): {CYCLES} cycles of each; with Python frames: {with_frames}")


def outcomes(module, *recorder):
    script = SOURCE / "tests/corpus/programs/regression.py"
    run(*recorder, PYTHON, script, module, input="\n")
    return Path("result").read_text().splitlines()


@pytest.mark.parametrize("module", MODULES)
def test_the_regression_suite(lab, module):
    folder = Path(run(PYTHON, "-c", "import test; print(test.__path__[0])").stdout.strip())
    if not any(folder.glob(f"{module}*")):
        pytest.skip(f"this Python's regression suite has no {module}, or is not installed")
    expected = outcomes(module)
    assert any(line.endswith(" passed") for line in expected)
    for words in WORDS.values():
        assert outcomes(module, PERCH, *words, "-o", "p.db", "--") == expected, words
    print(f"\n{module}: {len(expected)} cases ended the same")
