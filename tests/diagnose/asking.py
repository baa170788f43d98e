"""Asking `perch why` about a job, and judging its answer."""

import json
import os
import time
from pathlib import Path

from harness import perch

JOBS = Path(__file__).parent / "jobs"
EXPLAINED_BY_OTHER_PROGRAMS = "other programs take the rest", "the machine has too few"


def ask(*processes, duration="1500ms", words=()):
    """A busy test machine really does starve a job. That is no part of what was planted."""
    time.sleep(0.2)
    pids = ",".join(str(getattr(process, "pid", process)) for process in processes)
    duration = os.environ.get("PERCH_WHY_WINDOW", duration)
    result = perch("why", "-p", pids, "-d", duration, "--json", "-o", "why.db", *words)
    print(result.stderr, perch("report", "why.db").stdout)
    findings = json.loads(result.stdout)["findings"]
    assert json.loads(perch("report", "--json", "why.db").stdout)["findings"] == findings
    return [f for f in findings if not any(s in f["evidence"] for s in EXPLAINED_BY_OTHER_PROGRAMS)]


def assert_cause(findings, kind, function):
    assert findings and findings[0]["kind"] == kind
    assert function in findings[0]["function"] if function else findings[0]["function"] is None


def assert_no_alarm(findings, busy=False):
    """Where a busy job's running time goes is a finding, but no alarm."""
    assert [f["summary"] for f in findings if not (busy and f["kind"] == "cpu")] == []
