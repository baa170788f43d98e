"""heap must hook the definitions that the program really calls, and pair them up."""

import os
from pathlib import Path

import pytest
from harness import PERCH, perch, query, run, system_library
from hosting import LENIENT, build_library, host

HEADERS = ["-includestdlib.h", "-includesys/mman.h", "-fno-builtin"]


def build_versioned(name, source, script):
    Path("versions").write_text(script)
    build_library(name, source, flags=["-fno-builtin", "-Wl,--version-script=versions"])


def record_program(source, library, headers=HEADERS):
    Path("main.c").write_text(source)
    run("gcc", *LENIENT, *headers, "main.c", f"./lib{library}.so", "-o", "main")
    perch("heap", "--exact", "-o", "p.db", "--", "./main")


TWO_MALLOCS = """
    void *__libc_malloc(long);
    void *old(long size) { return __libc_malloc(size + 1); }
    void *new(long size) { return __libc_malloc(size); }
    __asm__(".symver old, malloc@V1; .symver new, malloc@@V2");
"""


@pytest.mark.parametrize("version", ["V1", "V2"])
def test_the_imported_one_of_two_versions_of_malloc_is_seen(lab, version):
    build_versioned("two", TWO_MALLOCS, "V1 {}; V2 {};")
    choice = f'__asm__(".symver malloc, malloc@{version}");'
    record_program(choice + "int main(void) { return !malloc(12345); }", "two")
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
    record_program("int main(void) { return !ask(); }", "unmapper")
    assert query("p.db", "SELECT sum(weight), sum(live_weight) FROM samples") == [(1 << 24, 0)]


TWO_FREES = """
    void new(void *block) { ((void (*)(void *))dlsym((void *)-1, "free"))(block); }
    void old(void *block) { new(block); }
    __asm__(".symver old, free@V1; .symver new, free@@V2");
"""


@pytest.mark.parametrize("version", ["V1", "V2"])
def test_either_version_of_a_wrapper_of_free_is_seen(lab, version):
    build_versioned("two", TWO_FREES, "V1 {}; V2 {};")
    choice = f'__asm__(".symver free, free@{version}");'
    record_program(choice + "int main(void) { free(malloc(12345)); return 0; }", "two")
    assert query("p.db", "SELECT sum(weight), sum(live_weight) FROM samples") == [(12345, 0)]


@pytest.mark.parametrize("name, version", [("munmap", ""), ("mmap", "V1"), ("malloc", "V1")])
def test_a_preloaded_wrapper_of_one_function_hides_nothing(lab, name, version):
    """Imports of libc's version pass over one that has a version of its own."""
    passing = f'((long (*)())dlsym((void *)-1, "{name}"))(a, b, c, d, e, f)'
    wrapper = f"long {name}(a, b, c, d, e, f) long a, b, c, d, e, f; {{ return {passing}; }}"
    build_versioned("wrapper", wrapper, version + " { global: *; };")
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
    pool = "char pool[99]; void *malloc(long size) { return pool; } void free(void *block) {}"
    build_versioned("pool", pool, "V1 { global: *; };")
    build_library("user", "void release(void *block) { free(block); }", "pool", flags=HEADERS)
    call = '((void (*)(void *))dlsym(dlopen("./libuser.so", RTLD_NOW), "release"))(malloc(12))'
    unused = "unused() { valloc(1), memalign(8, 1), aligned_alloc(8, 8), calloc(1, 1); }"
    record_program(f"{unused} int main(void) {{ {call}; return 0; }}", "pool")
    assert query("p.db", "SELECT weight, live_weight FROM samples") == [(12, 0)]


@pytest.mark.parametrize("name", ["calloc", "aligned_alloc"])
def test_an_allocator_with_versions_is_chosen_by_an_import_other_than_malloc(lab, name):
    pool = f"char pool[99]; void *malloc() {{ return pool; }} void *{name}() {{ return pool; }}"
    build_versioned("pool", pool, "V1 { global: *; };")
    record_program(f"void *{name}(); int main(void) {{ return !{name}(1L, 12L); }}", "pool")
    assert query("p.db", "SELECT weight FROM samples") == [(12,)]


def test_the_version_of_free_does_not_choose_among_those_of_malloc(lab):
    source = TWO_MALLOCS + "void free(void *block) {}"
    build_versioned("two", source, "V1 { global: free; }; V2 {};")
    record_program("int main(void) { free(malloc(12345)); return 0; }", "two")
    assert query("p.db", "SELECT sum(weight), sum(live_weight) FROM samples") == [(12345, 0)]


POOL = """
    char pool[99];
    void *malloc() { return pool; }
    void *aligned_alloc() { return pool; }
    void free() {}
"""


def test_an_import_without_a_version_chooses_the_allocator_too(lab):
    build_library("pool", POOL, flags=["-fno-builtin"])
    Path("main.c").write_text("int main(void) { return !malloc(12); }")
    run("gcc", *LENIENT, *HEADERS, "main.c", "./libpool.so", "-o", "main")
    build_versioned("pool", POOL, "V1 { global: *; };")
    perch("heap", "--exact", "-o", "p.db", "--", "./main")
    assert query("p.db", "SELECT weight FROM samples") == [(12,)]


def test_a_later_version_of_libcs_passes_over_an_allocator_too(lab):
    build_library("pool", "")
    main = "void *aligned_alloc(); int main(void) { return !aligned_alloc(8L, 16L); }"
    record_program(main, "pool", [*HEADERS, "-Wl,--no-as-needed"])
    build_versioned("pool", POOL, "V1 { global: *; };")
    perch("heap", "--exact", "-o", "p.db", "--", "./main")
    assert query("p.db", "SELECT weight FROM samples") == [(16,)]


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
    record_program("int main(void) { return mmap64(1, 2, 3, 4, 5, 6, 77L) != 77; }", "namesake", [])
