"""perch cpu and perch heap."""

import functools
import os
import re
import shutil
import signal
import sys
from pathlib import Path

import pytest
from harness import (
    PERCH,
    PROGRAMS,
    PYTHON,
    csv_rows,
    folded,
    footprint,
    need,
    perch,
    query,
    run,
    run_without,
    share,
    system_library,
)

ALLOCATORS = [
    pytest.param("", marks=pytest.mark.core),
    "libjemalloc.so.2",
    "libtcmalloc_minimal.so.4",
]


@functools.cache
def perf_is_allowed():
    result = perch("cpu", "--engine", "perf", "-o", "probe.db", "--", "true", status=None)
    return "forbidden" not in result.stderr


@pytest.fixture(params=["perf", "timer"])
def engine(lab, request):
    if request.param == "perf" and not perf_is_allowed():
        pytest.skip("perf_event_open is forbidden here")
    return request.param


def workload(lab, preload="", program=PROGRAMS / "workload"):
    return lab.obedient(program, env={"LD_PRELOAD": preload and str(system_library(preload))})


def profile(lab, command, target, orders, *words, **options):
    before = footprint(target.pid)
    with lab.recording(command, target, "-o", "p.db", "-o", "p.folded", *words, **options) as job:
        for order in orders:
            target.do(*order)
    assert footprint(target.pid) == before
    print(job.output())
    return folded("p.folded"), job.output()


@pytest.mark.core
def test_a_split_of_75_to_25(lab, engine):
    # With 1,500 samples, five points are more than four standard deviations.
    stacks, text = profile(
        lab,
        "cpu",
        workload(lab),
        [("split", 3000), ("late-thread", 3000)],
        "--engine",
        engine,
        "-F",
        249,
    )
    assert f"{engine} engine" in text
    assert abs(share(stacks, lambda stack: "heavy" in stack) - 0.75) < 0.05
    assert abs(share(stacks, lambda stack: "light" in stack) - 0.25) < 0.05
    assert 0.4 < share(stacks, lambda stack: "main" in stack) < 0.6
    assert share(stacks, lambda stack: stack[-2:] == ["spin", "inlined_spin"]) > 0.8
    assert query(
        "p.db", "SELECT 1 FROM frames WHERE inlined AND line AND file LIKE '%workload.cpp'"
    )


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


def test_perf_serves_a_static_program(lab):
    if not perf_is_allowed():
        pytest.skip("perf_event_open is forbidden here")
    target = lab.scenario("heap", program=PROGRAMS / "scenario-static")
    perch("cpu", "-p", target.pid, "-d", "500ms", "-o", "p.folded")
    assert share(folded("p.folded"), lambda stack: "use_heap" in stack) > 0.8
    target.finish()


def test_the_timer_takes_over_where_perf_is_forbidden(lab):
    target = lab.scenario("heap")
    result = run_without("perf_event_open", PERCH, "cpu", "-p", target.pid, "-d", "300ms")
    assert "timer engine" in result.stdout and "use_heap" in result.stdout


@pytest.mark.parametrize("name", ["nap", "epoll", "waitpid", "registers", "fork", "reset-signals"])
def test_the_timer_disturbs_nothing(lab, name):
    target = lab.scenario(name)
    perch("cpu", "-p", target.pid, "--engine", "timer", "-F", 1000, "-d", "300ms")
    target.finish()


def test_the_timer_names_a_thread_that_it_cannot_sample(lab):
    _, text = profile(lab, "cpu", workload(lab), [("masked", 500)], "--engine", "timer")
    assert re.search(r"not sampled.* deaf \(\d+\) blocks the signal", text)


def test_redis_stacks_reach_main(lab, engine):
    server, socket = lab.redis()
    lab.start("redis-benchmark", "-s", socket, "-t", "set,get,lpush", "-n", 10**7, "-P", 16)
    perch("cpu", "-p", server.pid, "--engine", engine, "-F", 250, "-d", "1500ms", "-o", "p.folded")
    assert share(folded("p.folded"), lambda stack: "__libc_start_main" in stack) >= 0.95


