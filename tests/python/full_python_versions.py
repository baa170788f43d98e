"""Every version of CPython from conda-forge, and programs that embed the system's own.

PYTHONS chooses versions, such as "3.9 3.13t" or "all". By default they are the oldest, the newest
and a free-threaded one.
"""

import os
import re
import struct
import subprocess
import types
from pathlib import Path

import conda
import pytest
from harness import PERCH, PROGRAMS, PYTHON, SOURCE, children_of, need, query, run, share
from on_each_python import *  # noqa: F401, F403
from on_each_python import check_chains, heap_under
from profiling import profile
from pythons import JOB, VERSIONS, from_conda, functions, place, version_of, weight_in

HERE = Path(__file__).resolve().parent
CHOSEN = os.environ.get("PYTHONS", "3.8 3.14t 3.15")
CHAIN_STACKS = int(os.environ.get("CHAIN_STACKS", 20000))


@pytest.fixture(params=VERSIONS if CHOSEN == "all" else CHOSEN.split())
def python(request):
    return from_conda(request.param)


def test_chains_that_change_every_microsecond(lab, python):
    check_chains(lab, python, CHAIN_STACKS)


def test_a_child_that_inherits_hooks_on_mimalloc(lab):
    target = lab.obedient(PERCH, "allow", from_conda("3.15"), JOB, env={"PYTHONMALLOC": "mimalloc"})
    with lab.recording("heap", target, "-o", "p.db"):
        target.do("keep_small", 1000)
        target.do("hand_over_to_child")
    parent, (target.pid,) = target.pid, children_of(target.pid)
    try:
        stacks, _ = profile(lab, "heap", target, [("keep_small", 30000)])
    finally:
        target.pid = parent
    assert weight_in(stacks, place("keep_small", "keeps small"))


def test_the_heap_is_still_sampled_after_a_second_gil_has_come(lab):
    target = lab.obedient(from_conda("3.15"), JOB)
    profile(lab, "heap", target, [("drop_in_interpreters", 3000000), ("drop_small", 1000000)])
    assert heap_under(place("drop_small", "drops small"))[0] == pytest.approx(233e6, rel=0.2)
    assert query("p.db", "SELECT sum(weight) > 6e6 * 233 FROM samples") == [(1,)]


def test_mimalloc_is_found_after_tracemalloc_hid_it_from_an_earlier_attach(lab):
    target = lab.obedient(from_conda("3.15"), JOB, env={"PYTHONMALLOC": "mimalloc"})
    target.do("start_tracing")
    profile(lab, "heap", target, [])
    target.do("stop_tracing")
    stacks, _ = profile(lab, "heap", target, [("keep_small", 30000)])
    assert weight_in(stacks, place("keep_small", "keeps small"))


def test_inherited_hooks_go_when_python_is_left_out(lab):
    target = lab.obedient(PERCH, "allow", PYTHON, JOB)
    target.do("print_allocators")
    with lab.recording("heap", target, "-o", "p.db"):
        target.do("hand_over_to_child")
    child = types.SimpleNamespace(pid=children_of(target.pid)[0])
    with lab.recording("heap", child, "--no-python", "-o", "c.db"):
        target.do("print_allocators")
    tables = re.findall("allocator .*", target.output())
    assert tables[:3] == tables[3:]


def test_an_interpreter_that_is_loaded_again_elsewhere(lab):
    run(need("gcc"), "-xc", HERE / "reloading_embedder.c.in", "-ldl", "-o", "host")
    script = "while print('done', flush=True) or 'keep' in input(): x = [*map(str, range(300000))]"
    target = lab.obedient("./host", configured(PYTHON, "INSTSONAME"), script)
    for _ in range(2):
        stacks, _ = profile(lab, "heap", target, [("keep", 0)])
        assert sum(weight for stack, weight in stacks if functions(stack)) > 8e6
        target.do("reload")


def test_the_place_of_an_unloaded_interpreter_is_not_searched(lab):
    run(need("gcc"), "-xc", HERE / "reloading_embedder.c.in", "-ldl", "-o", "host")
    script = "print('done', flush=True), input()"
    target = lab.obedient("./host", configured(PYTHON, "INSTSONAME"), script, "once")
    with lab.recording("heap", target, "-o", "p.db"):
        target.do("unload")
    target.send("look")
    target.wait()


def configured(python, name):
    code = f"import sysconfig; print(sysconfig.get_config_var('{name}'))"
    return run(python, "-c", code).stdout.strip()


