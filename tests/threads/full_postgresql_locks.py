"""A backend of PostgreSQL that waits on a row lock stands apart from the idle ones."""

import os
import signal
from pathlib import Path

import pytest
from harness import as_nobody, perch, run, wait_for
from looking import snapshot

USER = as_nobody if os.geteuid() == 0 else []  # the server refuses to run as root


def test_a_backend_that_waits_on_a_row_lock(lab):
    programs = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    if not programs:
        pytest.skip("PostgreSQL is not installed")
    folder = programs[-1].parent
    run(*USER, folder / "initdb", "--no-sync", "-A", "trust", "-U", "test", "data")
    server = lab.start(
        *USER, folder / "postgres", "-D", "data", "-k", lab.folder, "--listen_addresses="
    ).expect("ready to accept connections")
    psql = [folder / "psql", "-XAt", "-h", lab.folder, "-U", "test", "postgres"]

    def session(sql):
        client = lab.start(*psql)
        client.send(f"{sql} SELECT pg_backend_pid(), 'is ready';")
        return client, int(client.expect("is ready").output().splitlines()[-1].split("|")[0])

    try:
        run(*psql, "-c", "CREATE TABLE t AS SELECT 1 AS x")
        idle = [session("")[1] for _ in range(4)] + [session("BEGIN; UPDATE t SET x = 2;")[1]]
        client, blocked = session("")
        client.send("UPDATE t SET x = 3;")
        asking = "SELECT pid FROM pg_stat_activity WHERE wait_event_type = 'Lock'"
        wait_for(lambda: run(*psql, "-c", asking).stdout.split() == [str(blocked)])

        groups = snapshot("-p", server.pid, "--tree")["groups"]
        assert groups[0]["pids"] == [blocked]
        assert "XactLockTableWait" in [frame["function"] for frame in groups[0]["stack"]]
        assert groups[-1]["pids"] == sorted(idle) and groups[-1]["idle"]
        assert not any(group["truncated"] for group in groups)

        perch("wall", "-p", server.pid, "--tree", "-d", "500ms", "-o", "w.folded")
        assert "XactLockTableWait" in Path("w.folded").read_text()
    finally:
        server.signal(signal.SIGQUIT)
        server.child.wait()
