"""What `perch cpu` costs its target."""

from measuring import Subject, attach, attached, judge, recorded, show


def measure() -> None:
    with Subject() as subject:
        attach(subject.pid)
        for engine in "perf", "timer":
            costs = []
            for _ in range(9):
                before = subject.do("lost", 3 * 10**8)
                with attached("cpu", subject, "--engine", engine, "-o", "cpu.db"):
                    subject.do("lost", 10**8)
                    costs.append(subject.do("lost", 6 * 10**8) - before)
                assert recorded("cpu.db", "SELECT sum(count) FROM samples") > 50
            judge("%", show(f"time lost to cpu at 99 Hz: {engine} engine", costs, "%"), 1)
