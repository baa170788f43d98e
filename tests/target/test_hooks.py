"""What the tools do inside a program must not change what the program does."""

import fcntl
import os
import re
import shutil
import signal
import types
from pathlib import Path

import pytest
from harness import (
    BUILD,
    PERCH,
    PROGRAMS,
    SOURCE,
    X86,
    calls_in,
    children_of,
    need,
    need_to_run,
    perch,
    query,
    run,
    threads_of,
    wait_for,
)
from hosting import (
    IN_FLIGHT,
    LENIENT,
    TOOLS,
    await_ticks,
    build_library,
    every_tool,
    hooking_tools,
    host,
    recording,
)


@pytest.mark.core
@pytest.mark.parametrize("name", ["trace", "heap", "cpu"])
def test_a_tool_imports_nothing(name):
    tool = BUILD / f"lib/perch/libperch-{name}.so"
    assert run(need("nm"), "-Du", tool).stdout == ""
    # The loader would look up even a function of the tool's own in the program first.
    relocations = run(need("readelf"), "-rW", tool).stdout.split()
    assert [r for r in relocations if r.startswith("R_") and not r.endswith("_RELATIVE")] == []


@every_tool
@pytest.mark.parametrize("sanitizer", ["address", "thread"])
def test_a_sanitized_program(lab, tool, sanitizer):
    # ThreadSanitizer cannot start where the kernel spreads addresses widely.
    target = host(lab, f"host-{sanitizer}", under=["setarch", "-R"])
    with recording(lab, tool, target):
        target.do("churn", 20000)
    target.do("churn", 1)
    assert "Sanitizer" not in target.output()
    table = "calls" if tool == "trace" else "samples"
    assert query(f"{tool}.db", f"SELECT count(*) > 0 FROM {table}") == [(1,)]


@every_tool
def test_a_program_that_has_forbidden_itself_the_cycle_counter(lab, tool):
    target = host(lab)
    target.do("forbid-counter", 2)
    # aarch64 has no such switch, and there every tool must work.
    is_forbidden = "cannot be forbidden" not in target.output()
    assert is_forbidden or not X86
    if tool == "trace" and is_forbidden:
        refusal = perch("trace", "-p", target.pid, "-d", "1s", status=None)
        assert refusal.returncode != 0 and "cycle counter" in refusal.stderr
    else:
        with recording(lab, tool, target):
            target.do("churn", 1000)
    target.do("churn", 1)


def test_heap_sets_no_floating_point_flag(lab):
    target = host(lab)
    with lab.recording("heap", target, "-o", "heap.db"):
        target.do("check-float-flags", 20000)
    assert query("heap.db", "SELECT count(*) > 0 FROM samples") == [(1,)]


def test_a_tail_call_from_a_coroutine_whose_return_address_is_zero(lab):
    target = host(lab)
    with recording(lab, "trace", target):
        target.do("coroutine", 0)
        target.do("coroutine", 0)
    assert calls_in("trace.db")["helper_jump"] == 2


@pytest.mark.skipif(not X86, reason="the return address is on the stack only on x86-64")
def test_a_tail_call_from_a_coroutine_without_a_return_address(lab):
    target = host(lab)
    with recording(lab, "trace", target):
        target.do("coroutine-at-top")
    assert calls_in("trace.db")["helper_jump"] == 1


@pytest.mark.core
@pytest.mark.parametrize("function", ["run_built_in", "run_copy"])
def test_generated_code_keeps_its_return_address(lab, function):
    target = host(lab)
    with lab.recording("trace", target, "-e", "helper_*", "-o", "a.db"):
        target.do("open libengine.so", os.RTLD_NOW)
        target.do(f"call libengine.so {function}", 3)
    assert "gave 1" in target.output()
    rows = query("a.db", "SELECT name, calls, timed FROM calls JOIN functions f ON f.id = function")
    assert sorted(rows) == [("helper_caller", 3, 0), ("helper_step", 3, 3)]


@every_tool
def test_the_name_of_a_tool_leads_to_no_file_of_the_programs(lab, tool):
    target = host(lab)
    with recording(lab, tool, target):
        target.do("look-up-module-files", 4)


@pytest.mark.core
@pytest.mark.skipif(" sve" not in Path("/proc/cpuinfo").read_text(), reason="this CPU has no SVE")
@pytest.mark.parametrize("words, calls", [([], 20), (["--slower-than", "0.001ms"], None)])
def test_a_result_in_a_wide_vector_stays_whole(lab, words, calls):
    target = host(lab)
    target.do("open libwide-vectors.so", os.RTLD_NOW)
    with recording(lab, "trace", target, *words):
        target.do("call libwide-vectors.so ask", 20)
    assert "gave 7" in target.output() and calls_in("trace.db").get("fill_vector") == calls


