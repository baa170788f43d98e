"""An attach through ROCm's protocol, and the cost of an idle attacher."""

import time
from pathlib import Path

from measuring import BUILD, TOOL, Subject, attached, drive, judge, show


def measure() -> None:
    with Subject() as subject:
        subject.do(BUILD / "bench/librocprofiler-register.so")
        subject.do("rocp-bg-attach")
        stops: list[float] = []
        pairs: list[float] = []
        # Both swing with the time that an idle processor takes to wake, so they take turns.
        for _ in range(10):
            stops += drive("stop", subject.pid)
            pairs += drive("rocattach", subject.pid)
        stop = show("one ptrace stop", stops)
        own = show("rocattach_attach and rocattach_detach", pairs)
        judge("in stops", own / stop, 12)
        for name, tool in ("a tool", TOOL), ("a ROCm tool", "librocprofiler-sdk-tool.so"):
            with attached("attach", subject, "--tool", tool) as pid:

                def used() -> int:
                    return sum(
                        int(path.read_text().split()[0])
                        for path in Path(f"/proc/{pid}/task").glob("*/schedstat")
                    )

                time.sleep(1)
                before = used()
                time.sleep(3)
                judge(f"% of a core, idle with {name}", (used() - before) / 3e7, 0.1)
