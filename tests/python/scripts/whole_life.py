"""Starts, forks and shuts down, with threads at work throughout."""

import os
import threading
import time
import zlib

DATA = os.urandom(1 << 20)


def compress():
    while True:
        zlib.compress(DATA)


class Last:
    def __del__(self, write=os.write):
        write(1, b"finalised %d\n" % len([str(n) for n in range(100000)]))


for _ in range(2):
    threading.Thread(target=compress, daemon=True).start()
for _ in range(5):
    child = os.fork()
    if not child:
        os._exit(len([str(n) for n in range(10000)]) != 10000)
    assert os.waitpid(child, 0)[1] == 0
while time.process_time() < 0.5:
    brief = threading.Thread(target=zlib.compress, args=[DATA[:9999]])
    brief.start()
    brief.join()
os.last = Last()