def test_heap_sees_a_free_through_the_programs_copy_of_a_variable(lab):
    target = host(lab)
    with recording(lab, "heap", target):
        target.do("free-by-variable", 100)
    target.do("expect-plain-variable")
    sums = "SELECT sum(count), sum(live_count) FROM samples WHERE weight = 777 * count"
    assert query("heap.db", sums) == [(100, 0)]


@pytest.mark.parametrize("call", ["malloc(9)", "realloc(malloc(1), 9)"])
def test_a_sanitizer_finds_the_callers_of_the_allocator(lab, call):
    Path("a.c").write_text(f"void forgive(void) {{ *(char *){call} = 0; }} main() {{ forgive(); }}")
    Path("forgiven").write_text("leak:forgive\n")
    run(need("gcc"), "-w", "-std=gnu89", "-include", "stdlib.h", "-fsanitize=address", "a.c")
    env = {"LSAN_OPTIONS": "suppressions=forgiven:use_stacks=0:use_registers=0"}
    output = perch(*TOOLS["heap"], "-o", "a.db", "--", "./a.out", env=env, status=None).stderr
    assert re.search(r"Suppressions used:.* 9 forgive", output, re.S)


@pytest.mark.parametrize("options, status", [("", 3), ("die_after_fork=0", 0)])
def test_a_child_that_thread_sanitizer_would_end_is_refused(lab, options, status):
    parent = host(lab, "host-thread", under=["setarch", "-R"], env={"TSAN_OPTIONS": options})
    # The agent's thread makes the parent a threaded one.
    with recording(lab, "timer", parent):
        parent.do("become-child")
    result = perch("heap", "-p", *children_of(parent.pid), "-d", 0, "-o", "a.db", status=status)
    assert ("die_after_fork=0" in result.stderr) == bool(status)
    parent.do("churn", 1)


def test_heap_refuses_a_program_that_checks_its_indirect_calls(lab):
    target = host(lab)
    target.do("open libcall-checker.so", os.RTLD_NOW)
    assert "(CFI)" in perch("heap", "-p", target.pid, "-d", 0, status=1).stderr


def test_libcs_constructors_are_not_run_ahead_of_their_turn(lab):
    target = lab.obedient(PROGRAMS / "starter", "stall")
    assert "still starting" in perch("heap", "-p", target.pid, "-d", 0, status=3).stderr
    target.do("go on")
    assert "<starter>" in target.output()
    perch("heap", "-p", target.pid, "-d", 0)


@pytest.mark.core
def test_a_musl_command_sets_its_canary_beside_the_agents_thread(lab):
    command = lab.obedient(PERCH, "heap", "-o", "a.db", "--", need(PROGRAMS / "families-musl"))
    await_ticks("a.db")
    command.do("use")


BLOCKER = """
int main(int count, char **words) {
    syscall(SYS_rt_sigprocmask, SIG_SETMASK, &(long){7L << 31}, 0, 8);
    execv(words[1], words + 1);
}
"""
CHANGER = """
static void *change(void *unused) { return (void *)(long)setgid(getgid()); }
int main(void) {
    pthread_t thread;
    for (char line[16]; write(1, "done\\n", 5) == 5 && read(0, line, sizeof line) > 0;)
        pthread_create(&thread, 0, change, 0), pthread_join(thread, 0);
}
"""


def test_libcs_signals_are_unblocked_as_by_the_programs_own_first_thread(lab):
    headers = [f"-include{name}.h" for name in ("unistd", "signal", "pthread", "sys/syscall")]
    for name, source in ("blocker", BLOCKER), ("changer", CHANGER):
        Path("a.c").write_text(source)
        run(need("gcc"), *headers, "a.c", "-o", name)
    target = lab.obedient(PERCH, "allow", "./blocker", "./changer")
    perch("heap", "-p", target.pid, "-d", 0)
    target.do("change")


EXITING = """
__attribute__((destructor)) static void linger(void) {
    for (char line[16]; write(1, "done\\n", 5) == 5 && read(0, line, sizeof line) > 0;) {}
}
int main(void) { char line[16]; write(1, "done\\n", 5); return read(0, line, sizeof line) < 0; }
"""


@every_tool
def test_a_tool_comes_back_when_musl_opens_no_more_libraries(lab, tool):
    Path("exiting.c").write_text(EXITING)
    run(need("musl-gcc"), "-w", "-includeunistd.h", "exiting.c", "-o", "exiting")
    target = lab.obedient(PERCH, "allow", "./exiting")
    for order in "exit", "go on":
        with recording(lab, tool, target):
            target.do(order)


