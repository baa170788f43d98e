"""A PostgreSQL server of the test's own."""

import os
import signal
from pathlib import Path

import pytest
from harness import as_nobody, run

USER = as_nobody if os.geteuid() == 0 else []  # the server refuses to run as root


class Server:
    """It listens only on a socket in the test's folder."""

    def __init__(self, lab):
        folders = sorted(Path("/usr/lib/postgresql").glob("*/bin/pgbench"))
        if not folders:
            pytest.skip("PostgreSQL is not installed")
        self.lab, self.bin = lab, folders[-1].parent
        run(*USER, self.bin / "initdb", "--no-sync", "-A", "trust", "-U", "test", "data")
        settings = ["listen_addresses=", "fsync=off", "autovacuum=off"]
        command = [self.bin / "postgres", "-D", "data", "-k", lab.folder]
        self.process = lab.start(*USER, *command, *(f"--{setting}" for setting in settings))
        self.process.expect("ready to accept connections")

    def client(self, name, *words):
        return [self.bin / name, "-h", self.lab.folder, "-U", "test", *words, "postgres"]

    def ask(self, sql):
        return run(*self.client("psql", "-XAt", "-c", sql)).stdout.split()

    def pids(self, condition):
        return [int(pid) for pid in self.ask(f"SELECT pid FROM pg_stat_activity WHERE {condition}")]

    def quit(self):
        """Each backend has a process group of its own, so the server must end them."""
        self.process.signal(signal.SIGQUIT)
        self.process.child.wait()
