"""A backend of PostgreSQL that waits on a row lock stands apart from the idle ones."""

from pathlib import Path

from harness import perch, wait_for
from looking import snapshot
from postgresql import Server


def test_a_backend_that_waits_on_a_row_lock(lab):
    server = Server(lab)

    def session(sql):
        client = lab.start(*server.client("psql", "-XAt"))
        client.send(f"{sql} SELECT pg_backend_pid(), 'is ready';")
        return client, int(client.expect("is ready").output().splitlines()[-1].split("|")[0])

    try:
        server.ask("CREATE TABLE t AS SELECT 1 AS x")
        idle = [session("")[1] for _ in range(4)] + [session("BEGIN; UPDATE t SET x = 2;")[1]]
        client, blocked = session("")
        client.send("UPDATE t SET x = 3;")
        wait_for(lambda: server.pids("wait_event_type = 'Lock'") == [blocked])

        groups = snapshot("-p", server.process.pid, "--tree")["groups"]
        assert groups[0]["pids"] == [blocked]
        assert "XactLockTableWait" in [frame["function"] for frame in groups[0]["stack"]]
        assert groups[-1]["pids"] == sorted(idle) and groups[-1]["idle"]
        assert not any(group["truncated"] for group in groups)

        perch("wall", "-p", server.process.pid, "--tree", "-d", "500ms", "-o", "w.folded")
        assert "XactLockTableWait" in Path("w.folded").read_text()
    finally:
        server.quit()
