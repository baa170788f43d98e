"""Reading a target's memory."""

from measuring import Subject, drive, judge, show


def measure() -> None:
    with Subject() as subject:
        address = int(subject.do("fill", 64 << 20))
        bare = show("reading 64 MiB: process_vm_readv", drive("bare", subject.pid, address))
        own = show("reading 64 MiB: perch", drive("read", subject.pid, address))
        judge("perch / bare", own / bare, 1 / 0.9)
