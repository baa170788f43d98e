"""Running a program without a tool and under each, and keeping count."""

import collections
import io
from pathlib import Path

from bundled_tools import MIXES, WORDS, attached, recorded
from harness import PERCH

PROGRAMS = Path(__file__).parent / "programs"
COUNTS = collections.defaultdict(collections.Counter)


def count(program, recordings, pid=None):
    for tool, path in recordings.items():
        amount = recorded(tool, path, pid)
        assert amount > 0, f"{tool} recorded nothing of {program}"
        COUNTS[program][tool] += amount


def count_match(program, results):
    COUNTS[program].update(runs=1, results=results)


class Gated:
    """A program that waits for its input, then works, and writes its results to the file "result".

    Whatever it loads for the work is therefore loaded while the tools are attached.
    """

    def __init__(self, name, command, feed=b"go\n", ready="ready", env=None):
        self.name, self.command, self.feed, self.ready, self.env = name, command, feed, ready, env

    def start(self, lab, *under):
        Path("result").unlink(missing_ok=True)
        env = {"HOME": str(lab.folder), "TMPDIR": str(lab.folder), **(self.env or {})}
        return lab.start(*under, *self.command, env=env).expect(self.ready)

    def work(self, process):
        with io.BufferedWriter(process.child.stdin) as pipe:
            pipe.write(self.feed)
        process.wait()
        return Path("result").read_bytes()

    def alone(self, lab):
        return self.work(self.start(lab))

    def with_attached(self, lab, mix):
        process = self.start(lab, PERCH, "allow")
        with attached(lab, MIXES[mix], [process.pid]) as recordings:
            result = self.work(process)
        count(self.name, recordings)
        return result

    def started_by(self, lab, tool):
        """The tool is there before the program's first instruction."""
        path = lab.next_log().with_suffix(".db")
        result = self.work(self.start(lab, PERCH, *WORDS[tool], "-o", path, "--"))
        count(self.name, {tool: path})
        return result
