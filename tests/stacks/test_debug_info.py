"""The many forms of debug information, and Go's own table."""

import os
from pathlib import Path

import pytest
from harness import PERCH, folded, need, perch, query, run, share
from profiling import profile

SOURCES = Path(__file__).resolve().parent / "programs"


def compile_grind(*flags):
    run(need("gcc"), "-O2", "-g", *flags, "-c", SOURCES / "grind.c")


def link(*flags):
    run("gcc", "-O2", "-g", "-D_GNU_SOURCE", *flags, SOURCES / "odd_code.c", "grind.o", "-ldl")


def sample(lab):
    stacks, _ = profile(lab, "cpu", lab.obedient("./a.out"), [("work", 200)], "-F", 500)
    return stacks, " ".join(text for text, in query("p.db", "SELECT text FROM notes"))


def assert_all_is_known(stacks, notes):
    assert share(stacks, lambda s: s[-4:] == ["main", "work", "grind", "folded_in"]) > 0.9
    call = (SOURCES / "grind.c").read_text().splitlines().index("    folded_in();") + 1
    sql = "SELECT file, line FROM frames JOIN functions f ON f.id = function WHERE name = 'grind'"
    assert (str(SOURCES / "grind.c"), call) in query("p.db", sql)
    assert "cannot be read" not in notes


def test_a_unit_that_the_table_of_ranges_leaves_out(lab):
    compile_grind()
    run("objcopy", "-R", ".debug_aranges", "-R", ".rela.debug_aranges", "grind.o")
    link()
    assert_all_is_known(*sample(lab))


@pytest.mark.parametrize(
    "flags",
    ["-gsplit-dwarf", "-gsplit-dwarf -gdwarf-4", "-flto", "-gz", "-fno-asynchronous-unwind-tables"],
)
def test_forms_of_dwarf(lab, flags):
    compile_grind(*flags.split())
    link(*flags.split(), "-fno-ipa-cp")
    assert_all_is_known(*sample(lab))


@pytest.mark.parametrize("flag", ["-fomit-frame-pointer", "-fno-omit-frame-pointer"])
@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_code_without_tables_never_skips_its_caller(lab, level, flag):
    compile_grind("-g0", "-fno-asynchronous-unwind-tables", "-fno-unwind-tables", level, flag)
    link("-fno-omit-frame-pointer")
    stacks = [(stack, weight) for stack, weight in sample(lab)[0] if stack[-1] == "grind"]
    right = ["main", "work", "grind"], ["[truncated]", "grind"]
    assert share(stacks, lambda stack: stack[-3:] in right) > 0.98
    if level == "-O2" or "no-omit" in flag:
        assert share(stacks, lambda stack: stack[0] == "_start") > 0.9


def test_split_dwarf_beside_a_program_that_was_built_elsewhere(lab):
    compile_grind("-gsplit-dwarf", f"-fdebug-prefix-map={os.getcwd()}=/gone")
    link()
    assert_all_is_known(*sample(lab))


@pytest.mark.parametrize("is_fifo", [False, True])
def test_missing_split_dwarf_is_noted(lab, is_fifo):
    compile_grind("-gsplit-dwarf")
    link()
    os.unlink("grind.dwo")
    if is_fifo:
        os.mkfifo("grind.dwo")
    stacks, notes = sample(lab)
    assert share(stacks, lambda stack: stack[-3:] == ["main", "work", "grind"]) > 0.9
    assert "a.out cannot be read: a .dwo file is missing" in notes


@pytest.mark.parametrize("section", [".gnu_debuglink", ".gnu_debugaltlink", None])
def test_a_fifo_in_place_of_a_debug_file_hangs_nothing(lab, section):
    compile_grind()
    link()
    Path("link").write_bytes(b"a.out.debug\0" + b"1234")
    strip = [] if section == ".gnu_debugaltlink" else ["--strip-debug"]
    run("objcopy", *strip, *([f"--add-section={section}=link"] if section else []), "a.out")
    os.mkfifo("a.out.debug")
    output = perch("stacks", "-p", lab.obedient("./a.out").pid).stdout
    assert "main" in output and "a FIFO" in output


@pytest.mark.parametrize("separate", [False, True])
def test_zstd_is_read_or_noted(lab, separate):
    compile_grind()
    link()
    if run("objcopy", "--compress-debug-sections=zstd", "a.out", status=None).returncode:
        pytest.skip("this objcopy cannot compress with zstd")
    if separate:
        run("objcopy", "--only-keep-debug", "a.out", "a.debug")
        run("objcopy", "--strip-all", "--add-gnu-debuglink=a.debug", "a.out")
    stacks, notes = sample(lab)
    assert share(stacks, lambda stack: "grind" in stack) > 0.9
    assert ("zstd" in notes) != any("folded_in" in stack for stack, _ in stacks)


@pytest.mark.parametrize(
    "flags",
    [[], ["-ldflags=-s -w"], ["-ldflags=-s -w -linkmode=external"]],
    ids=["plain", "stripped", "externally-linked"],
)
def test_a_goroutine_is_whole_and_named(lab, flags):
    environment = {**os.environ, "GOCACHE": f"{lab.folder}/cache", "GOPATH": f"{lab.folder}/go"}
    run(need("go"), "build", *flags, SOURCES / "goroutines.go", env=environment)
    target = lab.obedient(PERCH, "allow", "./goroutines")
    if perch("cpu", "-p", target.pid, "--engine", "perf", "-d", 0, status=None).returncode:
        pytest.skip("perf_event_open is forbidden here, and the timer cannot sample Go")
    perch("cpu", "-p", target.pid, "-F", 500, "-d", "300ms", "-o", "p.folded", "-o", "p.db")
    whole = ["runtime.goexit", "main.main.func1", "main.grind"]
    stacks = [([name.removesuffix(".abi0") for name in s], n) for s, n in folded("p.folded")]
    assert share(stacks, lambda stack: stack[:3] == whole) > 0.9
    assert share(stacks, lambda stack: stack == [*whole, "main.foldedIn"]) > 0.2
    sql = "SELECT file, line FROM frames JOIN functions f ON f.id = function WHERE name = ?"
    assert set(query("p.db", sql, "main.foldedIn")) == {(str(SOURCES / "goroutines.go"), 8)}
