"""Runs programs/host.c under each tool."""

from pathlib import Path

import pytest
from harness import PROGRAMS, need, query, run, status_of, wait_for

TOOLS = {
    "trace": ["trace", "-e", "*"],
    "heap": ["heap", "--exact"],
    "timer": ["cpu", "--engine", "timer", "-F", 999],
}
every_tool = pytest.mark.parametrize("tool", TOOLS)
hooking_tools = pytest.mark.parametrize("tool", ["trace", "heap"])
IN_FLIGHT = "SELECT name FROM in_flight JOIN functions f ON f.id = function"
MIB = 1 << 20
# In C89, a function needs no declaration.
LENIENT = ["-w", "-std=gnu89", "-include", "dlfcn.h"]


def host(lab, name="host", under=(), **options):
    return lab.obedient(*under, need(PROGRAMS / name), **options)


def recording(lab, tool, target, *more, **options):
    command, *words = TOOLS[tool]
    return lab.recording(command, target, *words, *more, "-o", f"{tool}.db", **options)


def await_ticks(path):
    """A later save shows that the agent's ticks in between have come."""
    wait_for(lambda: query(path, "SELECT duration_ns FROM processes")[0][0] > 1e9)


def size_of(target, field):
    return int(status_of(target.pid)[field].split()[0]) * 1024


def build_library(name, source, *needs, compiler="gcc", flags=()):
    Path("a.c").write_text(source)
    linking = ["-L.", f"-Wl,-rpath,{Path.cwd()},-z,lazy,--no-as-needed", *(f"-l{n}" for n in needs)]
    compiling = [*LENIENT, *flags, "-shared", "-fPIC", "a.c"]
    run(need(compiler), *compiling, *linking, "-o", f"lib{name}.so")
