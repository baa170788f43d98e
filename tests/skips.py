"""A pytest plug-in. With PERCH_CHECK_SKIPS set, as in CI, a skip that is not listed here fails.

pytest prints every skip anyway. Without the check, a machine that lacks a package only skips.
"""

import os
from fnmatch import fnmatchcase

import pytest

# Each place lists (test, message, why that is in order). The first two are shell patterns.
ANYWHERE = [
    ("*yama*", "changes a setting, so only in a guest", "the guest runs it"),
    ("*", "this pid namespace shows no kernel thread", "a container has none; the guest runs it"),
    ("*wide_vector*", "this CPU has no SVE", "the guest runs it"),
    ("*", "this kernel runs no 32-bit program", "then no user can meet one there either"),
    ("*", "io_uring is forbidden here", "then no program can use it there either"),
    ("*a_frozen_*", "no writable cgroup hierarchy at *", "no machine has all three layouts"),
    ("released/*", "this clone lacks commit *", "a shallow clone cannot build the release"),
    ("*", "*cannot run: prlimit --stack=*", "then no program can have that layout there either"),
]
AS_ROOT = [
    ("*", "root may read any file", "the run as an ordinary user has it"),
    ("*", "an ordinary user cannot reach the build", "the run as an ordinary user has it"),
]
AS_ORDINARY_USER = [
    ("*", "needs root", "the run as root has it"),
    ("*", "cannot make a cgroup: *", "the run as root has it"),
    ("*", "this user or kernel cannot run: unshare *", "the run as root has it"),
]
IN_THE_GUEST = [
    ("*", "root may read any file", "the run as an ordinary user has it"),
    ("*a_frozen_*", "no writable cgroup hierarchy at *", "it has only version 2"),
    ("*", "the * x86*", "the runs on x86-64 have it"),
]


def is_listed(test, message):
    if "PERCH_GUEST" in os.environ:
        listed = IN_THE_GUEST
    else:
        listed = ANYWHERE + (AS_ROOT if os.geteuid() == 0 else AS_ORDINARY_USER)
    return any(fnmatchcase(test, name) and fnmatchcase(message, text) for name, text, _ in listed)


def unlisted(reporter):
    """An expected failure would hide as well as a skip does, and none is listed."""
    found = [(report.nodeid, "expected to fail") for report in reporter.stats.get("xfailed", [])]
    for report in reporter.stats.get("skipped", []):
        found.append((report.nodeid, report.longrepr[2].removeprefix("Skipped: ")))
    return [skip for skip in found if not is_listed(*skip)]


def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    is_worker = hasattr(session.config, "workerinput")
    if is_worker or not os.environ.get("PERCH_CHECK_SKIPS"):
        return
    for test, message in unlisted(reporter):
        reporter.write_line(f"FAILED {test}: tests/skips.py does not list its skip: {message}")
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
