"""The incidents that need other compilers, PyTorch or a server."""

import contextlib
import socket
from pathlib import Path

import conda
import pytest
from asking import JOBS, ask, assert_cause, assert_no_alarm
from harness import PERCH, children_of, need, run, wait_for
from postgresql import Server


@pytest.mark.parametrize(
    "job, kind, function", [("lock", "lock", "write_index"), ("leak", "memory", "cache_page")]
)
def test_rust(lab, job, kind, function):
    run(need("rustc"), "-g", "-O", JOBS / "service.rs")
    assert_cause(ask(lab.obedient(PERCH, "allow", "./service", job), duration="4s"), kind, function)


@pytest.mark.parametrize(
    "fault, kind, function",
    [("straggler", "straggler", "refine_mesh"), ("hang", "stuck", "read_restart"), ("no", 0, 0)],
)
def test_fortran_with_mpi(lab, fault, kind, function):
    run(need("mpif90"), "-g", "-o", "solver", JOBS / "solver.f90")
    options = "--allow-run-as-root --oversubscribe --bind-to none -n 2 --mca btl self,vader"
    options += " --mca pml ob1 --mca oob_tcp_if_include lo"
    job = lab.start(need("mpirun"), *options.split(), PERCH, "allow", "./solver", fault)
    try:
        findings = ask(job.expect("done", 2), duration="4s")
    finally:
        job.child.terminate()
        job.child.wait()
    if not kind:
        return assert_no_alarm(findings, busy=True)
    assert_cause(findings, kind, function)
    assert findings[0]["ranks"] == [1]


@pytest.mark.parametrize(
    "fault, kind, function",
    [
        ("straggler", "straggler", "load_shard"),
        ("hang", "stuck", "save_checkpoint"),
        ("leak", "memory", "keep_activations"),
    ],
)
def test_pytorch(lab, fault, kind, function):
    command = PERCH, "allow", conda.pytorch() / "bin/python", JOBS / "training.py", fault
    ranks = [{"RANK": str(i), "WORLD_SIZE": "2", "GLOO_SOCKET_IFNAME": "lo"} for i in range(2)]
    jobs = [lab.start(*command, env=env) for env in ([{}] if fault == "leak" else ranks)]
    assert_cause(ask(*(job.expect("done") for job in jobs), duration="4s"), kind, function)


def test_postgresql_idle_and_with_a_row_lock(lab):
    server = Server(lab)
    try:
        server.ask("CREATE TABLE t AS SELECT 1 AS x")
        sessions = [lab.start(*server.client("psql", "-XAt")) for _ in range(3)]
        sessions[0].send("BEGIN; UPDATE t SET x = 2;")
        sessions[0].expect("UPDATE 1")
        assert_no_alarm(ask(server.process, duration="4s"))
        sessions[1].send("UPDATE t SET x = 3;")
        blocked = wait_for(lambda: server.pids("wait_event_type = 'Lock'"))
        findings = ask(server.process, duration="4s")
    finally:
        server.quit()
    assert (findings[0]["kind"], findings[0]["pids"]) == ("stuck", blocked)
    assert "XactLockTableWait" in [frame["function"] for frame in findings[0]["stack"]]


def test_redis_idle_and_in_a_long_script(lab):
    server, path = lab.redis()
    assert_no_alarm(ask(server, duration="4s"))
    with socket.socket(socket.AF_UNIX) as client:
        client.connect(str(path))
        client.send(b'EVAL "while true do end" 0\r\n')
        assert ask(server, duration="4s")[0]["kind"] == "cpu"


NGINX = """
daemon off; pid nginx.pid; error_log stderr notice; worker_processes 2;
events {{}}
http {{
    access_log {0}/log;
    client_body_temp_path b; proxy_temp_path p; fastcgi_temp_path f;
    uwsgi_temp_path u; scgi_temp_path s;
    server {{ listen unix:{0}/web; return 200; }}
}}
"""


def test_nginx_idle_and_with_a_log_that_nobody_reads(lab):
    run("mkfifo", "-m", "666", "log")
    Path("nginx.conf").write_text(NGINX.format(lab.folder))
    with open("log", "r+b", buffering=0):
        words = "-e", "stderr", "-p", lab.folder, "-c", "nginx.conf"
        server = lab.start(need("nginx"), *words).expect("start worker process ", 2)
        assert_no_alarm(ask(server, duration="4s"))
        with contextlib.suppress(TimeoutError), socket.socket(socket.AF_UNIX) as client:
            client.settimeout(2)
            client.connect("web")
            while True:
                client.send(b"GET /" + b"x" * 4000 + b" HTTP/1.1\r\nHost: h\r\n\r\n")
                client.recv(4096)
        (finding,) = ask(server, duration="4s")
    assert finding["kind"] == "stuck" and f"{lab.folder}/log" in finding["evidence"]
    assert set(finding["pids"]) < set(children_of(server.pid))
