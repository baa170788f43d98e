"""What `perch trace` adds to a call."""

from measuring import Subject, added, attached, judge, show


def measure() -> None:
    with Subject() as subject:
        for threads in 2, 1:
            clocks = show(
                f"two clock reads, {threads} threads",
                subject.repeat("clocks", 10**6, threads),
                "ns",
            )
            plain = subject.repeat("calls", 10**7, threads)
            with attached("trace", subject, "-e", "empty_call"):
                own = added(
                    f"added to a call, {threads} threads: perch",
                    subject.repeat("calls", 3 * 10**6, threads),
                    plain,
                )
            judge("in pairs of clock reads", own / clocks, 2)
    judge("ns", own, 50)
    with Subject("uftrace", "record", "--force", "-F", "empty_call") as subject:
        peer = added("added to a call: uftrace", subject.repeat("calls", 300000), plain)
    judge("perch / uftrace", own / peer, 0.5)
    with Subject("ltrace", "-c", "-e", "empty_call") as subject:
        added("added to a call: ltrace", subject.repeat("calls", 500), plain)
