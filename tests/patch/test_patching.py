"""`trace --patch` and `heap --patch`."""

import itertools
import re
import signal
from pathlib import Path

import pytest
from harness import (
    PERCH,
    PROGRAMS,
    X86,
    attach,
    calls_in,
    children_of,
    is_free_of_perch,
    need,
    perch,
    query,
    run,
    threads_of,
    wait_for,
)
from patching import (
    COUNTED,
    EVERYTHING,
    PATCHED,
    assert_heap_is_exact,
    code_of,
    count_of,
    listing,
    only_x86,
    start_cycles,
    traced,
)

MOVED = "load branch jump mark".split()
REFUSED = {
    "loops_to_entry": "a branch may lead",
    "branched_into": "a branch may lead",
    "has_cold_part": "a branch may lead",
    "has_cold_part.cold": "entered by a jump",
    "switches_to_entry": "a branch may lead",
    "has_label_table": "a branch may lead",
    "too_short": "too short",
    "without_tables": "has no unwind table",
    "inherits_red_zone": "entered by a jump",
    "calls_early": "its first instructions cannot be moved",
    "makes_system_call": "its first instructions cannot be moved",
    "reads_return_address": "uses its return address",
    "jumps_to_reader": "uses its return address",
    "jumps_to_many": "uses its return address",
    "switches_to_reader": "uses its return address",
    "jumps_to_switch": "uses its return address",
    "reads_in_handler": "uses its return address",
    "has_wide_table": "a branch may lead",
    "dlvsym": "cannot be wrapped safely",
    "at_page_end": "starts at the end of a page",
    "__pthread_disable_asynccancel": "cannot be wrapped safely",
    "_start": "entered by a jump",
}


def is_stopped(pid):
    return all(thread["State"][0] == "T" for thread in threads_of(pid))


def address_of(target, name):
    symbols = run(need("nm"), PATCHED).stdout
    base = int(Path(f"/proc/{target.pid}/maps").read_text().split("-")[0], 16)
    return base + int(re.search(rf"(\w+) [tT] {name}$", symbols, re.M)[1], 16)


@pytest.mark.core
def test_without_the_flag_the_error_names_it(lab):
    target = lab.obedient(PATCHED)
    result = perch("trace", "-p", target.pid, "-e", "counted_*", "-d", 0, status=None)
    assert result.returncode and "--patch" in result.stderr
    result = perch("trace", "-p", target.pid, "-e", "no_such_*", "-d", 0, status=None)
    assert result.returncode and "--patch" not in result.stderr
    assert "--patch" in perch("trace", "-e", "counted_*", "--", PATCHED, 1, status=None).stderr
    assert "-e" in perch("trace", "-p", target.pid, "--patch", status=2).stderr


@pytest.mark.core
@pytest.mark.parametrize("words", [["trace", "-e", "counted_*"], ["heap"]])
def test_only_x86_is_patched(lab, words):
    target = lab.obedient(PATCHED)
    result = perch(*words, "--patch", "-p", target.pid, "-d", 0, status=None)
    assert (result.returncode == 0) == ("only on x86-64" not in result.stderr) == X86
    assert ("perch-agent" in Path(f"/proc/{target.pid}/maps").read_text()) == X86


@only_x86
def test_counts_are_exact_and_every_register_survives(lab):
    target = lab.obedient(PATCHED)
    calls, output = traced(lab, target, [("work", 1000), ("coroutines",)], *EVERYTHING)
    for name in [f"counted_{n}" for n in COUNTED] + [f"starts_with_{n}" for n in MOVED]:
        assert count_of(calls, name) == 1000, name
    assert calls["touches_nothing"] == calls["starts_slowly"] == 1000
    assert calls["starts_with_call"] == calls["starts_with_call_through"] == 2
    assert (calls["throws_if_odd"], calls["has_no_caller"]) == (6, 2)
    assert not calls.keys() & REFUSED.keys()
    assert re.search(r"all threads paused for [\d.]+ ms, and for [\d.]+ ms to restore", output)
    assert "changed code" in output and "too_short" in output
    target.do("work", 1000)


@only_x86
def test_the_list_says_why_and_changes_nothing(lab):
    target = lab.obedient(PATCHED)
    found = listing(target)
    for name, reason in REFUSED.items():
        assert found[name].startswith(reason), name
    assert found["starts_with_load"] == found["fsync"] == ""
    assert found["dlopen"] and found["vfork"] and found["__tls_get_addr"]
    assert "perch-patches" not in Path(f"/proc/{target.pid}/maps").read_text()
    result = perch("trace", "-p", target.pid, "--patch", "-e", "too_short", status=None)
    assert result.returncode and "too_short: too short" in result.stderr


