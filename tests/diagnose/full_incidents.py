"""Jobs in C, C++ and Python: a planted cause is the first finding, and health is no alarm."""

import fcntl
import os
import signal
import socket
import threading
import time

import pytest
from asking import JOBS, ask, assert_cause, assert_no_alarm
from harness import PERCH, PROGRAMS, PYTHON, is_free_of_perch, query

C, CXX = [PROGRAMS / "c-jobs"], [PROGRAMS / "native-jobs"]
SCRIPT = [PERCH, "allow", PYTHON, JOBS / "script.py"]
INCIDENTS = {
    "c-deadlock": (C, "deadlock", "deadlock", "transfer"),
    "c-lock": (C, "lock", "lock", "flush_journal"),
    "c-straggler": (C, "straggler", "straggler", "reload_table"),
    "c-hot": (C, "hot", "cpu", "checksum"),
    "c-sleeps": (C, "sleeps", "waiting", "back_off"),
    "c-leak": (C, "leak", "memory", "remember_request"),
    "c++-lock": (CXX, "lock", "lock", "Cache::rehash"),
    "c++-leak": (CXX, "leak", "memory", "Cache::remember"),
    "c++-promise": (CXX, "promise", "stuck", "await_result"),
    "python-gil": (SCRIPT, "gil", "gil", "parse_records"),
    "python-leak": (SCRIPT, "leak", "memory", "keep_history"),
    "python-lock": (SCRIPT, "lock", "lock", "upload"),
    "python-queue": (SCRIPT, "next_batch", "stuck", "next_batch"),
}
HEALTHY = {
    "c-pool": (C, "pool"),
    "c-heartbeat": (C, "heartbeat"),
    "c-balanced": (C, "balanced"),
    "c-churn": (C, "churn"),
    "python-pool": (SCRIPT, "pool"),
    "python-processes": (SCRIPT, "processes"),
    "python-server": (SCRIPT, "server"),
}


@pytest.mark.parametrize("name", INCIDENTS)
def test_an_incident(lab, name):
    program, job, kind, function = INCIDENTS[name]
    target = lab.obedient(*program, job)
    assert_cause(ask(target, duration="3s" if kind == "memory" else "1500ms"), kind, function)
    assert is_free_of_perch(target.pid)
    loaded = query("why.db", "SELECT kind FROM processes WHERE force = 'load' ORDER BY 1")
    assert loaded == [("heap",), ("why",)] * (kind == "memory"), "only if memory grows"
    sampled = "SELECT name FROM samples JOIN threads USING (process, tid)"
    assert ("perch-agent",) not in query("why.db", sampled)


@pytest.mark.parametrize("name", HEALTHY)
def test_a_healthy_job(lab, name):
    program, job = HEALTHY[name]
    assert_no_alarm(ask(lab.obedient(*program, job)))


def test_read_only_loads_nothing(lab):
    target = lab.obedient(*C, "leak")
    assert_cause(ask(target, words=["--read-only"]), "memory", None)
    assert "perch" not in open(f"/proc/{target.pid}/maps").read().replace(str(PROGRAMS), "")


def test_bad_pinning(lab):
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("there is only one processor")
    findings = ask(lab.obedient("taskset", "-c", min(os.sched_getaffinity(0)), *C, "crowd"))
    assert_cause(findings, "starved", None)
    assert "pinned to 1" in findings[0]["evidence"]


def test_a_stopped_process(lab):
    target = lab.obedient(*C, "sleeps")
    time.sleep(0.1)
    target.signal(signal.SIGSTOP)
    (finding,) = ask(target, duration="500ms")
    assert finding["kind"] == "stuck" and "stopped" in finding["evidence"]


def test_a_file_lock_that_another_program_keeps(lab):
    with open("database", "w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        findings = ask(lab.obedient(*C, "file-lock"), duration="500ms")
    assert_cause(findings, "stuck", "open_database")
    assert f"process {os.getpid()}" in findings[0]["evidence"]


@pytest.mark.parametrize("answers, kind", [(True, "waiting"), (False, "stuck")])
def test_a_slow_or_silent_service(lab, answers, kind):
    def serve(connection):
        while answers and connection.recv(1):
            time.sleep(0.02)
            connection.send(b"x", socket.MSG_NOSIGNAL)

    with socket.create_server("service", family=socket.AF_UNIX) as listener:
        target = lab.obedient(*C, "client")
        with listener.accept()[0] as connection:
            server = threading.Thread(target=serve, args=[connection])
            server.start()
            try:
                findings = ask(target)
            finally:
                target.signal(signal.SIGSTOP)
                connection.shutdown(socket.SHUT_RD)
                server.join()
    assert_cause(findings, kind, "ask_service")
