import sys


def pytest_terminal_summary(terminalreporter):
    counts = getattr(sys.modules.get("comparing"), "COUNTS", None)
    if not counts:
        return
    columns = {
        "runs": "equal runs",
        "results": "equal results",
        "trace": "calls",
        "heap": "allocations",
        "timer": "samples",
    }
    terminalreporter.section("the corpus")
    terminalreporter.line(" " * 12 + "".join(f"{title:>15}" for title in columns.values()))
    for program, count in counts.items():
        terminalreporter.line(f"{program:12}" + "".join(f"{count[key]:15,}" for key in columns))
