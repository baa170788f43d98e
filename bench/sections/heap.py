"""What `perch heap` adds to a malloc and a free."""

from measuring import REPEATS, Subject, added, attach, attached, judge, recorded

EVENTS = 300000


def measure() -> None:
    with Subject() as subject:
        attach(subject.pid)
        plain = subject.repeat("mallocs", 10**7)
        with attached("heap", subject, "-o", "sampled.db"):
            sampling = subject.repeat("mallocs", 10**7)
        with attached("heap", subject, "--exact", "-o", "exact.db"):
            keeping = subject.repeat("mallocs", EVENTS)
    blocks = "SELECT sum(count) FROM samples"
    assert abs(recorded("sampled.db", blocks) / (REPEATS * 10**7) - 1) < 0.05
    assert recorded("exact.db", blocks) == REPEATS * EVENTS
    sampled = added("added to a malloc and free: perch samples", sampling, plain)
    exact = added("added to a malloc and free: perch keeps each (--exact)", keeping, plain)
    with Subject("heaptrack", "-o", "heaptrack") as subject:
        keeping = subject.repeat("mallocs", EVENTS)
    peer = added("added to a malloc and free: heaptrack keeps each", keeping, plain)
    judge("like for like, perch --exact / heaptrack", exact / peer, 1 / 2)
    judge("unlike, perch sampling / heaptrack", sampled / peer, 1 / 20)