@every_tool
def test_a_library_with_glibcs_name_is_not_asked_for_its_functions(lab, tool):
    Path("shim.c").write_text("int dl_iterate_phdr(void) { __builtin_trap(); }")
    [real] = re.findall(r"=> (\S+/libc\.so\.6)", run("ldd", PROGRAMS / "host").stdout)
    versions = set(re.findall(rb"GLIBC_[\w.]+", Path(real).read_bytes()))
    Path("versions").write_bytes(b"".join(version + b" {};\n" for version in versions))
    linking = "-shared", "-nostdlib", "-Wl,--version-script=versions"
    run(need("gcc"), *linking, "shim.c", "-o", "libc.so.6")
    loading = {"LD_LIBRARY_PATH": str(Path.cwd()), "LD_PRELOAD": f"libc.so.6 {real}"}
    target = host(lab, env=loading)
    with recording(lab, tool, target):
        target.do("churn", 10)
    target.do("churn", 10)


@hooking_tools
def test_a_closed_table_of_imports_is_passed_over(lab, tool):
    target = host(lab)
    target.do("open libtable-hider.so", os.RTLD_LAZY)
    target.do("call libtable-hider.so hide_table", 1)
    with recording(lab, tool, target):
        target.do("churn", 10)
    target.do("churn", 10)
    assert "gave 0" in target.output()


def test_no_call_is_timed_beside_an_unwinder_that_would_abort(lab):
    target = host(lab)
    with lab.recording("trace", target, "-e", "helper_step", "-o", "a.db") as recorder:
        target.do("churn", 3)
        target.do("open libold-unwinder.so", os.RTLD_NOW)
        target.do("call libold-unwinder.so __unw_add_dynamic_fde", 0)
        target.do("churn", 10)
    assert query("a.db", "SELECT calls, timed FROM calls") == [(13, 3)]
    assert "libunwind before 14" in " ".join(recorder.output().split())


def test_large_thread_locals_leave_the_agent_its_stack(lab):
    target = host(lab, env={"LD_PRELOAD": str(PROGRAMS / "libthread-locals.so")})
    with recording(lab, "heap", target):
        [agent] = [t["Pid"] for t in threads_of(target.pid) if t["Name"] == "perch-agent"]
        call = Path(f"/proc/{target.pid}/task/{agent}/syscall")
        pointer = int(wait_for(lambda: call.read_text().split()[-2:-1])[0], 16)
        starts = re.findall(r"^\w+", Path(f"/proc/{target.pid}/maps").read_text(), re.M)
    assert pointer - max(start for s in starts if (start := int(s, 16)) <= pointer) > 7 << 20


def test_heap_leaves_a_namesake_of_mremap_alone(lab):
    target = host(lab)
    target.do("open libown-mremap.so", os.RTLD_NOW | os.RTLD_DEEPBIND)
    with recording(lab, "heap", target):
        target.do("call libown-mremap.so ask", 1)
    assert "gave 3\n" in target.output()


@pytest.mark.core
def test_an_unwinder_gets_past_a_handler_that_ends_in_a_traced_call(lab):
    target = host(lab)
    with lab.recording("trace", target, "-e", "helper_unwind", "-o", "a.db"):
        target.do("unwind-from-handler")
    assert calls_in("a.db") == {"helper_unwind": 1}


@pytest.mark.parametrize(
    "words", [["heap"], TOOLS["heap"], TOOLS["timer"], [*TOOLS["trace"], "--slower-than", "1ms"]]
)
def test_a_stack_is_not_copied_through_a_guard_page(lab, words):
    target = host(lab)
    with lab.recording(words[0], target, *words[1:], "-o", "a.db"):
        target.do("churn-below-guard")
    names = query("a.db", "SELECT name FROM frames JOIN functions f ON f.id = function")
    assert ("churn_for_long",) in names


@pytest.mark.parametrize("words", [["heap"], TOOLS["timer"]])
def test_a_thread_in_a_sandbox_of_its_own_makes_no_system_call(lab, words):
    target = host(lab)
    target.do("start-sandboxed-thread")
    with lab.recording(words[0], target, *words[1:], "-o", "a.db") as recorder:
        recorder.while_alive(lambda: query("a.db", "SELECT 1 FROM samples"), "a sample")
        # By then the agent has stopped taking the loader's lock, for which libc itself would wait.
        await_ticks("a.db")
        target.do("look-up-in-sandbox")
    target.do("churn", 1)