@only_x86
@pytest.mark.parametrize(
    "pattern", ["shop::basket::total", "shop::basket::total(long) const", "shop::*", "_ZNK4shop*"]
)
def test_names_as_the_source_spells_them(lab, pattern):
    calls, _ = traced(lab, lab.obedient(PATCHED), [("work", 7)], "--patch", "-e", pattern)
    assert list(calls.values()) == [7]


def test_imports_also_go_by_such_names(lab):
    words = "-e", "std::runtime_error::*", "-e", "!*::~*"
    calls, _ = traced(lab, lab.obedient(PATCHED), [("work", 2)], *words)
    assert calls == {"std::runtime_error::runtime_error(char const*)": 3 if X86 else 1}


@only_x86
def test_symbols_come_from_a_separate_debug_file(lab):
    run(need("objcopy"), "--only-keep-debug", PATCHED, "patched.debug")
    run("objcopy", "--strip-all", "--add-gnu-debuglink=patched.debug", PATCHED, "patched")
    target = lab.obedient(lab.folder / "patched")
    calls, _ = traced(lab, target, [("work", 9)], "--patch", "-e", "starts_with_load")
    assert calls == {"starts_with_load": 9}


@only_x86
def test_all_of_libc_and_no_call_counts_twice(lab):
    target = lab.obedient(PATCHED)
    calls, _ = traced(lab, target, [("work", 640), ("fork",), ("exit",)], "--patch", "-e", "*")
    assert calls["fork"] == calls["waitpid"] == 1 and count_of(calls, "counted_leaf") == 640
    # Only the agent calls these.
    assert not calls.keys() & {"fnmatch", "dl_iterate_phdr"}


@only_x86
def test_a_command_is_patched_before_it_begins(lab):
    perch("trace", "--patch", "-e", "counted_*", "-o", "t.db", "--", PATCHED, 33)
    assert count_of(calls_in("t.db"), "counted_leaf") == 33


@only_x86
def test_slow_calls_have_their_stacks(lab):
    target = lab.obedient(PATCHED)
    words = "--patch", "-e", "use_compiled", "-e", "counted_leaf", "--slower-than", "0"
    _, output = traced(lab, target, [("work", 3)], *words)
    assert "functions.cpp:" in output and "main" in output


@only_x86
def test_a_function_that_a_handler_returns_into_is_skipped(lab):
    target = lab.obedient(PATCHED)
    target.do("park")
    with lab.recording("trace", target, "--patch", "-e", "faults_*", "-e", "starts_*") as job:
        target.do("release")
    assert re.search(r"a signal handler may return into .*\): faults_at_once", job.output())
    assert traced(lab, target, [("work", 5)], *EVERYTHING)[0]["faults_at_once"] == 5


@only_x86
def test_a_breakpoint_is_left_alone(lab):
    target = lab.obedient(PATCHED)
    with open(f"/proc/{target.pid}/mem", "r+b", buffering=0) as memory:
        memory.seek(address_of(target, "starts_with_branch") + 7)
        memory.write(b"\xcc")
    _, output = traced(lab, target, [], *EVERYTHING)
    assert re.search(r"already changed.*\): starts_with_branch", output)


@only_x86
def test_under_a_debugger_the_code_stays_until_the_next_perch(lab):
    target = lab.obedient(PATCHED)
    before = code_of(target.pid)
    with lab.recording("trace", target, *EVERYTHING, status=1) as job:
        debugger = lab.start(need("strace"), "-p", target.pid).expect("attached")
    assert "still patched" in job.output() and "strace" in job.output()
    target.do("work", 10)
    debugger.signal(signal.SIGINT)
    debugger.wait(None)
    assert code_of(target.pid) != before
    perch("detach", "-p", target.pid)
    assert code_of(target.pid) == before


@only_x86
def test_a_module_may_be_unloaded_and_replaced(lab):
    target = lab.obedient(PATCHED)
    target.do(PROGRAMS / "libpatched-plugin.so")
    orders = [("plugin", 11), ("unload",), (PROGRAMS / "libpatched-plugin.so",), ("plugin", 5)]
    with lab.recording("trace", target, "--patch", "-e", "inside_plugin", "-o", "t.db") as job:
        for order in orders:
            target.do(*order)
    assert list(calls_in("t.db").values()) == [11] and "gone before the end" in job.output()
    target.do("plugin", 5)