@pytest.mark.parametrize("preload", ALLOCATORS)
def test_a_planted_leak(lab, preload):
    target = workload(lab, preload)
    # 400 samples are expected, so 20% is four standard deviations.
    stacks, text = profile(lab, "heap", target, [("free-earlier", 0), ("leak", 210000)])
    stack, size = max(stacks, key=lambda entry: entry[1])
    assert stack[-1] == "planted_leak" and "main" in stack and abs(size / 210e6 - 1) < 0.2
    assert "still live" in text and "leaked" not in text
    stacks, _ = profile(
        lab, "heap", target, [("leak", 3000), ("every", 0), ("every", 1)], "--exact", "-o", "p.csv"
    )
    assert {stack[-1]: size for stack, size in stacks}["planted_leak"] == 3000 * 1000
    assert sum(size for stack, size in stacks if "every_function" in stack) == 7 * 4096
    rows = {row["function"]: row for row in csv_rows("p.csv")}
    assert (rows["churn"]["self_bytes"], rows["churn"]["self_live_bytes"]) == ("15000000", "0")
    assert query("p.db", "SELECT max(live_bytes) >= 3e6 FROM heap_sizes") == [(1,)]


def test_a_thread_that_allocates_during_the_attach_is_sampled(lab):
    target = lab.scenario("heap")
    for _ in range(10):
        perch("heap", "-p", target.pid, "-d", "100ms", "-o", "p.db")
        assert query("p.db", "SELECT sum(weight) > 0 FROM samples") == [(1,)]


@pytest.mark.parametrize("words, status", [(["--interval", "1KiB"], 0), (["--exact"], 1)])
def test_dropped_events_never_look_like_a_leak(lab, words, status):
    target = workload(lab)
    with lab.recording("heap", target, "-o", "p.db", *words, status=status) as recorder:
        recorder.signal(signal.SIGSTOP)
        target.do("churn", 600000)
        recorder.signal(signal.SIGCONT)
    assert "dropped" in recorder.output()
    assert query("p.db", "SELECT sum(live_weight) < 5000, sum(weight) > 0 FROM samples") == [(1, 1)]


@pytest.mark.parametrize("command, function", [("cpu", "inlined_spin"), ("heap", "planted_leak")])
def test_pprof_reads_the_profile(lab, command, function):
    profile(lab, command, workload(lab), [("split", 300), ("leak", 20000)], "-o", "p.pb.gz")
    top = run(
        need("go"), "tool", "pprof", "-top", "p.pb.gz", env={**os.environ, "HOME": str(lab.folder)}
    ).stdout
    assert function in top.partition("cum%\n")[2].splitlines()[0]


@pytest.mark.parametrize("program", ["python", "node", "redis"])
def test_real_programs_are_left_clean(lab, program):
    if program == "redis":
        target, socket = lab.redis()
        lab.start("redis-benchmark", "-s", socket, "-t", "lpush", "-n", 10**7, "-c", 1, "-k", 1)
        target.while_alive(
            lambda: "mylist" in run("redis-cli", "-s", socket, "keys", "*").stdout, ""
        )
    else:
        command = {
            "python": [PYTHON, "-uc", "print('done')\nwhile 1: assert not any(bytes(9999))"],
            "node": ["node", "-e", "console.log('done'); for (;;) Buffer.alloc(99999)"],
        }
        need(command[program][0])
        target = lab.obedient(PERCH, "allow", *command[program])
    before = footprint(target.pid)
    for words in (
        ["heap", "--interval", {"redis": "4KiB", "python": "128KiB", "node": "8MiB"}[program]],
        ["cpu"],
        ["cpu", "--engine", "timer"],
    ):
        perch(*words, "-p", target.pid, "-d", "400ms", "-o", "p.db")
        assert query("p.db", "SELECT count(*) > 0 FROM samples") == [(1,)]
    after = footprint(target.pid)
    assert {**after, "descriptors": 0} == {**before, "descriptors": 0}
    assert set(after["descriptors"]) <= set(before["descriptors"])
