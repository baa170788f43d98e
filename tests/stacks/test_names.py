"""Whole stacks, with the right names."""

import os
import re
import shutil
import sys
from pathlib import Path

import pytest
from harness import PERCH, PROGRAMS, folded, need, perch, query, run, share, system_library
from profiling import profile, workload


@pytest.mark.parametrize(
    "order, wanted",
    [
        (("descend", 30), lambda stack: stack.count("descend") == 31 and "main" in stack),
        (("descend", 100), lambda stack: stack[0] == "[truncated]"),
        (("handler", 0), lambda stack: "in_handler" in stack and "main" in stack),
        (("clock", 300), lambda stack: "clock_gettime" in " ".join(stack) and "main" in stack),
        (("jit", 300), lambda stack: stack[-1] == '=jitted "<b>:?[31m</script>'),
    ],
)
def test_awkward_stacks(lab, engine, order, wanted):
    target = workload(lab)
    stacks, _ = profile(lab, "cpu", target, [order], "--engine", engine, "-F", 250)
    Path(f"/tmp/perf-{target.pid}.map").unlink(missing_ok=True)
    assert share(stacks, wanted) > 0.8, stacks


def test_nodes_own_map_names_its_functions(lab):
    script = "const fib = n => n < 2 ? n : fib(n - 1) + fib(n - 2); fib(30); console.log('done');"
    # Where V8 puts its code, and a second mapping of its own file, differs from run to run.
    for _ in range(3):
        target = lab.obedient(
            PERCH, "allow", need("node"), "--perf-basic-prof", "-e", script + "for (;;) fib(30)"
        )
        perch("cpu", "-p", target.pid, "-d", "500ms", "-o", "p.folded")
        target.end()
        os.unlink(f"/tmp/perf-{target.pid}.map")
        assert share(folded("p.folded"), lambda stack: "fib" in stack[-1]) > 0.7


def test_a_stripped_and_deleted_program(lab, engine):
    run(need("strip"), "-o", "bare", PROGRAMS / "workload")
    target = workload(lab, program="./bare")
    os.unlink("bare")
    stacks, _ = profile(lab, "cpu", target, [("split", 400)], "--engine", engine, "-F", 250)
    spin = int(re.search(r"(\w+) T spin", run("nm", PROGRAMS / "workload").stdout)[1], 16)
    assert share(stacks, lambda s: s[-1] == f"bare+{spin:#x}" and "__libc_start_main" in s) > 0.9


def test_a_separate_debug_file(lab):
    run(need("objcopy"), "--only-keep-debug", PROGRAMS / "workload", "bare.debug")
    run("objcopy", "--strip-all", "--add-gnu-debuglink=bare.debug", PROGRAMS / "workload", "bare")
    stacks, _ = profile(lab, "cpu", workload(lab, program="./bare"), [("split", 400)])
    assert share(stacks, lambda stack: stack[-1] == "inlined_spin") > 0.8


def test_a_debuginfod_server_is_asked_only_if_configured(lab):
    system_library("libdebuginfod.so.1")
    notes = run(need("readelf"), "-n", PROGRAMS / "workload").stdout
    build = re.search(r"Build ID: (\w+)", notes)[1]
    os.makedirs(f"served/buildid/{build}")
    run("objcopy", "--only-keep-debug", PROGRAMS / "workload", f"served/buildid/{build}/debuginfo")
    run("strip", "-o", "bare", PROGRAMS / "workload")
    server = lab.start(sys.executable, "-um", "http.server", "-b", "127.0.0.1", "-d", "served", 0)
    port = re.search(r"port (\d+)", server.expect("Serving").output())[1]
    for urls in "", f"http://127.0.0.1:{port}":
        under = [
            "env",
            "-i",
            f"DEBUGINFOD_URLS={urls}",
            f"DEBUGINFOD_CACHE_PATH={lab.folder}/cache",
        ]
        stacks, _ = profile(
            lab, "cpu", workload(lab, program="./bare"), [("split", 400)], under=under
        )
        assert (share(stacks, lambda stack: stack[-1] == "inlined_spin") > 0.8) == bool(urls)
        assert ("GET" in server.output()) == bool(urls)


def test_a_library_that_is_unloaded_and_replaced_meanwhile(lab, engine):
    for number in 1, 2:
        shutil.copy(PROGRAMS / "libplugin.so", f"plugin{number}.so")
    target = lab.obedient(PROGRAMS / "workload", env={"LD_LIBRARY_PATH": str(PROGRAMS)})
    stacks, _ = profile(
        lab, "cpu", target, [("plugin", 1), ("plugin", 2)], "--engine", engine, "-F", 250
    )
    assert share(stacks, lambda stack: "plugin_spin" in stack and "main" in stack) > 0.8
    weights = query(
        "p.db",
        "SELECT sum(count) FROM samples JOIN frames f ON f.id = frame "
        "JOIN functions g ON g.id = function WHERE library LIKE 'plugin_.so' GROUP BY library",
    )
    assert len(weights) == 2 and max(weights)[0] < 2 * min(weights)[0]


def test_redis_stacks_reach_main(lab, engine):
    server, socket = lab.redis()
    lab.start("redis-benchmark", "-s", socket, "-t", "set,get,lpush", "-n", 10**7, "-P", 16)
    perch("cpu", "-p", server.pid, "--engine", engine, "-F", 250, "-d", "1500ms", "-o", "p.folded")
    assert share(folded("p.folded"), lambda stack: "__libc_start_main" in stack) >= 0.95
