import os
import shutil
import tempfile
from pathlib import Path

import pytest

pytest.register_assert_rewrite("harness", "on_each_python", "profiling")
pytest_plugins = ["skips"]

# `make test` has three minutes, with its build. It runs these, and what is marked `core` elsewhere.
QUICK_SUITES = (
    "attach/test_containers.py",
    "attach/test_handlers.py",
    "attach/test_safety.py",
    "cli/test_commands.py",
    "cli/test_jobs.py",
    "collect/test_cpu.py",
    "recording/test_format.py",
    "report/test_selecting.py",
    "report/test_views.py",
    "rocm/test_rocm.py",
    "target/test_heap.py",
    "target/test_trace.py",
)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.nodeid.startswith(QUICK_SUITES) or item.get_closest_marker("core"):
            item.add_marker("quick")


@pytest.fixture
def lab(monkeypatch):
    """Ends every process of the test. Its folder is the current one, and open to other users."""
    from harness import Lab

    folder = Path(tempfile.mkdtemp(prefix="perch-test-"))
    os.chmod(folder, 0o777)
    monkeypatch.chdir(folder)
    made = Lab(folder)
    yield made
    try:
        made.close()
    finally:
        shutil.rmtree(folder)


@pytest.fixture(params=["perf", "timer"])
def engine(lab, request):
    from profiling import perf_is_allowed

    if request.param == "perf" and not perf_is_allowed():
        pytest.skip("perf_event_open is forbidden here")
    return request.param
