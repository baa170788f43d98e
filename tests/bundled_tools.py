"""The tools that stay in a target, each at its most intrusive setting."""

import contextlib
import signal

from harness import PERCH, query

WORDS = {
    "heap": ["heap", "--exact"],
    "trace": ["trace", "-e", "*"],
    "timer": ["cpu", "--engine", "timer", "-F", 999],
}
# heap comes first, because it refuses an allocator that is being traced.
MIXES = {"trace": ["trace"], "heap": ["heap"], "timer": ["timer"], "together": list(WORDS)}


def recorded(tool, path, pid=None):
    """How many calls, blocks or samples a recording holds, of one process or of all."""
    table, column = ("calls", "calls") if tool == "trace" else ("samples", "count")
    sql = (
        f"SELECT total({column}) FROM {table} JOIN processes p ON p.id = process "
        "WHERE ?1 IS NULL OR p.pid = ?1"
    )
    return int(query(path, sql, pid)[0][0])


@contextlib.contextmanager
def attached(lab, tools, pids):
    """Yields each tool's recording, which is whole after the block. The targets may exit in it."""
    paths = {tool: lab.next_log().with_suffix(f".{tool}.db") for tool in tools}
    targets = ["--strict", "-p", ",".join(map(str, pids))]
    recorders = [
        lab.start(PERCH, *WORDS[tool], *targets, "-o", path).expect("perch: recording")
        for tool, path in paths.items()
    ]
    yield paths
    for recorder in recorders:
        recorder.signal(signal.SIGINT)
        recorder.wait()
