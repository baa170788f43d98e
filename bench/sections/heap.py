"""What `perch heap` adds to a malloc and a free."""

from measuring import REPEATS, Subject, added, attach, attached, judge, recorded, show

EVENTS = 300000
BLOCKS = "SELECT sum(count) FROM samples"


def added_by_sampling(subject: Subject) -> float:
    """It is less than the machine's speed drifts, so each round has its own baseline."""
    before = subject.do("mallocs", 10**7)
    with attached("heap", subject, "-o", "sampled.db"):
        during = subject.do("mallocs", 10**7)
    assert abs(recorded("sampled.db", BLOCKS) / 10**7 - 1) < 0.15
    return during - (before + subject.do("mallocs", 10**7)) / 2


def measure() -> None:
    with Subject() as subject:
        attach(subject.pid)
        rounds = [added_by_sampling(subject) for _ in range(21)]
        plain = subject.repeat("mallocs", 10**7)
        with attached("heap", subject, "--exact", "-o", "exact.db"):
            keeping = subject.repeat("mallocs", EVENTS)
    assert recorded("exact.db", BLOCKS) == REPEATS * EVENTS
    sampled = show("added to a malloc and free: perch samples", rounds, "ns")
    exact = added("added to a malloc and free: perch keeps each (--exact)", keeping, plain)
    with Subject("heaptrack", "-o", "heaptrack") as subject:
        keeping = subject.repeat("mallocs", EVENTS)
    peer = added("added to a malloc and free: heaptrack keeps each", keeping, plain)
    judge("like for like, perch --exact / heaptrack", exact / peer, 1 / 2)
    judge("unlike, perch sampling / heaptrack", sampled / peer, 1 / 20)
