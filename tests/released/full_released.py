"""This build beside a build of the last release, in the same processes."""

import fcntl
import json
import os
import signal
import subprocess
from pathlib import Path

import pytest
from harness import (
    BUILD,
    PERCH,
    PROGRAMS,
    SOURCE,
    calls_in,
    csv_rows,
    folded,
    footprint,
    is_free_of_perch,
    need,
    perch,
    run,
)
from profiling import workload

COMMIT = "5897aff321c03dd4f91f545cff0d9d4c17553208"
OLD_SOURCE = BUILD / f"released-{COMMIT[:7]}"
OLD_BUILD = OLD_SOURCE / "build"
OLD_PERCH, OLD_PROBE = OLD_BUILD / "perch", OLD_BUILD / "tests/libprobe.so"
TARGETS = """perch perch-profile perch-trace perch-cpu perch-heap libperch rocattach probe
    scenario scenario-static""".split()

# For each tool: its options, an order for the workload, and a function that must then be seen.
TOOLS = {
    "trace": (["-e", "malloc"], ("churn", 1000), "malloc"),
    "heap": (["--exact"], ("leak", 1000), "planted_leak"),
    "cpu": (["--engine", "timer", "-F", 499], ("split", 200), "main"),
}


def build_release():
    OLD_SOURCE.mkdir(exist_ok=True)
    archive = subprocess.check_output(["git", "-C", SOURCE, "archive", COMMIT])
    subprocess.run(["tar", "-x", "-C", OLD_SOURCE], input=archive, check=True)
    configure = ["cmake", "-S", OLD_SOURCE, "-B", OLD_BUILD, "-DPERCH_BUILD_TESTS=ON"]
    subprocess.run(configure, check=True)
    subprocess.run(["cmake", "--build", OLD_BUILD, "-j2", "--target", *TARGETS], check=True)