@only_x86
def test_a_child_inherits_patches_that_pass_calls_on(lab):
    target = lab.obedient(PATCHED)
    before = code_of(target.pid)
    calls, _ = traced(lab, target, [("fork",), ("work", 50)], *EVERYTHING)
    assert not count_of(calls, "counted_leaf")
    (child,) = children_of(target.pid)
    assert code_of(child) != before
    assert "restored" in perch("detach", "-p", child).stderr
    assert code_of(child) == before
    target.do("work", 50)


@only_x86
def test_a_followed_childs_thread_is_not_taken_for_the_agent(lab):
    target = lab.obedient(PATCHED)
    once, _ = traced(lab, target, [("work", 50)], *EVERYTHING)
    with lab.recording("trace", target, "-f", "-o", "t.db", *EVERYTHING):
        target.do("fork")
        target.do("work-on-thread", 50)
    assert count_of(calls_in("t.db"), "counted_leaf") == count_of(once, "counted_leaf") > 0


@only_x86
def test_nothing_grows_with_further_runs(lab):
    target = lab.obedient(PATCHED)
    sizes = set()
    for _ in range(4):
        perch("trace", "-p", target.pid, "--patch", "-e", "*@libc.so*", "-d", 0)
        sizes.add(Path(f"/proc/{target.pid}/maps").read_text().count("perch-patches"))
    assert sizes == {1}


@only_x86
def test_a_stopped_process_stays_stopped(lab):
    target = lab.obedient(PATCHED)
    before = code_of(target.pid)
    with lab.recording("trace", target, *EVERYTHING) as job:
        target.signal(signal.SIGSTOP)
        wait_for(lambda: is_stopped(target.pid))
        job.signal(signal.SIGINT)
        wait_for(lambda: code_of(target.pid) == before)
        wait_for(lambda: is_stopped(target.pid))
        target.signal(signal.SIGCONT)
        job.wait()
    target.do("work", 5)


@only_x86
@pytest.mark.parametrize("words", [["detach"], ["trace", "-e", "puts", "-d", 0], None])
def test_the_next_perch_restores_what_a_killed_one_left(lab, words):
    target = lab.obedient(PATCHED)
    before = code_of(target.pid)
    job = lab.start(PERCH, "trace", "-p", target.pid, *EVERYTHING).expect("recording")
    patched = code_of(target.pid)
    attach(target)
    assert code_of(target.pid) == patched != before
    job.end()
    wait_for(lambda: is_free_of_perch(target.pid))
    target.do("work", 100)
    perch(*words, "-p", target.pid) if words else attach(target)
    assert code_of(target.pid) == before


@only_x86
@pytest.mark.parametrize("step, stride", [("KILL_AT_WRITE", 1), ("KILL_AT_REQUEST", 5)])
def test_perch_is_killed_at_each_step(lab, step, stride):
    target = lab.obedient(PATCHED)
    target.do("busy", 2)
    before, left_patched = code_of(target.pid), 0
    command = "trace", "-p", target.pid, *EVERYTHING, "-d", 0
    for number in itertools.count(1, stride):
        env = {"LD_PRELOAD": PROGRAMS / "libkiller.so", step: str(number)}
        env["ASAN_OPTIONS"] = "verify_asan_link_order=0"
        if perch(*command, env=env, status=None).returncode != -signal.SIGKILL:
            break
        left_patched += code_of(target.pid) != before
        target.do("await", 3)
        assert "already changed" not in perch(*command).stdout
        assert code_of(target.pid) == before
    assert left_patched >= 2 and code_of(target.pid) == before


@only_x86
def test_an_exec_while_threads_are_stopped_hangs_nobody(lab):
    target = lab.obedient(PATCHED)
    maps = Path(f"/proc/{target.pid}/maps")
    for turn in range(6):
        target.do("busy", 3)
        job = start_cycles(lab, target, 10**6)
        job.while_alive(lambda: "perch-patches" in maps.read_text(), "the first cycle")
        answers = target.output().count("done")
        target.send(f"exec {20000 + 1100 * turn}")
        target.expect("done", answers + 2)
        job.wait(None)


@only_x86
def test_heap_follows_an_allocator_that_is_linked_in(lab):
    target = lab.obedient(PROGRAMS / "linked-allocator")
    assert "--patch" in perch("heap", "-p", target.pid, "-d", 0, status=1).stderr
    assert_heap_is_exact(lab, target)


@only_x86
def test_heap_goes_on_after_a_jump_out_of_the_allocator(lab):
    target = lab.obedient(PROGRAMS / "linked-allocator")
    with lab.recording("heap", target, "--patch", "--exact", "-o", "h.db"):
        target.do("jump", 1000)
    assert query("h.db", "SELECT sum(weight) FROM samples") == [(700000,)]