def test_a_thread_in_a_sandbox_of_its_own_does_not_wait_for_room(lab):
    target = host(lab)
    target.do("start-sandboxed-thread")
    with recording(lab, "heap", target, status=1) as recorder:
        recorder.signal(signal.SIGSTOP)
        target.do("churn", 2000000)
        before = target.cpu_seconds()
        target.while_alive(lambda: target.cpu_seconds() > before + 0.1, "the thread to go on")
        recorder.signal(signal.SIGCONT)
    target.do("churn", 1)


def test_the_timer_on_a_stack_that_is_about_to_overflow(lab):
    target = host(lab)
    with recording(lab, "timer", target):
        target.do("compute-in-guard", 200)
    assert query("timer.db", "SELECT count(*) > 0 FROM samples") == [(1,)]


@pytest.mark.core
@hooking_tools
def test_constructors_keep_their_order(lab, tool):
    target = host(lab)
    with recording(lab, tool, target):
        target.do("open liblayer2.so", os.RTLD_NOW)


@hooking_tools
def test_a_lookup_never_waits_for_good_on_the_loaders_list(lab, tool):
    target = host(lab)
    with recording(lab, tool, target):
        target.do("callback", 5)


@pytest.mark.core
def test_a_reloaded_plugin_is_counted_each_time_and_unloaded_at_once(lab):
    target = host(lab)
    with recording(lab, "trace", target):
        target.do("reload", 300)
    assert calls_in("trace.db")["helper_step"] == 300


def test_two_tools_share_the_loaders_hooks_whichever_leaves_first(lab):
    target = host(lab)
    heap = recording(lab, "heap", target)
    heap.__enter__()
    with recording(lab, "trace", target):
        for leaving in [heap, None]:
            target.do("reload", 20)
            target.do("jump", 1)
            if leaving:
                leaving.__exit__(None, None, None)
    assert calls_in("trace.db")["helper_step"] == 40


@pytest.mark.core
def test_a_traced_function_that_jumps_to_the_loader(lab):
    target = host(lab)
    with recording(lab, "trace", target):
        target.do("jump", 3)
    calls = calls_in("trace.db")
    assert calls["helper_open"] == calls["helper_find_next"] == 3
    assert "helper" not in str(query("trace.db", IN_FLIGHT))


@pytest.mark.parametrize("squatter", ["squatter1", "squatter2", "squatter3"])
def test_an_allocator_is_seen_again_after_another_module_took_its_place(lab, squatter):
    target = host(lab)
    with recording(lab, "heap", target):
        for _ in range(2):
            target.do("open libplaced-allocator-user.so", os.RTLD_NOW)
            target.do("call libplaced-allocator-user.so ask", 100)
            target.do("close libplaced-allocator-user.so")
            target.do(f"open lib{squatter}.so", os.RTLD_NOW)
    assert query("heap.db", "SELECT sum(count) FROM samples WHERE weight = 10 * count") == [(200,)]


@pytest.mark.parametrize("action", ["callback", "open-briefly"])
def test_a_library_that_was_not_hooked_in_time_is_owned_up_to(lab, action):
    target = host(lab)
    with recording(lab, "trace", target) as recorder:
        target.do(action, 1)
        await_ticks("trace.db")
    assert "hooked up to 20 ms late" in recorder.output()


def test_a_new_function_is_not_hooked_before_its_jump_to_the_loader(lab):
    target = host(lab)
    words = "--pending", "-e", "open_for_caller", "-e", "rival", "-o", "a.db"
    with lab.recording("trace", target, *words):
        target.do("open libopener-user.so", os.RTLD_LAZY)
        wait_for(lambda: calls_in("a.db").get("open_for_caller", 0) > 2)
    target.do("churn", 1)


@pytest.mark.parametrize(
    "plugin, function, answer",
    [
        pytest.param("taker1", "compare", 2, marks=pytest.mark.core),
        ("taker2", "compare", 2),
        ("caller-of-ocaml", "is_own_caller", 1),
        ("caller-of-go", "is_own_caller", 1),
    ],
)
def test_an_address_that_the_program_looks_at_stays_the_same(lab, plugin, function, answer):
    target = host(lab)
    target.do(f"open lib{plugin}.so", os.RTLD_NOW)
    with recording(lab, "trace", target):
        target.do(f"call lib{plugin}.so {function}", 1)
    assert f"gave {answer}" in target.output()


