"""Recordings with exactly known contents. Times are from the start; stacks begin at the root."""

from harness import PROGRAMS, run

START = 1_700_000_000  # as in recording/compose.c
MS, S = 10**6, 10**9


def frame(name, path="/srv/app", file="", line=0):
    return name, path, file, line


def python(name, file, line):
    return name, "", file, line


class Composer:
    def __init__(self):
        self.lines, self.sample_count = [], 0

    def add(self, *words, stack=()):
        frames = [frame(item) if isinstance(item, str) else item for item in reversed(stack)]
        self.lines.append("\t".join(map(str, [*words, *(word for f in frames for word in f)])))
        return self

    def process(self, kind, pid=10, rank=-1, interval=10 * MS, timeline=False, duration=10 * S):
        return self.add("process", kind, pid, rank, interval, int(timeline), duration)

    def sample(self, time, stack, tid=1, weight=10 * MS, live=False, state="", wait=""):
        self.sample_count += 1
        return self.add("sample", tid, time, weight, int(live), state, wait, stack=stack)

    def free_latest(self, size):
        return self.add("free", self.sample_count - 1, size)

    def save(self, path):
        run(PROGRAMS / "compose", path, input="\n".join(self.lines) + "\n")
        return path
