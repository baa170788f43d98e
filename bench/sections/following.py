"""What --follow adds to a fork, and what a storm of short processes costs perch."""

import re
import statistics
from pathlib import Path

from measuring import BUILD, PERCH, judge, run_for_memory, show

FORKER = BUILD / "tests/forker"
SOURCES = [("cpu",), ("wall",), ("trace", "-e", "getppid"), ("heap",)]


def storm(count: int, *source: str) -> tuple[float, float, float]:
    """Nanoseconds for each fork and wait, those for the whole run, and the peak in MiB."""
    Path("orders").write_text(f"nothing {count}\n")
    words = [PERCH, *source, "-q", "-f", "-o", "r.db", "--"] if source else []
    wall, peak = run_for_memory("sh", "-c", '"$@" <orders >said', "sh", *words, FORKER)
    seconds = float(re.findall(r"took ([\d.]+)", Path("said").read_text())[-1])
    return seconds * 1e9 / count, wall, peak


def measure() -> None:
    for source in SOURCES:
        pairs = [(storm(1000)[0], storm(1000, *source)[0]) for _ in range(5)]
        plain = statistics.median(without for without, _ in pairs)
        added = show(f"added to a fork and its exit: {source[0]}", [t - plain for _, t in pairs])
        judge("ms", added / 1e6, 0.2)
        (_, few_ns, few_mib), (_, many_ns, many_mib) = storm(1000, *source), storm(10000, *source)
        print(
            f"    1,000 children: {few_ns / 1e9:.2f} s, {few_mib:.1f} MiB; "
            f"10,000: {many_ns / 1e9:.2f} s, {many_mib:.1f} MiB"
        )
        judge("growth of time", many_ns / few_ns, 10)
        judge("growth of memory", many_mib / few_mib, 10)