@pytest.mark.skipif(not X86, reason="the flag works only on x86-64")
@pytest.mark.parametrize("folder", ["", "./"])
def test_a_patch_does_not_hide_that_an_address_is_taken(lab, folder):
    target = host(lab)
    perch("trace", "-p", target.pid, "-d", 0)
    plugin = folder + Path(shutil.copy(PROGRAMS / "libtaker-at-entry.so", ".")).name
    target.do(f"open {plugin}", os.RTLD_NOW)
    with lab.recording("trace", target, "--patch", "-e", "address_of_step", "-e", "helper_step"):
        target.do("open-briefly", 50)
        target.do(f"call {plugin} compare", 1)
    assert "gave 2" in target.output()


@pytest.mark.skipif(not X86, reason="the flag works only on x86-64")
def test_a_patched_library_that_a_filter_moves_is_not_taken_for_a_new_one(lab):
    plugin = Path(shutil.copy(PROGRAMS / "libtaker-at-entry.so", ".")).absolute()
    build_library("filter", "", flags=[f"-Wl,--auxiliary={plugin}"])
    target = host(lab)
    target.do(f"open {plugin}", os.RTLD_NOW)
    with lab.recording("trace", target, "--patch", "-e", "address_of_step", "-e", "helper_step"):
        target.do("open ./libfilter.so", os.RTLD_NOW)
        target.do(f"call {plugin} compare", 1)
    assert "gave 2" in target.output()


SLOW_SEARCH = """
    int la_version(int version) { return version; }
    char *la_objsearch(char *name) {
        if (!strcmp(name, "libdefiner.so")) usleep(200000);
        return name;
    }
"""


def test_a_plugin_is_hooked_although_a_tick_fell_between_it_and_its_dependency(lab):
    build_library("definer", "int rival(void) { return 1; }")
    build_library("asker", "int ask(void) { return rival(); }", "definer")
    build_library("slow", SLOW_SEARCH)
    target = host(lab, env={"LD_AUDIT": "./libslow.so"})
    with lab.recording("trace", target, "--pending", "-e", "rival", "-o", "a.db"):
        target.do("open ./libasker.so", os.RTLD_NOW)
        target.do("call ./libasker.so ask", 3)
    assert calls_in("a.db") == {"rival": 3}


REOPENER = """
    static void *plugin;
    int begin(void) { return !!dlsym(plugin = dlopen("./libplugin.so", RTLD_NOW), "work"); }
    int reopen(void) {
        int round;
        for (round = 0; round < ROUNDS; round++)
            dlclose(plugin), plugin = dlopen("./libplugin.so", RTLD_NOW);
        return !!OPEN;
    }
    int work(void) { return ((int (*)(void))dlsym(plugin, "work"))(); }
"""


@pytest.mark.parametrize(
    "rounds, last",
    [(1, 'dlopen("./libfilter.so", 2)'), (6, 'dlmopen(-1, "./libplugin.so", 2)')],
    ids=["filter", "namespace"],
)
def test_a_reopened_plugin_is_hooked_whatever_is_opened_next(lab, rounds, last):
    """The first takes its place at the end of the list. The second hides six unloads."""
    build_library("plugin", "int work(void) { return getppid(); }")
    build_library("filter", "", flags=["-Wl,--auxiliary=libhelper.so"])
    macros = "-D_GNU_SOURCE", f"-DROUNDS={rounds}", f"-DOPEN={last}"
    build_library("reopener", REOPENER, flags=macros)
    target = host(lab)
    target.do("open ./libreopener.so", os.RTLD_NOW)
    with lab.recording("trace", target, "--pending", "-e", "getppid", "-o", "a.db"):
        for function in "begin", "reopen", "work":
            target.do(f"call ./libreopener.so {function}", 1)
    assert calls_in("a.db") == {"getppid": 1}


FAR_APART = """
__attribute__((section(".far"), used)) static char far_away = 1;
int main(void) {
    for (char line[16]; write(1, "done\\n", 5) == 5 && read(0, line, sizeof line) > 0;)
        for (int i = 0; i < 100; i++) getppid();
}
"""


@pytest.mark.skipif(not X86, reason="the address is for x86-64")
def test_a_library_in_a_gap_of_the_program_is_not_taken_for_it(lab):
    """Without a limit on the stack, libraries go to lower addresses."""
    Path("far.c").write_text(FAR_APART)
    far = "-Wl,--section-start=.far=0x600000000000"
    run(need("gcc"), "-includeunistd.h", "-no-pie", far, "-o", "far", "far.c")
    need_to_run("prlimit", "--stack=unlimited", "true")
    target = lab.obedient("prlimit", "--stack=unlimited", "./far")
    target.do("bind")
    with lab.recording("trace", target, "-e", "getppid", "-o", "a.db"):
        target.do("call")
    assert calls_in("a.db") == {"getppid": 100}


