"""perch heap."""

import collections
import os
import re
import signal
from pathlib import Path

import pytest
from harness import (
    PERCH,
    PROGRAMS,
    csv_rows,
    folded,
    need,
    perch,
    query,
    run,
    system_library,
    wait_for,
)
from hosting import LENIENT, build_library, host
from profiling import profile, workload

ALLOCATORS = [
    pytest.param("", marks=pytest.mark.core),
    "libjemalloc.so.2",
    "libtcmalloc_minimal.so.4",
]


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


@pytest.mark.core
def test_known_stacks_are_told_apart_without_a_copy(lab):
    target, rounds = workload(lab, program=PROGRAMS / "paths"), 10000
    with lab.recording("heap", target, "--exact", "-o", "p.db", "-o", "p.folded") as recorder:
        target.do("walk", 1)
        wait_for(lambda: query("p.db", "SELECT total(count) FROM samples") == [(16,)])
        # Copies of these stacks would not fit into the ring.
        recorder.signal(signal.SIGSTOP)
        target.do("walk", rounds)
        recorder.signal(signal.SIGCONT)
    sizes = collections.Counter()
    for stack, size in folded("p.folded"):
        turns = [name for name in stack if name in ("left", "right")]
        sizes[sum((name == "right") << level for level, name in enumerate(turns))] += size
    assert sizes == {path: (1 + path) * (rounds + 1) for path in range(16)}


def test_blocks_that_come_and_go_in_a_loop_are_all_counted(lab):
    profile(lab, "heap", workload(lab), [("churn", 300000)], "--exact", "-o", "p.csv")
    [row] = [row for row in csv_rows("p.csv") if row["function"] == "churn"]
    assert (row["self_bytes"], row["self_live_bytes"]) == (str(300000 * 5000), "0")


def assert_sees_what_is_kept(lab, target):
    with lab.recording("heap", target, "--exact", "-o", "p.db"):
        target.do("use")
    kept = int(target.output().partition("kept ")[2].split()[0])
    assert query("p.db", "SELECT sum(live_weight) FROM samples") == [(kept,)]


@pytest.mark.parametrize("preload", [*ALLOCATORS, "libmimalloc.so.2", "musl", "musl's loader"])
def test_every_entry_point_of_an_allocator(lab, preload):
    if preload.startswith("musl"):
        loader = [] if preload == "musl" else list(Path("/lib").glob("ld-musl-*.so.1"))
        target = lab.obedient(*loader, need(PROGRAMS / "families-musl"))
    else:
        target = workload(lab, preload, PROGRAMS / "families")
    assert_sees_what_is_kept(lab, target)


def test_an_indirect_wrapper_of_pthread_create_is_refused(lab):
    preload = {"LD_PRELOAD": f"{PROGRAMS}/libindirect-threads.so"}
    target = lab.obedient(PROGRAMS / "families", env=preload)
    assert "indirect function" in perch("heap", "-p", target.pid, "-d", 0, status=3).stderr
    target.do("use")


TWO_MALLOCS = """
    void *__libc_malloc(long);
    void *old(long size) { return __libc_malloc(size + 1); }
    void *new(long size) { return __libc_malloc(size); }
    __asm__(".symver old, malloc@V1; .symver new, malloc@@V2");
"""


@pytest.mark.parametrize("version", ["V1", "V2"])
def test_the_imported_one_of_two_versions_of_malloc_is_seen(lab, version):
    Path("versions").write_text("V1 {}; V2 {};")
    build_library("two", TWO_MALLOCS, flags=["-Wl,--version-script=versions"])
    choice = f'__asm__(".symver malloc, malloc@{version}");'
    Path("main.c").write_text(choice + "int main(void) { return !malloc(12345); }")
    run("gcc", *LENIENT, "-fno-builtin", "-includestdlib.h", "main.c", "./libtwo.so", "-o", "main")
    perch("heap", "--exact", "-o", "p.db", "--", "./main")
    assert query("p.db", "SELECT sum(live_weight) FROM samples") == [(12345,)]


