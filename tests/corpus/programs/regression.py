"""Runs one module of CPython's regression suite, and writes down how each case ended."""

import sys

print("ready", flush=True)
sys.stdin.readline()

from pathlib import Path  # noqa: E402
from xml.etree import ElementTree  # noqa: E402

from test.libregrtest import main  # noqa: E402

folder = Path.cwd()
report = folder / "cases.xml"
report.unlink(missing_ok=True)
sys.argv[1:1] = ["--junit-xml", str(report)]
try:
    main()
except SystemExit:
    pass
with open(folder / "result", "w") as result:
    for case in ElementTree.parse(report).iter("testcase"):
        endings = [part.tag for part in case if part.tag in ("skipped", "failure", "error")]
        print(repr(case.get("name")), endings[0] if endings else "passed", file=result)