GENERATED_IN_A_GAP = """
void *helper_caller(void);
__attribute__((section(".far"), used)) static void far_away(void) {}
static void *callback(void) { return helper_caller(); }
int main(void) {
    char line[16], *code = mmap(0, 1, 7, MAP_PRIVATE | MAP_ANONYMOUS | MAP_32BIT, -1, 0);
    __builtin_memcpy(code, "\\x50\\xff\\xd7\\x59\\xc3", 5); /* push, call *%rdi, pop, ret */
    while (write(1, "done\\n", 5) == 5 && read(0, line, sizeof line) > 0)
        if (((void *(*)(void *))code)(callback) != code + 3) return 1;
}
"""


@pytest.mark.skipif(not X86, reason="the code is for x86-64")
def test_generated_code_in_a_gap_of_the_program_keeps_its_return_address(lab):
    Path("far.c").write_text(GENERATED_IN_A_GAP)
    flags = "-O2", "-includeunistd.h", "-includesys/mman.h", "-no-pie", f"-L{PROGRAMS}", "-lhelper"
    linking = f"-Wl,--section-start=.far=0x7f000000,-rpath,{PROGRAMS}"
    run(need("gcc"), "far.c", *flags, linking, "-o", "far")
    target = lab.obedient("./far")
    with lab.recording("trace", target, "-e", "helper_caller", "-o", "a.db"):
        target.do("call")
    assert query("a.db", "SELECT calls, timed FROM calls") == [(1, 0)]


@pytest.mark.parametrize("words", [[], ["--patch"]][: 1 + X86], ids=str)
def test_a_late_library_without_a_plt_is_traced_also_by_a_relative_path(lab, words):
    target = host(lab)
    shutil.copy(PROGRAMS / "libasker-without-plt.so", ".")
    with lab.recording("trace", target, *words, "--pending", "-e", "rival", "-o", "a.db"):
        target.do("open ./libasker-without-plt.so", os.RTLD_NOW)
        target.do("call ./libasker-without-plt.so ask", 100)
    assert calls_in("a.db") == {"rival": 100}


@pytest.mark.skipif(not X86, reason="the flag works only on x86-64")
def test_a_patched_library_that_is_opened_again_is_traced_through_its_imports(lab):
    target = host(lab)
    target.do("open libplaced-asker.so", os.RTLD_NOW)
    with lab.recording("trace", target, "--patch", "-e", "rival", "-o", "a.db") as recorder:
        target.do("close libplaced-asker.so")
        target.do("open libplaced-asker.so", os.RTLD_NOW)
        target.do("call libplaced-asker.so ask", 100)
    assert "patched 1 function" in recorder.output() and calls_in("a.db") == {"rival": 100}


@pytest.mark.skipif(not X86, reason="the program is written for x86-64")
def test_calls_through_a_programs_stand_in_for_a_function_count_once(lab):
    need("ld.lld")
    Path("address.s").write_text("lea helper_step(%rip), %rax\n")
    source = ["-D_GNU_SOURCE", *SOURCE.glob("tests/target/programs/host*.c"), "address.s"]
    linking = ["-fuse-ld=lld", f"-L{PROGRAMS}", f"-Wl,-rpath,{PROGRAMS}", "-lhelper", "-lm"]
    run(need("gcc"), "-pie", "-fPIE", *source, *linking, "-o", "host")
    source = ["-DRELOADED", "-Dhost_unloads=own", SOURCE / "tests/target/programs/plugins.c"]
    Path("own.c").write_text("_Thread_local int own;\n")
    run(need("gcc"), "-shared", "-fPIC", "-fno-plt", *source, "own.c", "-o", "user.so")
    target = lab.obedient("./host")
    target.do("open ./user.so", os.RTLD_NOW)
    with recording(lab, "trace", target):
        target.do("call ./user.so step_once", 100)
    counts = "SELECT sum(calls) FROM calls JOIN functions f ON f.id = function WHERE name = ?"
    assert query("trace.db", counts, "helper_step") == [(100,)]


def test_frees_are_seen_beneath_a_wrapper_of_free_alone(lab):
    target = host(lab, env={"LD_PRELOAD": str(PROGRAMS / "libfree-wrapper.so")})
    # This one goes past the wrapper.
    target.do("open libprefixed-allocator.so", os.RTLD_NOW | os.RTLD_DEEPBIND)
    with recording(lab, "heap", target) as recorder:
        target.do("churn", 100)
        target.do("call libprefixed-allocator.so free_a_copy", 100)
    blocks = "SELECT sum(count) >= 100, sum(live_count) FROM samples WHERE weight = ? * count"
    assert query("heap.db", blocks, 15) == query("heap.db", blocks, 4096) == [(1, 0)]
    assert "looked up free" not in recorder.output()


