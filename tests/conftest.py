import os
import shutil
import signal
import tempfile
from pathlib import Path

import pytest

pytest.register_assert_rewrite("harness", "on_each_python", "profiling")
pytest_plugins = ["skips"]

# Under nohup, or in a script's background, every program that a test starts would ignore these too.
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGHUP, signal.SIG_DFL)

# `make test` has three minutes, with its build. It runs what is marked `core`, and these suites
# without their slow tests.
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
SLOW_TESTS = (
    "test_a_split_of_75_to_25",
    "test_a_thousand_cycles_leave_the_target_flat",
    "test_a_thread_that_allocates_during_the_attach_is_sampled",
    "test_an_hour_stays_under_20_mb",
    "test_the_attacher_is_killed_at_each_step",
)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        is_quick = item.nodeid.startswith(QUICK_SUITES) and not item.name.startswith(SLOW_TESTS)
        if is_quick or item.get_closest_marker("core"):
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