@only_x86
def test_an_allocator_that_follows_frame_pointers_finds_its_caller(lab):
    target = lab.obedient(PROGRAMS / "linked-allocator")
    with lab.recording("heap", target, "--patch", "--exact", "-o", "h.db"):
        target.do("caller", 1)
    assert "saw its caller" in target.output()


@only_x86
def test_heap_is_exact_with_more_threads_than_it_has_records(lab):
    target = lab.obedient(PROGRAMS / "linked-allocator")
    with lab.recording("heap", target, "--patch", "--exact", "-o", "h.db"):
        target.do("threads", 5000)
    assert query("h.db", "SELECT sum(weight) FROM samples WHERE tid != ?", target.pid) == [(5000,)]


OWN_MALLOC = """
char *copy(void);
static _Alignas(16) char arena[1 << 22];
static volatile size_t used, freed;
void *malloc(size_t size) { return arena + (used += size + 15 & -16) - (size + 15 & -16); }
void free(void *block) { freed++; }
int main(void) {
    for (char line[16]; write(1, "done\\n", 5) == 5 && read(0, line, sizeof line) > 0;)
        for (int i = 0; i < 1000; i++) copy();
}
"""


@only_x86
def test_what_musl_passes_on_to_a_linked_allocator_counts_once(lab):
    Path("copy.c").write_text('#include <string.h>\nchar *copy(void) { return strdup("123456"); }')
    Path("own.c").write_text("#include <unistd.h>\n" + OWN_MALLOC)
    run(need("musl-gcc"), "-fno-builtin", "-shared", "-fPIC", "-o", "libcopy.so", "copy.c")
    run("musl-gcc", "-fno-builtin", "-o", "own", "own.c", "./libcopy.so")
    target = lab.obedient("./own")
    with lab.recording("heap", target, "--patch", "--exact", "-o", "h.db"):
        target.do("copy")
    assert query("h.db", "SELECT sum(weight) FROM samples") == [(7000,)]


WRAPS_MALLOC = """
static void *(*volatile real)(size_t);
void *malloc(size_t size) { return (real ?: (real = dlsym(RTLD_NEXT, "malloc")))(size); }
int main(void) {
    for (char line[16]; write(1, "done\\n", 5) == 5 && read(0, line, sizeof line) > 0;)
        for (int i = 0; i < 1000; i++) free(realloc(malloc(3), 40));
}
"""


@only_x86
@pytest.mark.parametrize("compiler", ["gcc", "musl-gcc"])
def test_a_program_that_wraps_only_malloc_shows_no_leak(lab, compiler):
    Path("own.c").write_text(WRAPS_MALLOC)
    headers = [f"-include{name}.h" for name in ("dlfcn", "stdlib", "unistd")]
    run(need(compiler), "-D_GNU_SOURCE", "-fno-builtin", *headers, "-o", "own", "own.c", "-ldl")
    target = lab.obedient("./own")
    target.do("bind")
    with lab.recording("heap", target, "--patch", "--exact", "-o", "h.db"):
        target.do("churn")
    assert query("h.db", "SELECT sum(weight), sum(live_weight) FROM samples") == [(43000, 0)]


@only_x86
def test_the_loader_is_skipped_also_where_it_is_the_command(lab):
    [loader] = re.findall(r"^\s*(/\S+/ld-\S+)", run("ldd", PATCHED).stdout, re.M)
    assert listing(lab.obedient(loader, PATCHED))["__tls_get_addr"] == "part of the dynamic loader"


@only_x86
def test_heap_does_not_take_a_lone_name_for_an_allocator(lab):
    run(need("objcopy"), "--redefine-sym", "starts_slowly=tc_new", PATCHED, "copy")
    output = perch("heap", "-p", lab.obedient("./copy").pid, "--patch", "-d", 0).stdout
    assert "the program has no allocator" in " ".join(output.split())


@only_x86
@pytest.mark.parametrize(
    "program, strips, note",
    [
        ("linked-allocator", False, None),
        ("linked-allocator", True, "only the allocator's exported functions were patched"),
        ("patched", False, "nothing was patched: the program has no allocator"),
        ("patched", True, "nothing was patched: the program is stripped"),
    ],
)
def test_heap_says_when_symbols_may_hide_an_allocator(lab, program, strips, note):
    run(need("objcopy"), *["--strip-all"] * strips, PROGRAMS / program, "copy")
    output = perch("heap", "-p", lab.obedient("./copy").pid, "--patch", "-d", 0).stdout
    output = " ".join(output.split())
    assert note in output if note else " patched:" not in output and "stripped" not in output