def test_a_free_through_a_pointer_is_owned_up_to(lab):
    target = host(lab)
    with recording(lab, "heap", target) as recorder:
        target.do("open libfree-seeker.so", os.RTLD_NOW)
        target.do("call libfree-seeker.so free_by_pointer", 1)
    assert "looked up free" in recorder.output()


def test_a_plugin_whose_own_malloc_is_not_in_use(lab):
    target = host(lab)
    target.do("open libidle-allocator.so", os.RTLD_NOW)
    with recording(lab, "heap", target):
        target.do("call libidle-allocator.so free_a_copy", 100)
    copies = "SELECT sum(count), sum(live_count) FROM samples WHERE weight = 15 * count"
    assert query("heap.db", copies) == [(100, 0)]


def test_a_module_with_a_second_allocator_is_seen_to_free(lab):
    target = host(lab)
    target.do("open libprefixed-allocator.so", os.RTLD_NOW)
    with recording(lab, "heap", target):
        target.do("call libprefixed-allocator.so free_a_copy", 100)
    copies = "SELECT sum(count), sum(live_count) FROM samples WHERE weight = 15 * count"
    assert query("heap.db", copies) == [(100, 0)]


@hooking_tools
def test_the_environment_is_not_searched_while_it_may_change(lab, tool):
    target = host(lab)
    target.do("spoil-environment")
    with recording(lab, tool, target):
        target.do("churn", 1)


@pytest.mark.parametrize("first, second", [("trace", "heap"), ("heap", "trace")])
def test_a_child_with_one_tools_idle_hooks_takes_the_other(lab, first, second):
    parent = host(lab)
    with recording(lab, first, parent):
        parent.do("become-child")
    [child] = children_of(parent.pid)
    with recording(lab, second, types.SimpleNamespace(pid=child)):
        parent.do("churn", 100)
    if second == "trace":
        assert calls_in("trace.db")["malloc"] == 100
    else:
        assert query("heap.db", "SELECT sum(count), sum(live_count) FROM samples") == [(100, 0)]


def test_a_call_that_jumps_to_the_loader_after_the_detach(lab):
    target = host(lab)
    with recording(lab, "trace", target):
        target.send("jump-later 0")
        target.expect("waiting")
    target.do("now")


MIGRANT = """
static ucontext_t coroutine, scheduler;
static char stack[1 << 17];
static void yield(void) { swapcontext(&coroutine, &scheduler); }
static void body(void) { first(yield), second(yield); }
static void *step(void *unused) { return swapcontext(&scheduler, &coroutine), unused; }
int main(void) {
    pthread_t thread;
    getcontext(&coroutine);
    coroutine.uc_stack = (stack_t){stack, 0, sizeof stack}, coroutine.uc_link = &scheduler;
    makecontext(&coroutine, body, 0);
    step(0), pthread_create(&thread, 0, step, 0), pthread_join(thread, 0), step(0);
    return 0;
}
"""


def test_a_return_on_another_thread_is_not_booked_to_the_call_that_was_left_there(lab):
    build_library("two", "first(back) int back(); { back(); } second(back) int back(); { back(); }")
    Path("main.c").write_text(MIGRANT)
    run("gcc", *LENIENT, "-includeucontext.h", "-includepthread.h", "main.c", "./libtwo.so")
    perch("trace", "-e", "first", "-e", "second", "-o", "a.db", "--", "./a.out")
    assert query("a.db", "SELECT calls, timed FROM calls") == [(1, 0), (1, 0)]


def test_one_of_many_coroutines_jumps_to_the_loader_after_the_detach(lab):
    target = host(lab)
    with lab.recording("trace", target, "-e", "helper_*"):
        target.do("suspend-openers", 126)
    target.do("resume-first-opener")


def test_a_call_that_a_child_has_inherited_jumps_to_the_loader_after_another_trace(lab):
    target = host(lab)
    with lab.recording("trace", target, "-e", "helper_*"):
        target.do("suspend-openers", 1)
        target.do("become-child")
    perch("trace", "-p", *children_of(target.pid), "-e", "helper_step", "-d", 0, "-o", "a.db")
    target.do("resume-first-opener")


def test_a_library_that_no_lookup_follows_is_owned_up_to(lab):
    target = host(lab)
    with recording(lab, "trace", target) as recorder:
        target.do("open libasker1.so", os.RTLD_NOW)
        await_ticks("trace.db")
    assert "no dlsym after them (2)" in recorder.output()


