"""Three call chains that take turns every microsecond.

Each function is called from one line, which has its name, so a stack can be checked against this
text. The chains mix calls from Python and from C, generators, and frames of different sizes.
"""

import functools


def a4(n):
    return n + 1


def a3(n):
    return a4(n)


def a2(n):
    return call_a3(n)


def a1(n):
    return a2(n)


def b4(n):
    p = q = r = s = t = u = v = w = x = y = z = n
    return p + q + r + s + t + u + v + w + x + y + z


def b3(n):
    yield b4(n)
    yield n


def b2(n):
    p = q = r = s = t = u = v = w = x = y = z = n
    return sum(b3(p + q + r + s + t + u + v + w + x + y + z))


def b1(n):
    return call_b2(n)


def c4(n):
    return -n


async def c3(n):
    return max(n, 1, key=c4)


async def c2(n):
    await c3(n)


def c1(n):
    try:
        c2(n).send(None)
    except StopIteration:
        pass


call_a3, call_b2 = functools.partial(a3), functools.partial(b2)


def main():
    print("ready", flush=True)
    while True:
        a1(1)
        b1(2)
        c1(3)


main()
