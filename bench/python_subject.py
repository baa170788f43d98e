"""Does what each line of its input names, and answers with the nanoseconds that it took."""

# mypy: ignore-errors
import json
import sys
import time

DOCUMENT = json.dumps([{"id": n, "name": f"user {n}", "tags": ["a", "bc"]} for n in range(1000)])


class Point:
    def __init__(self, x, y):
        self.x, self.y = x, y


def compute():
    total = 0
    for n in range(1000000):
        total = (total + n) & 127


def allocate():
    """Builds and drops objects, strings and containers, as a data loader does."""
    for _ in range(10):
        points = [Point(n, str(n)) for n in range(5000)]
        index = {point.y: (point, [point.x]) for point in points}
        assert len(index) > len(json.loads(DOCUMENT))


def only_allocate():
    """The worst case: an allocation and a free for each bytecode or two."""
    for n in range(1000, 1000000):
        n + n


def at_depth(depth, work):
    return at_depth(depth - 1, work) if depth else work()


def start_memray():
    import memray

    global tracker
    output = memray.FileDestination("memray.bin", overwrite=True, compress_on_exit=False)
    tracker = memray.Tracker(destination=output, native_traces=True, trace_python_allocators=True)
    tracker.__enter__()


def stop_memray():
    tracker.__exit__(None, None, None)


print(0, flush=True)
for line in sys.stdin:
    start = time.perf_counter_ns()
    at_depth(20, globals()[line.split()[0]])
    print(time.perf_counter_ns() - start, flush=True)
