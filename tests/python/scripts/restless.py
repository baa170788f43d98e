"""Does, without rest, all that changes an interpreter under a profiler, and checks the results."""

import asyncio
import os
import sys
import threading
import time
import tracemalloc
import zlib


def nest(depth):
    yield depth
    if depth:
        yield from nest(depth - 1)


def make_code(n):
    scope = {}
    exec(f"def f(depth): return f(depth - 1) + 1 if depth else {n}", scope)
    assert scope["f"](500) == n + 500 and sum(nest(40)) == 820


def start_threads(n):
    results, data = [], str(n).encode() * 999
    threads = [
        threading.Thread(target=lambda: results.append(zlib.decompress(zlib.compress(data))))
        for _ in range(4)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert results == [data] * 4


def run_tasks(n):
    async def double(k):
        await asyncio.sleep(0)
        return 2 * k

    async def gather():
        return await asyncio.gather(*map(double, [n] * 20))

    assert asyncio.run(gather()) == [2 * n] * 20


def trace(n):
    tracemalloc.start()
    sys.setprofile(lambda *_: None)
    kept = [str(k) * 3 for k in range(n, n + 300)]
    sys.setprofile(None)
    assert tracemalloc.get_object_traceback(kept[0])
    tracemalloc.stop()


def fork(n):
    child = os.fork()
    if not child:
        os._exit(len({str(k) for k in range(n % 99 * 30)}) // 30)
    assert os.waitpid(child, 0)[1] == n % 99 << 8


reported = 0
for n in range(1 << 60):
    for work in (make_code, start_threads, run_tasks, trace, fork):
        work(n)
    if time.monotonic() > reported + 0.1:
        reported = time.monotonic()
        print("round", flush=True)