@pytest.fixture(scope="module", autouse=True)
def release():
    if run(need("git"), "-C", SOURCE, "cat-file", "-e", COMMIT, status=None).returncode:
        pytest.skip(f"this clone lacks commit {COMMIT[:7]}; `git fetch --unshallow` gets it")
    with open(f"{OLD_SOURCE}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (OLD_SOURCE / "built").exists():
            build_release()
            (OLD_SOURCE / "built").touch()


def start_tool(lab, program, tool, target, path):
    words = [tool, "-p", target.pid, *TOOLS[tool][0], "-o", path]
    return lab.start(program, *words).expect("perch: recording")


def record(lab, program, tool, target, path):
    """Whichever build records, this one reads the recording."""
    _, order, function = TOOLS[tool]
    recorder = start_tool(lab, program, tool, target, path)
    target.do(*order)
    recorder.signal(signal.SIGINT)
    recorder.wait()
    perch("report", path, "-o", "rows.csv")
    rows = {row["function"]: row for row in csv_rows("rows.csv")}
    assert function in rows
    if tool == "trace":
        assert calls_in(path) == {"malloc": 1000}
    if tool == "heap":
        assert rows[function]["self_live_bytes"] == "1000000"


def tools_in(target, program=PERCH):
    [process] = json.loads(run(program, "status", "--json", "-p", target.pid).stdout)["processes"]
    return process["tools"]


@pytest.mark.parametrize("tool", TOOLS)
def test_its_recordings_give_the_same_reports(lab, tool):
    record(lab, OLD_PERCH, tool, workload(lab), "old.db")
    kinds = ["csv"] if tool == "trace" else ["csv", "folded"]
    for name, program in ("old", OLD_PERCH), ("new", PERCH):
        run(program, "report", "old.db", *(f"-o{name}.{kind}" for kind in kinds))
    old, new = csv_rows("old.csv"), csv_rows("new.csv")
    columns = list(old[0])
    assert list(new[0])[: len(columns)] == columns
    assert sorted([row[name] for name in columns] for row in new) == sorted(
        list(row.values()) for row in old
    )
    assert tool == "trace" or sorted(folded("new.folded")) == sorted(folded("old.folded"))
    perch("report", "old.db", "-o", "new.html", "-o", "new.db")


def with_new_library(program, folder, *words, **variables):
    """The program was linked with the old library, and has no path to it."""
    env = {**os.environ, **variables, "LD_LIBRARY_PATH": str(BUILD / folder)}
    assert f"=> {BUILD / folder}/" in run("ldd", program, env=env).stdout
    return run(program, *words, env=env)


def test_its_callers_of_libperch_run(lab):
    """Its own test of the API calls nearly every function, with the structs of that time."""
    source = OLD_SOURCE / "tests/api/session_test.c"
    flags = ["-D_GNU_SOURCE", f"-I{OLD_SOURCE}/include", f"-L{OLD_BUILD}/lib", "-pthread"]
    run("cc", source, *flags, "-lperch", "-lcmocka", "-o", "caller")
    # Its program that is "never safe" only sat in a handler, which is no longer refused.
    assert "PASSED" in with_new_library("./caller", "lib", PROGRAMS).stderr


def test_its_callers_of_rocattach_run(lab):
    source, rocm = OLD_SOURCE / "tests/consumers/use_rocattach.cpp", "lib/perch/rocm"
    flags = [f"-I{OLD_SOURCE}/include", f"-I{OLD_BUILD}/{rocm}/include"]
    run("c++", source, *flags, f"-L{OLD_BUILD}/{rocm}/lib", "-lrocprofiler-sdk-rocattach")
    app = lab.start(PROGRAMS / "rocm-app", env={"ROCP_TOOL_ATTACH": "1"}).expect("ready")
    env = {"ROCPROF_ATTACH_TOOL_LIBRARY": str(PROGRAMS / "librocm-tool.so")}
    result = with_new_library("./a.out", f"{rocm}/lib", app.pid, **env)
    assert result.stdout.count("ROCATTACH_STATUS_SUCCESS") == 2
    app.expect("\ndetach\n")


@pytest.mark.parametrize(
    "first, second", [(OLD_PERCH, PERCH), (PERCH, OLD_PERCH)], ids=["old-first", "new-first"]
)
def test_a_tool_is_listed_and_detached_by_the_other_build(lab, first, second):
    target = lab.scenario("nap")
    before, words = footprint(target.pid), ["-p", target.pid, "--tool", OLD_PROBE]
    run(first, "attach", *words, "--background")
    [as_attached], [listed] = tools_in(target, first), tools_in(target, second)
    assert all(listed[key] == as_attached[key] for key in listed.keys() & as_attached.keys())
    assert "libprobe.so" in run(second, "status", "-p", target.pid).stdout
    assert "already" in run(second, "attach", *words, "-d", 0, status=3).stderr
    run(second, "detach", *words)
    target.assert_clean(before)
    run(second, "attach", *words, "-d", 0)
    assert target.finish().count("detached\n") == 2


@pytest.mark.parametrize("tool", TOOLS)
def test_its_profilers_are_listed_and_detached(lab, tool):
    target = workload(lab)
    before, recorder = footprint(target.pid), start_tool(lab, OLD_PERCH, tool, target, "old.db")
    target.do(*TOOLS[tool][1])
    assert len(tools_in(target)) == 1
    perch("detach", "-p", target.pid)
    recorder.wait()
    target.while_alive(lambda: footprint(target.pid) == before, "the footprint")
    assert Path("old.db").exists()
    record(lab, PERCH, tool, target, "new.db")


@pytest.mark.parametrize("killed", [False, True])
def test_the_tools_work_where_its_tools_have_been(lab, killed):
    target = workload(lab)
    before = footprint(target.pid)
    for turn in range(2):
        for tool in TOOLS:
            if killed:
                start_tool(lab, OLD_PERCH, tool, target, f"{tool}-{turn}.db").end()
                target.while_alive(lambda: is_free_of_perch(target.pid), "the agent to leave")
            else:
                record(lab, OLD_PERCH, tool, target, "old.db")
        for tool in TOOLS:
            record(lab, PERCH, tool, target, "new.db")
    assert footprint(target.pid) == before
