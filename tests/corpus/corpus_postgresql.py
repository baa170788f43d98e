"""PostgreSQL under pgbench, with the tools in the server, its helpers and its backends."""

import signal
from pathlib import Path

import postgresql
import pytest
from bundled_tools import MIXES, attached
from comparing import count, count_match
from harness import run

CLIENTS, TRANSACTIONS = 2, 1000
TOTALS = """
    SELECT count(*), sum(delta), md5(string_agg(aid || ' ' || delta, ',' ORDER BY aid, delta)),
           (SELECT sum(aid::numeric * abalance) FROM pgbench_accounts),
           (SELECT sum(tid * tbalance) FROM pgbench_tellers) FROM pgbench_history
"""


class Server(postgresql.Server):
    def benchmark(self, tools):
        """A lock holds pgbench's backends back until the tools are in them."""
        run(*self.client("pgbench", "-i", "-q"))
        gate = self.lab.start(*self.client("psql", "-X"))
        gate.send("BEGIN; LOCK pgbench_history;")
        gate.expect("LOCK TABLE")
        load = self.lab.start(
            *self.client("pgbench", "-n", "-c", CLIENTS, "-t", TRANSACTIONS, "--random-seed=1")
        )
        waiting = "application_name = 'pgbench' AND wait_event_type = 'Lock'"
        load.while_alive(lambda: len(self.pids(waiting)) == CLIENTS, "the clients")
        backends = self.pids(waiting)
        pids = [self.process.pid, *self.pids("backend_type <> 'client backend'"), *backends]
        with attached(self.lab, tools, pids) as recordings:
            gate.child.stdin.close()
            assert f"processed: {CLIENTS * TRANSACTIONS}/" in load.wait()
        for pid in backends:
            count("PostgreSQL", recordings, pid)
        return self.ask(TOTALS)

    def stop(self):
        self.process.signal(signal.SIGINT)
        return self.process.wait()


def test_pgbench(lab):
    if not postgresql.USER and Path("/proc/sys/kernel/yama/ptrace_scope").exists():
        if Path("/proc/sys/kernel/yama/ptrace_scope").read_text() != "0\n":
            pytest.skip("Yama keeps an ordinary user out of the server's children")
    server = Server(lab)
    try:
        expected = server.benchmark([])
        assert expected[0].startswith(f"{CLIENTS * TRANSACTIONS}|")
        for mix, tools in MIXES.items():
            assert server.benchmark(tools) == expected, f"with {mix} attached"
            count_match("PostgreSQL", CLIENTS * TRANSACTIONS)
    finally:
        log = server.stop()
    assert "terminated by signal" not in log and "ERROR" not in log