def test_the_layout_is_that_of_the_headers(lab, python):
    include = configured(python, "INCLUDEPY")
    folders = [f"-I{include}/{folder}" for folder in ("", "internal", "internal/mimalloc")]
    run(need("gcc"), "-w", "-xc", HERE / "print_layout.c.in", *folders, "-o", "print-layout")
    theirs = {name: int(n) for name, n in map(str.split, run("./print-layout").stdout.splitlines())}
    header = (SOURCE / "src/wire/python_layout.h").read_text()
    names = re.findall(r"\w+", " ".join(re.findall(r"uint16_t (.*?);", header, re.S)))
    table = subprocess.check_output([PROGRAMS / "python-tables", *version_of(python), "layout"])
    ours = dict(zip(names, struct.unpack(f"{len(names)}H", table)))
    # These move between patch releases, and perch asks the running interpreter for them.
    moving = ("runtime_", "interpreter_") if ours["minor"] >= 13 else ()
    for name in names[2:]:
        assert ours[name] == theirs.get(name, 0) or name.startswith(moving), name


def embed(way, source="embedder.c.in"):
    """Builds a program with Debian's interpreter inside."""
    archive = need(Path(configured(PYTHON, "LIBPL")) / configured(PYTHON, "LIBRARY"))
    static = ["-no-pie", archive, "-lm", "-lz", "-lexpat"]
    shared = ["-lpython" + configured(PYTHON, "LDVERSION")]
    words = {
        "shared": shared,
        "shared, no PIE": ["-fno-pie", "-no-pie", *shared],
        "static, stripped": [*static, "-s", "-rdynamic"],
        "static, not exported": static,
        "static, without symbols": [*static, "-s"],
    }[way]
    include = "-I" + configured(PYTHON, "INCLUDEPY")
    run(need("gcc"), "-O1", include, "-xc", HERE / source, "-xnone", *words, "-o", "host")
    return Path("host").resolve()


@pytest.mark.parametrize("way", ["shared", "shared, no PIE", "static, stripped"])
def test_an_embedded_interpreter(lab, way):
    target = lab.obedient(embed(way), JOB)
    stacks, _ = profile(lab, "cpu", target, [("burn", 200)])
    start = ["main", "host_runs_script"]
    expected = ["<module>", "obey", "burn"]
    assert share(stacks, lambda stack: stack[3:5] == start and functions(stack) == expected) > 0.8
    stacks, _ = profile(lab, "heap", target, [("keep_small", 30000)])
    assert weight_in(stacks, place("keep_small", "keeps small"))


@pytest.mark.parametrize("wrapper", ["count", "count-early", "header", "restart"])
def test_an_embedder_with_allocators_of_its_own(lab, wrapper):
    home = conda.environment("python3.13-static", "python=3.13.*=*_cp313", "libpython-static")
    archive = home / "lib/libpython3.13.nolto.a"
    source = ["-I", home / "include/python3.13", "-xc", HERE / "wrapping_embedder.c.in", "-xnone"]
    run(need("gcc"), "-O1", "-fno-lto", *source, archive, "-lm", "-rdynamic", "-o", "host")
    target = lab.obedient(Path("host").resolve(), wrapper, JOB, env={"PYTHONHOME": str(home)})
    with lab.recording("heap", target, "-o", "p.db"):
        for order in ("start", 0), ("burn", 200), ("drop_small", 1000000):
            target.do(*order)
    # 444 samples are expected, so 20% is four standard deviations.
    allocated, live = heap_under(place("drop_small", "drops small"))
    # A wrapper from before the attach hides the small objects.
    expected = 0 if wrapper == "count-early" else 233e6
    assert allocated == pytest.approx(expected, rel=0.2) and live == 0
    target.do("drop_small", 1000)


def test_an_embedder_that_seals_its_copy_of_an_allocator(lab):
    target = lab.obedient(embed("static, stripped", "sealing_embedder.c.in"))
    with lab.recording("heap", target, "-o", "p.db"):
        target.do("seal", 0)
    target.do("allocate", 0)


def test_a_kept_hook_is_not_turned_to_a_second_interpreter(lab):
    program = embed("static, not exported", "twofold_embedder.c.in")
    target = lab.obedient(program, configured(PYTHON, "INSTSONAME"))
    for order in "wrap", "allocate":
        with lab.recording("heap", target, "-o", "p.db"):
            target.do(order)
    target.do("allocate")


def test_a_sample_that_finds_no_memory_leaves_errno_alone(lab):
    target = lab.obedient(embed("shared", "starved_embedder.c.in"))
    with lab.recording("heap", target, "-o", "p.db"):
        target.do("starve", 0)


@pytest.mark.parametrize("way", ["static, not exported", "static, without symbols"])
def test_an_interpreter_that_exports_nothing(lab, way):
    Path("spin.py").write_text("while print('done', flush=True) or input(): sum(range(9000000))")
    stacks, output = profile(lab, "cpu", lab.obedient(embed(way), "spin.py"), [("spin", 0)] * 2)
    if "without" in way:
        assert "finds none of its symbols" in output
    else:
        assert share(stacks, lambda s: s[4:6] == ["host_runs_script", "<module> (spin.py:1)"]) > 0.8