@hooking_tools
def test_a_child_that_ran_no_fork_handler_can_be_attached_to(lab, tool):
    parent = host(lab)
    with recording(lab, tool, parent):
        parent.do("become-raw-child")
    [child] = children_of(parent.pid)
    with recording(lab, tool, types.SimpleNamespace(pid=child)):
        parent.do("read-filled")
    parent.do("read-filled")


def test_a_child_that_ran_no_fork_handler_keeps_its_own_timers(lab):
    parent = host(lab)
    with recording(lab, "timer", parent):
        await_ticks("timer.db")
        parent.do("become-raw-child")
    [child] = children_of(parent.pid)
    parent.do("keep-timer", 0)
    with recording(lab, "timer", types.SimpleNamespace(pid=child)):
        parent.do("churn", 20000)
    parent.do("keep-timer", 1)


def test_a_busy_thread_is_not_shown_in_a_call_that_it_jumped_out_of(lab):
    target = host(lab)
    with lab.recording("trace", target, "-e", "helper_*", "-o", "a.db"):
        target.do("jump-and-spin")
        wait_for(lambda: query("a.db", "SELECT duration_ns FROM processes")[0][0] > 7e8)
    assert query("a.db", IN_FLIGHT) == []


@hooking_tools
def test_a_table_that_the_program_made_writable_stays_so(lab, tool):
    def protections():
        return re.findall(r"(.*) r(.).*/host\n", Path(f"/proc/{target.pid}/maps").read_text())

    target = host(lab)
    target.do("unprotect")
    before = protections()
    with recording(lab, tool, target):
        assert protections() == before
    assert protections() == before


@hooking_tools
def test_a_child_forked_by_a_handler_in_the_middle_of_a_hook(lab, tool):
    target = host(lab)
    with recording(lab, tool, target, status=None):
        target.do("fork-in-handler", 40)


@hooking_tools
def test_a_child_keeps_what_its_own_fork_handler_has_mapped(lab, tool):
    target = host(lab)
    target.do("map-in-children", 0)
    with recording(lab, tool, target, status=None):
        target.do("fork-in-crowd", 40)


def test_a_child_does_not_keep_the_file_that_the_agent_is_reading(lab):
    def has_file(pid):
        return "liblarge" in run("ls", "-l", f"/proc/{pid}/fd", status=None).stdout

    target = host(lab)
    with recording(lab, "trace", target):
        [agent] = [t["Pid"] for t in threads_of(target.pid) if t["Name"] == "perch-agent"]
        brake = lab.start(
            *(need("strace"), "-o", "/dev/null", "-p", agent, "-e", "trace=pread64"),
            *("-e", "inject=pread64:delay_enter=100s"),
        ).expect("attached")
        target.do("open liblarge.so", os.RTLD_NOW)
        wait_for(lambda: has_file(target.pid))
        target.do("become-child")
        assert not has_file(*children_of(target.pid))
        brake.end()


def test_a_librarys_name_that_has_come_to_mean_a_locked_file_is_not_opened(lab):
    target = host(lab)
    target.do(f"open-by-descriptor {PROGRAMS}/liblarge.so", 0)
    with recording(lab, "trace", target):
        target.do("churn", 1)
    with open("locked", "w") as file, pytest.raises(BlockingIOError):
        fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)


def test_code_that_the_program_has_unmapped_is_not_read(lab):
    target = host(lab)
    target.do("open libcode-hider.so", os.RTLD_NOW)
    target.do("call libcode-hider.so hide_code", 1)
    with recording(lab, "trace", target):
        target.do("churn", 1)


def test_variables_that_the_program_has_closed_are_not_read(lab):
    target = host(lab)
    target.do("open libdata-hider.so", os.RTLD_NOW)
    target.do("call libdata-hider.so hide_data", 1)
    with recording(lab, "heap", target):
        target.do("churn", 1)
    target.do("churn", 1)
    assert "gave 0" in target.output()


def test_a_namesake_of_a_watched_function_keeps_its_arguments(lab):
    target = host(lab)
    target.do("open libown-prlimit.so", os.RTLD_NOW | os.RTLD_DEEPBIND)
    with lab.recording("trace", target, "-f", "-e", "helper_step"):
        target.do("call libown-prlimit.so ask", 1)
    assert "gave 1109" in target.output()


def test_more_imports_than_pytorch_has_trace_after_trace(lab):
    target = host(lab)
    target.do("open libmany.so", os.RTLD_LAZY)
    for _ in range(2):
        with recording(lab, "trace", target):
            target.do("call libmany.so call_all", 1)
        counts = [n for name, n in calls_in("trace.db").items() if name.startswith("many_")]
        assert counts == [1] * 40000
