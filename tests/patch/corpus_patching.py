"""Python's own regression tests, with every function of the interpreter patched that can be."""

import re

import pytest
from harness import PERCH, PYTHON, calls_in, run
from patching import only_x86

GROUPS = [
    "dict list tuple float bytes unicode re struct generators exceptions gc descr class sort",
    "json itertools functools collections contextlib coroutines weakref marshal ast syntax",
    "thread threading_local fork1 os faulthandler sys sys_settrace traceback mmap select",
]


@only_x86
@pytest.mark.parametrize("names", GROUPS)
def test_the_results_are_the_same(lab, names):
    if run(PYTHON, "-c", "import test.test_dict", status=None).returncode:
        pytest.skip("Python's tests are not installed")
    command = PYTHON, "-m", "test", "-v", *[f"test_{name}" for name in names.split()]

    def results(*launcher):
        job = lab.start(*launcher, *command)
        status = job.child.wait(1800)
        return re.findall(r"^(test\w+ \(.*?\)) \.\.\. (\w+)", job.output(), re.M), status

    plain = results()
    assert results(PERCH, "trace", "--patch", "-e", "*@python3*", "-o", "t.db", "--") == plain
    print(len(plain[0]), "tests;", len(calls_in("t.db")), "functions were called")
    assert len(plain[0]) > 500 and len(calls_in("t.db")) > 300
