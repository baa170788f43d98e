"""Each case of CPython's regression suite ends the same under each tool as without.

CPYTHON_TESTS names other modules of that suite to run, such as "test_signal test_gc".
"""

import os
from pathlib import Path

import pytest
from bundled_tools import MIXES
from comparing import PROGRAMS, Gated, count_match
from harness import PYTHON, run

# Extension modules, threads, signals, forks and the loader. None of these reaches the network.
DEFAULT = """
    array binascii cmath codecs ctypes csv dict exceptions fcntl float generators locale math
    memoryview mmap os posix pyexpat re resource struct thread threading_local
    threadsignals time unicodedata wait4 xml_etree_c zlib
"""
MODULES = os.environ.get("CPYTHON_TESTS", "").split() or [f"test_{n}" for n in DEFAULT.split()]


def outcomes(result):
    return dict(line.rsplit(" ", 1) for line in result.decode().splitlines())


@pytest.mark.parametrize("module", MODULES)
def test_cpython(lab, module):
    folder = Path(run(PYTHON, "-c", "import test; print(test.__path__[0])").stdout.strip())
    if not (folder / "test_grammar.py").exists():
        pytest.skip("CPython's regression suite is not installed")
    program = Gated("CPython", [PYTHON, PROGRAMS / "regression.py", module])
    expected = outcomes(program.alone(lab))
    assert "passed" in expected.values()
    for mix in MIXES:
        assert outcomes(program.with_attached(lab, mix)) == expected, f"with {mix} attached"
        count_match(program.name, len(expected))