def test_an_allocator_that_a_filter_has_moved_is_still_the_programs(lab):
    jemalloc = system_library("libjemalloc.so.2")
    build_library("filter", "", flags=[f"-Wl,--auxiliary={jemalloc}"])
    keeper = "void *malloc(long); int keep(void) { return !malloc(12345); }"
    build_library("keeper", keeper, flags=["-fno-builtin"])
    target = host(lab, env={"LD_PRELOAD": str(jemalloc)})
    for name in "filter", "keeper":
        target.do(f"open ./lib{name}.so", os.RTLD_NOW)
    with lab.recording("heap", target, "--exact", "-o", "p.db"):
        target.do("call ./libkeeper.so keep", 1)
    assert query("p.db", "SELECT count FROM samples WHERE live_weight = 12345") == [(1,)]


HEADERS = ["-includestdlib.h", "-includesys/mman.h", "-fno-builtin"]
UNMAPPER = """
    int (*const table[3])(void *, size_t) = {munmap};
    int ask(void) {
        int (*release)(void *, size_t) = table[2 * !getpid()];
        release(mmap(0, 1 << 24, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 1 << 24);
        return release == munmap;
    }
"""


def test_a_variable_that_starts_with_munmap_gets_the_same_hook_as_its_import(lab):
    build_library("unmapper", UNMAPPER, flags=HEADERS)
    Path("main.c").write_text("int main(void) { return !ask(); }")
    run("gcc", *LENIENT, "main.c", "./libunmapper.so", "-o", "main")
    perch("heap", "--exact", "-o", "p.db", "--", "./main")
    assert query("p.db", "SELECT sum(weight), sum(live_weight) FROM samples") == [(1 << 24, 0)]


TWO_FREES = """
    void new(void *block) { ((void (*)(void *))dlsym((void *)-1, "free"))(block); }
    void old(void *block) { new(block); }
    __asm__(".symver old, free@V1; .symver new, free@@V2");
"""


@pytest.mark.parametrize("version", ["V1", "V2"])
def test_either_version_of_a_wrapper_of_free_is_seen(lab, version):
    Path("versions").write_text("V1 {}; V2 {};")
    build_library("two", TWO_FREES, flags=["-Wl,--version-script=versions"])
    choice = f'__asm__(".symver free, free@{version}");'
    Path("main.c").write_text(choice + "int main(void) { free(malloc(12345)); return 0; }")
    run("gcc", *LENIENT, "-fno-builtin", "-includestdlib.h", "main.c", "./libtwo.so", "-o", "main")
    perch("heap", "--exact", "-o", "p.db", "--", "./main")
    assert query("p.db", "SELECT sum(weight), sum(live_weight) FROM samples") == [(12345, 0)]


@pytest.mark.parametrize("name, version", [("munmap", ""), ("mmap", "V1"), ("malloc", "V1")])
def test_a_preloaded_wrapper_of_one_function_hides_nothing(lab, name, version):
    """Imports of libc's version pass over one that has a version of its own."""
    passing = f'((long (*)())dlsym((void *)-1, "{name}"))(a, b, c, d, e, f)'
    wrapper = f"long {name}(a, b, c, d, e, f) long a, b, c, d, e, f; {{ return {passing}; }}"
    Path("versions").write_text(version + " { global: *; };")
    build_library("wrapper", wrapper, flags=["-fno-builtin", "-Wl,--version-script=versions"])
    work = "munmap(mmap(0, 65536, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 65536)"
    build_library("user", f"int use(void) {{ free(malloc(10)); return {work}; }}", flags=HEADERS)
    target = host(lab, env={"LD_PRELOAD": "./libwrapper.so"})
    target.do("open ./libuser.so", os.RTLD_NOW)
    with lab.recording("heap", target, "--exact", "-o", "p.db"):
        target.do("call ./libuser.so use", 1)
    sizes = "SELECT weight, live_weight FROM samples WHERE weight IN (10, 65536) ORDER BY 1"
    assert query("p.db", sizes) == [(10, 0), (65536, 0)]


def test_an_allocator_with_versions_of_its_own_keeps_both_hooks(lab):
    """libc's own free comes before the plug-in's import, and its other functions before malloc."""
    Path("versions").write_text("V1 { global: *; };")
    pool = "char pool[99]; void *malloc(long size) { return pool; } void free(void *block) {}"
    build_library("pool", pool, flags=["-fno-builtin", "-Wl,--version-script=versions"])
    build_library("user", "void release(void *block) { free(block); }", "pool", flags=HEADERS)
    call = '((void (*)(void *))dlsym(dlopen("./libuser.so", RTLD_NOW), "release"))(malloc(12))'
    unused = "unused() { valloc(1), memalign(8, 1), aligned_alloc(8, 8), calloc(1, 1); }"
    Path("main.c").write_text(f"{unused} int main(void) {{ {call}; return 0; }}")
    run("gcc", *LENIENT, *HEADERS, "main.c", "./libpool.so", "-o", "main")
    perch("heap", "--exact", "-o", "p.db", "--", "./main")
    assert query("p.db", "SELECT weight, live_weight FROM samples") == [(12, 0)]


