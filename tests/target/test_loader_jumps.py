"""A traced function that ends in a jump to the loader must not show it a thunk as its caller.

From a thunk, the next definition of a name would be sought after the tool, where there is none.
"""

import os
import re
from pathlib import Path

import pytest
from harness import PERCH, PROGRAMS, X86, children_of, need, perch, query, run, wait_for
from hosting import LENIENT, build_library, host, recording

TIMED_CALLS = "SELECT name, timed FROM calls JOIN functions f ON f.id = function"
JUMPER = """
    int mark;
    static void *jump(void) { return dlsym(RTLD_NEXT, "mark"); }
    void *find_next(void) { return jump(); }
    void *find_next_later(void) { static char line[9]; read(0, line, 9); return jump(); }
    static int first_variable = 1;
    long table(void) { return (long)&first_variable & -getpagesize(); }
    int seal(void) { return mprotect(table(), 1, 1); }
"""
OPTIMIZED = ["-O2", "-D_GNU_SOURCE"]
USER = "void *find_next(void); int ask(void) { return find_next() && getppid() + 1; }"
PROGRAM = """
    void *find_next(void), *find_next_later(void), *table(void), *volatile address;
    int main(void) {
        char line[9];
        PREPARE;
        while (write(1, "done\\n", 5) && read(0, line, sizeof line) > 0)
            ASK, fflush(0);
    }
"""


def start_program(lab, *flags, prepare="", ask='printf("gave %d\\n", !!find_next())', by="gcc"):
    Path("main.c").write_text(PROGRAM.replace("PREPARE", prepare).replace("ASK", ask))
    linking = "-L.", f"-Wl,-rpath,{Path.cwd()}", "-ljumper"
    run(need(by), *LENIENT, *flags, "main.c", *linking, "-o", "main")
    return lab.obedient(PERCH, "allow", "./main")


def assert_keeps_its_caller(lab, target):
    with lab.recording("trace", target, "-e", "find_next", "-o", "a.db"):
        target.do("ask")
    assert "gave 1" in target.output()
    assert query("a.db", TIMED_CALLS) == [("find_next", 0)]


@pytest.mark.parametrize("obstacle", ["none", "sealed", "auditor"])
def test_only_a_module_whose_import_cannot_be_hooked_goes_untimed(lab, obstacle):
    build_library("jumper", JUMPER, flags=OPTIMIZED)
    build_library("user", USER, "jumper")
    is_audited = obstacle == "auditor"
    target = host(lab, env={"LD_AUDIT": f"{PROGRAMS}/libauditor.so"} if is_audited else {})
    target.do("open ./libjumper.so", os.RTLD_LAZY if is_audited else os.RTLD_NOW)
    target.do("open ./libuser.so", os.RTLD_NOW)
    if obstacle == "sealed":
        target.do("call ./libjumper.so seal", 1)
    with recording(lab, "trace", target) as recorder:
        target.do("call ./libuser.so ask", 1)
    assert re.findall(r"gave (\d+)", target.output())[-1] == "1"
    timed = dict(query("trace.db", TIMED_CALLS))
    assert (timed["find_next"], timed["getppid"]) == (0, 1)
    assert ("but not timed" in " ".join(recorder.output().split())) == (obstacle != "none")


def test_a_module_whose_imports_are_not_read(lab):
    need("ld.lld")
    flags = *OPTIMIZED, "-fuse-ld=lld", "-Wl,-z,rel"
    build_library("jumper", JUMPER, compiler="musl-gcc", flags=flags)
    assert_keeps_its_caller(lab, start_program(lab, by="musl-gcc"))


def test_a_module_that_takes_the_loaders_address(lab):
    source = JUMPER + "void *address_of_dlsym(void) { return dlsym; }"
    build_library("jumper", source, flags=[*OPTIMIZED, "-fno-plt"])
    assert_keeps_its_caller(lab, start_program(lab))


def test_a_module_whose_table_is_closed_at_the_attach(lab):
    build_library("jumper", JUMPER, flags=OPTIMIZED)
    close = "mprotect(address, 1, 0)"
    prepare = f"address = table(), {close}"
    ask = f'mprotect(address, 1, 3), printf("gave %d\\n", !!find_next()), {close}'
    assert_keeps_its_caller(lab, start_program(lab, "-Wl,-z,now", prepare=prepare, ask=ask))


@pytest.mark.skipif(not X86, reason="the stand-in for a function is only on x86-64")
def test_a_jump_through_the_programs_stand_in_after_the_detach(lab):
    build_library("jumper", JUMPER, flags=[*OPTIMIZED, "-fno-plt"])
    ask = 'write(1, "done\\n", 5), printf("gave %d\\n", !!find_next_later())'
    target = start_program(lab, "-fno-pic", "-no-pie", prepare="address = dlsym", ask=ask)
    with lab.recording("trace", target, "-e", "find_next_later", "-o", "a.db"):
        target.do("begin")
        wait_for(lambda: query("a.db", TIMED_CALLS))
    target.do("end")
    assert "gave 1" in target.output()


def test_the_loader_under_the_name_of_an_indirect_function(lab):
    indirect = """
        int mark;
        static void *choose(void) { return dlsym; }
        void *look_up(void *, char *) __attribute__((ifunc("choose")));
    """
    build_library("jumper", indirect)
    ask = '({ void *look_up(); printf("gave %d\\n", !!look_up(-1L, "mark")); })'
    target = start_program(lab, "-Wl,-z,lazy", ask=ask)
    with lab.recording("trace", target, "-e", "*", "-o", "a.db"):
        target.do("ask")
    assert "gave 1" in target.output()


FORKER = """
    int mark;
    void *fork_and_find(void) {
        static char line[9];
        if (_Fork()) wait(0), _exit(0);
        prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
        write(1, "child\\n", 6), read(0, line, sizeof line);
        return dlsym(RTLD_NEXT, "mark");
    }
"""


def test_a_call_that_a_fork_without_handlers_has_copied_jumps_after_another_trace(lab):
    build_library("jumper", FORKER, flags=[*OPTIMIZED, "-includesys/prctl.h"])
    ask = '({ void *fork_and_find(); printf("gave %d\\n", !!fork_and_find()); })'
    target = start_program(lab, ask=ask)
    with lab.recording("trace", target, "-e", "fork_and_find", "-o", "a.db"):
        target.send("fork")
        target.expect("child")
    [child] = children_of(target.pid)
    perch("trace", "-p", child, "-e", "read", "-d", 0, "-o", "b.db")
    target.send("go on")
    assert "gave 1" in target.expect("gave").output()
