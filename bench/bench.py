"""Measures perch beside its peers. usage: bench.py [SECTION]...  Run it on an idle machine.

A section is a file in sections/ with a function `measure`, which runs in an empty folder.
"""

import importlib
import os
import sys
import tempfile
from pathlib import Path
from unittest import SkipTest

HERE = Path(__file__).resolve().parent


def main(chosen: list[str]) -> None:
    sys.path.append(str(HERE.parent / "tests"))
    known = sorted(path.stem for path in HERE.glob("sections/*.py"))
    if unknown := set(chosen) - set(known):
        sys.exit(f"there is no section {', '.join(unknown)}; choose from {', '.join(known)}")
    for name in chosen or known:
        print(f"\n== {name}: median (quartiles)", flush=True)
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            try:
                importlib.import_module(f"sections.{name}").measure()
            except SkipTest as reason:
                print(f"skipped: {reason}")


if __name__ == "__main__":
    main(sys.argv[1:])
