"""The suite's own guards: neither a skip nor a sanitizer's report can pass unseen."""

import os
import sys
from pathlib import Path

import pytest
from harness import SOURCE, run

UNLISTED = {
    "in a test": "def test_it(): pytest.skip('no mood')",
    "by a mark": "@pytest.mark.skip('no mood')\ndef test_it(): pass",
    "of a file": "pytest.skip('no mood', allow_module_level=True)",
    "by an expected failure": "@pytest.mark.xfail\ndef test_it(): assert False",
}


def run_suite(text, status, check="1"):
    Path("test_inner.py").write_text(f"import pytest\n{text}\n")
    Path("test_other.py").write_text("def test_other(): pass\n")
    env = {"PYTHONPATH": str(SOURCE / "tests"), "PERCH_CHECK_SKIPS": check}
    return run(sys.executable, "-Bm", "pytest", "-p", "skips", env=env, status=status).stdout


@pytest.mark.parametrize("way", UNLISTED)
def test_an_unlisted_skip_fails(lab, way):
    assert "FAILED test_inner.py" in run_suite(UNLISTED[way], status=1)


def test_a_skip_passes_if_it_is_listed_or_nobody_checks(lab):
    listed = "root may read any file" if os.geteuid() == 0 else "needs root"
    assert "1 skipped" in run_suite(f"def test_it(): pytest.skip({listed!r})", status=0)
    assert "1 skipped" in run_suite(UNLISTED["in a test"], status=0, check="")


def test_a_sanitizers_report_fails_whatever_the_status():
    with pytest.raises(AssertionError):
        run("sh", "-c", "echo 'a.c:1:2: runtime error: overflow' >&2", status=None)
