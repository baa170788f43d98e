"""--patch on real programs, on what each compiler makes, and many times over."""

import itertools
import os
import re
import shutil
from pathlib import Path

import pytest
from harness import (
    PERCH,
    as_nobody,
    calls_in,
    need,
    run,
    system_library,
)
from patching import (
    COUNTED,
    EVERYTHING,
    SOURCES,
    assert_heap_is_exact,
    code_of,
    count_of,
    listing,
    only_x86,
    start_cycles,
    traced,
)

pytestmark = only_x86

FLAGS = [
    "-O0",
    "-O1 -fno-pie -no-pie",
    "-O2 -fcf-protection",
    "-O3 -fno-plt",
    "-O2 -flto",
]
CYCLES = int(os.environ.get("PERCH_CYCLES", 1000))  # for each of the ten builds


@pytest.mark.parametrize("compiler, flags", itertools.product(["gcc", "clang"], FLAGS))
def test_cycles_harm_no_build(lab, compiler, flags):
    sources = [SOURCES / name for name in ("patched.c", "functions.cpp", "awkward.S")]
    run(need(compiler), *flags.split(), *sources, "-o", "patched", "-lstdc++", "-pthread", "-ldl")
    target = lab.obedient(lab.folder / "patched")
    calls, _ = traced(lab, target, [("work", 500)], *EVERYTHING)
    assert [count_of(calls, f"counted_{name}") for name in COUNTED] == [500] * len(COUNTED)
    before = code_of(target.pid)
    target.do("busy", 3)
    written, restored = map(int, start_cycles(lab, target, CYCLES).wait().split())
    assert written == restored > 20 * CYCLES
    target.do("await", 10)
    assert code_of(target.pid) == before


def test_redis_under_its_benchmark(lab):
    server, path = lab.redis()
    client = [need("redis-cli"), "-s", path]

    def commands_so_far():
        info = run(*client, "info", "stats").stdout
        return int(re.search(r"total_commands_processed:(\d+)", info)[1])

    before = code_of(server.pid)
    with lab.recording("trace", server, "--patch", "-e", "processCommand", "-o", "t.db"):
        first = commands_so_far()
        run(need("redis-benchmark"), "-s", path, "-n", 20000, "-t", "set,get", "-q")
        served = commands_so_far() - first + 1
    assert calls_in("t.db") == {"processCommand": served} and served > 40000
    assert code_of(server.pid) == before


def test_postgresql_under_pgbench(lab):
    programs = sorted(Path("/usr/lib/postgresql").glob("*/bin/pgbench"))
    if not programs:
        pytest.skip("PostgreSQL is not installed")
    folder, user = programs[-1].parent, as_nobody if os.geteuid() == 0 else []
    run(*user, folder / "initdb", "--no-sync", "-A", "trust", "-U", "test", "data")
    words = "-D", "data", "-k", lab.folder, "--listen_addresses=", "--autovacuum=off"
    shutil.copy(PERCH, "perch")
    server = lab.start(*user, "./perch", "allow", folder / "postgres", *words)
    server.expect("ready to accept connections")
    # Each client names its backend, and waits at a pipe until perch is there.
    Path("script").write_text(
        "\\if :waited = 0\nSELECT pg_backend_pid() AS pid \\gset\n"
        "\\shell sh gate :pid\n\\set waited 1\n\\endif\nSELECT 1;\nSELECT count(*) FROM pg_am;\n"
    )
    Path("gate").write_text('echo "backend $1"; read line < pipe\n')
    os.mkfifo("pipe")
    words = "-h", lab.folder, "-U", "test", "-n", "-t", 2000, "-f", "script", "-D", "waited=0"
    client = lab.start(folder / "pgbench", *words, "postgres").expect("backend")
    backend = re.search(r"backend (\d+)", client.output())[1]
    job = lab.start(PERCH, "trace", "-p", backend, "--patch", "-e", "ExecutorRun", "-o", "t.db")
    job.expect("perch: recording")
    Path("pipe").write_text("\n")
    client.wait()
    job.wait()
    assert calls_in("t.db") == {"ExecutorRun": 4000}


def test_fsync_in_a_rust_program(lab):
    run(need("rustc"), "-O", SOURCES / "syncing.rs", "-o", "syncing")
    target = lab.obedient(PERCH, "allow", lab.folder / "syncing")
    words = "--patch", "-e", "fsync", "-e", "syncing::save"
    assert traced(lab, target, [("save", 50)], *words)[0] == {"fsync": 50, "syncing::save": 50}


def test_jemalloc_linked_into_a_program(lab):
    jemalloc = system_library("libjemalloc_pic.a")
    source = SOURCES / "allocating.cpp"
    run(need("g++"), "-O2", "-fno-builtin", source, jemalloc, "-o", "linked", "-pthread", "-ldl")
    assert_heap_is_exact(lab, lab.obedient(lab.folder / "linked"))


def test_runtimes_that_read_return_addresses_are_left_alone(lab):
    script = "console.log('done'); setInterval(() => {}, 1000)"
    target = lab.obedient(PERCH, "allow", need("node"), "-e", script)
    found = listing(target, "-e", "v8::Isolate::*")
    assert {why[:11] for why in found.values()} <= {"its runtime", ""} and any(found.values())