def test_an_allocator_with_versions_is_chosen_by_an_import_of_calloc(lab):
    Path("versions").write_text("V1 { global: *; };")
    pool = "char pool[99]; void *malloc() { return pool; } void *calloc() { return pool; }"
    build_library("pool", pool, flags=["-fno-builtin", "-Wl,--version-script=versions"])
    Path("main.c").write_text("int main(void) { return !calloc(1, 12); }")
    run("gcc", *LENIENT, *HEADERS, "main.c", "./libpool.so", "-o", "main")
    perch("heap", "--exact", "-o", "p.db", "--", "./main")
    assert query("p.db", "SELECT weight FROM samples") == [(12,)]


def test_a_copied_variable_is_the_first_to_lead_to_an_allocator_with_versions(lab):
    build_library("holder", "void (*release)(void *) = free;", flags=HEADERS)
    Path("main.c").write_text(
        """extern void (*release)(void *);
        int main(void) {
            char line[9];
            while (write(1, "done\\n", 5) && read(0, line, sizeof line) > 0) release(malloc(12));
        }"""
    )
    debug = system_library("libc_malloc_debug.so.0")
    run("gcc", *LENIENT, *HEADERS, "-fno-pic", "-no-pie", "main.c", "./libholder.so", "-o", "main")
    target = lab.obedient(PERCH, "allow", "./main", env={"LD_PRELOAD": str(debug)})
    with lab.recording("heap", target, "--exact", "-o", "p.db"):
        target.do("use")
    assert query("p.db", "SELECT weight, live_weight FROM samples") == [(12, 0)]


def test_a_namesake_of_mmap64_keeps_its_arguments(lab):
    build_library("namesake", "long mmap64(a, b, c, d, e, f, g) long g; { return g; }")
    Path("main.c").write_text("int main(void) { return mmap64(1, 2, 3, 4, 5, 6, 77L) != 77; }")
    run("gcc", *LENIENT, "main.c", "./libnamesake.so", "-o", "main")
    perch("heap", "-o", "p.db", "--", "./main")


def test_a_library_with_some_of_glibcs_functions_is_not_taken_for_it(lab):
    target = lab.obedient(PROGRAMS / "families", env={"LD_PRELOAD": f"{PROGRAMS}/libpretender.so"})
    assert_sees_what_is_kept(lab, target)


@pytest.mark.parametrize("preload", ALLOCATORS)
def test_memory_that_the_program_maps_itself(lab, preload):
    stacks, text = profile(lab, "heap", workload(lab, preload, PROGRAMS / "mapper"), [("map", 0)])
    live = collections.Counter()
    for stack, size in stacks:
        live[stack[-1]] += size / 2**20
    assert +live == dict(
        keep_whole=3, unmap_parts=5, remap=6, grow_older=2, reserve_and_commit=4, allocate=20
    )
    note = re.search(r"grew by (\S+) MiB.* (\S+) MiB is left", text)
    grown, unexplained = map(float, note.groups())
    assert 103 <= grown < 115 and unexplained == pytest.approx(grown - 40, abs=0.11)


def test_a_failed_new_in_a_program_that_keeps_its_own_list_of_modules(lab):
    Path("a.cpp").write_text(
        """#include <iostream>
        int main() {
            for (std::string line; std::cout << "done" << std::endl && getline(std::cin, line);)
                try { delete[] new char[1UL << 60]; } catch (std::bad_alloc &) {}
        }"""
    )
    run(need("g++"), "a.cpp")
    others = [system_library(name) for name in ("libunwind.so.1", "libjemalloc.so.2")]
    preload = ":".join(map(str, [PROGRAMS / "liblist-keeper.so", *others]))
    target = lab.obedient(PERCH, "allow", "env", f"LD_PRELOAD={preload}", "./a.out")
    with lab.recording("heap", target, "-o", "a.db") as recorder:
        target.do("throw")
    assert "own dl_iterate_phdr" in recorder.output()
