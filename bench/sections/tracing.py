"""What `perch trace` adds to a call."""

from measuring import REPEATS, Subject, added, attached, judge, recorded, show

EVENTS = 300000


def counted_calls(subject: Subject, threads: int) -> float:
    count = 3 * 10**6
    reads = subject.repeat("clocks", 10**6, threads)
    clocks = show(f"two reads of the counter, {threads} threads", reads, "ns")
    plain = subject.repeat("calls", 10**7, threads)
    with attached("trace", subject, "-e", "empty_call", "-o", "calls.db"):
        traced = subject.repeat("calls", count, threads)
    assert recorded("calls.db", "SELECT sum(timed) FROM calls") == REPEATS * count * threads
    own = added(f"added to a call, {threads} threads: perch counts", traced, plain)
    judge("in pairs of reads", own / clocks, 1.3)
    return own


def measure() -> None:
    with Subject() as subject:
        counted_calls(subject, 2)
        counted = counted_calls(subject, 1)
        plain = subject.repeat("calls", 10**7)
        with attached("trace", subject, "-e", "empty_call", "--timeline", "-o", "events.db"):
            traced = subject.repeat("calls", EVENTS)
    assert recorded("events.db", "SELECT count(*) FROM events") == REPEATS * EVENTS
    kept = added("added to a call: perch keeps each (--timeline)", traced, plain)
    with Subject("uftrace", "record", "--force", "-F", "empty_call") as subject:
        peer = added("added to a call: uftrace keeps each", subject.repeat("calls", EVENTS), plain)
    judge("like for like, perch --timeline / uftrace", kept / peer, 0.5)
    judge("unlike, perch counting / uftrace", counted / peer, 0.5)
    with Subject("ltrace", "-c", "-e", "empty_call") as subject:
        added("added to a call: ltrace counts", subject.repeat("calls", 500), plain)
