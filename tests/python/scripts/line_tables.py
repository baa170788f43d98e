"""Writes the line tables of some modules to one file, and their lines to another."""

import dis
import importlib.util
import struct
import sys

FAR_APART = "x = [a,\n" + "\n" * 700 + "b" + " + c" * 300 + "]\nwhile x:\n" + "\n" * 300 + " f()"


def all_code(code):
    yield code
    for constant in code.co_consts:
        if isinstance(constant, type(code)):
            yield from all_code(constant)


def lines_of(code):
    """An instruction without a line has None."""
    if hasattr(code, "co_lines"):
        return [line for start, end, line in code.co_lines() for _ in range(start, end, 2)]
    starts, lines = dict(dis.findlinestarts(code)), [None]
    for offset in range(0, len(code.co_code), 2):
        lines.append(starts.get(offset, lines[-1]))
    return lines[1:]


sources = [FAR_APART]
for name in ("argparse", "asyncio.base_events", "typing"):
    with open(importlib.util.find_spec(name).origin, encoding="utf-8") as file:
        sources.append(file.read())
with open(sys.argv[1], "wb") as tables, open(sys.argv[2], "w") as expected:
    for source in sources:
        for code in all_code(compile(source, "module.py", "exec")):
            table = code.co_linetable if hasattr(code, "co_lines") else code.co_lnotab
            lines = lines_of(code)
            tables.write(struct.pack("iII", code.co_firstlineno, len(table), 2 * len(lines)))
            tables.write(table)
            print(*lines, file=expected)
