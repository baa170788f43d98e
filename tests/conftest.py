import os
import shutil
import tempfile
from pathlib import Path

import pytest

pytest.register_assert_rewrite("harness", "on_each_python", "profiling")


@pytest.fixture
def lab(monkeypatch):
    """Ends every process of the test. Its folder is the current one, and open to other users."""
    from harness import Lab

    folder = Path(tempfile.mkdtemp(prefix="perch-test-"))
    os.chmod(folder, 0o777)
    monkeypatch.chdir(folder)
    made = Lab(folder)
    yield made
    made.close()
    shutil.rmtree(folder)


@pytest.fixture(params=["perf", "timer"])
def engine(lab, request):
    from profiling import perf_is_allowed

    if request.param == "perf" and not perf_is_allowed():
        pytest.skip("perf_event_open is forbidden here")
    return request.param
