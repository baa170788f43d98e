"""A hooked import must lead where the loader would have bound it."""

import os
import random
import re
import shutil
import signal
from pathlib import Path

import pytest
from harness import (
    PERCH,
    PROGRAMS,
    SOURCE,
    X86,
    calls_in,
    children_of,
    need,
    perch,
    query,
    run,
    system_library,
    threads_of,
    wait_for,
)
from hosting import LENIENT, await_ticks, build_library, every_tool, hooking_tools, host, recording


def test_the_namesake_of_a_dependency_stays_loaded_while_it_is_used(lab):
    target = host(lab)
    namesake = PROGRAMS / "namesake2/libnamesake.so"
    target.do(f"open {namesake}", os.RTLD_LAZY | os.RTLD_GLOBAL)
    target.do("open libnamesake-asker.so", os.RTLD_LAZY)
    with recording(lab, "trace", target):
        target.do("call libnamesake-asker.so ask", 1)
        target.do(f"close {namesake}")
        target.do("call libnamesake-asker.so ask", 1)
    assert re.findall(r"gave (\d+)", target.output()) == ["20", "20"]


def test_a_slot_does_not_get_the_lazy_value_of_a_plugin_that_has_gone(lab):
    target = host(lab)
    heap = recording(lab, "heap", target)
    heap.__enter__()
    with recording(lab, "trace", target):
        target.do("open libtwin1.so", os.RTLD_LAZY)
        target.do("call libtwin1.so use_import", 1)
        target.do("close libtwin1.so")
        target.do("open libtwin2.so", os.RTLD_NOW)
        target.do("call libtwin2.so use_import", 1)
        heap.__exit__(None, None, None)
    target.do("call libtwin2.so use_import", 1)
    assert re.findall(r"gave (\d+)", target.output()) == ["2", "1", "1"]


@hooking_tools
@pytest.mark.parametrize("preload", ["", "libjemalloc.so.2"])
def test_a_plugin_keeps_its_own_allocator(lab, tool, preload):
    target = host(lab, env={"LD_PRELOAD": preload and str(system_library(preload))})
    target.do("open libpool-user.so", os.RTLD_LAZY | os.RTLD_DEEPBIND)
    with recording(lab, tool, target) as recorder:
        target.do("call libpool-user.so use_pool", 100)
    assert "gave 101" in target.output()
    assert ("a second definition" in recorder.output()) == (tool == "heap")


@pytest.mark.parametrize("seed", [pytest.param(0, marks=pytest.mark.core), *range(1, 12)])
def test_lazy_slots_are_bound_as_the_loader_would(lab, seed):
    chance = random.Random(seed)
    names = [f"lib{kind}{number}.so" for kind in ["asker", "definer"] for number in [1, 2, 3]]
    chance.shuffle(names)
    ways = [0, 0, os.RTLD_GLOBAL, os.RTLD_DEEPBIND]
    opens = [(f"open {name}", os.RTLD_LAZY | chance.choice(ways)) for name in names]
    asks = [(f"call libasker{number}.so ask", 5) for number in [1, 2, 3]]
    plain, traced = host(lab), host(lab)
    for order in opens + asks:
        plain.do(*order)
    for order in opens:
        traced.do(*order)
    with recording(lab, "trace", traced) as recorder:
        for order in asks:
            traced.do(*order)
    assert traced.output() == plain.output()
    # A definition outside the plugin's own dependencies is left for the loader to bind.
    own = sum(f"asker{number}.so gave {number}0" in plain.output() for number in [1, 2, 3])
    assert 5 * own <= calls_in("trace.db").get("rival", 0) <= 15
    assert (own < 3) == bool(re.search("not bound yet.*rival", recorder.output()))


@pytest.mark.parametrize("calls_before, answer", [(0, 20), (1, 10)])
def test_a_global_definition_wins_until_the_first_call(lab, calls_before, answer):
    target = host(lab)
    target.do("open libasker1.so", os.RTLD_LAZY)
    with recording(lab, "trace", target):
        target.do("call libasker1.so ask", calls_before)
        target.do("open libdefiner2.so", os.RTLD_LAZY | os.RTLD_GLOBAL)
        target.do("call libasker1.so ask", 1)
    target.do("call libasker1.so ask", 1)
    assert re.findall(r"gave (\d+)", target.output())[1:] == [str(answer)] * 2


@pytest.mark.parametrize("calls_before, answer", [(0, 20), (1, 10)])
@pytest.mark.parametrize("comes", ["under heap", "after heap"])
def test_a_global_allocator_wins_until_the_first_call(lab, comes, calls_before, answer):
    target = host(lab)
    target.do("open liballocator-user.so", os.RTLD_LAZY)
    with recording(lab, "heap", target) as recorder:
        target.do("call liballocator-user.so ask", calls_before)
        if comes == "under heap":
            target.do("open liballocator2.so", os.RTLD_LAZY | os.RTLD_GLOBAL)
    target.do("open liballocator2.so", os.RTLD_LAZY | os.RTLD_GLOBAL)
    target.do("call liballocator-user.so ask", 1)
    assert re.findall(r"gave (\d+)", target.output())[1:] == [str(answer)]
    assert "after their first call" in recorder.output()


@pytest.mark.parametrize("way", ["dlmopen", "child", "later child"])
def test_a_global_definition_wins_however_it_comes(lab, way):
    target = host(lab)
    target.do("open libasker1.so", os.RTLD_LAZY)
    verb = "open-in-base" if way == "dlmopen" else "open"
    with recording(lab, "trace", target):
        if way != "dlmopen":
            target.do("become-child")
        if way == "later child":
            perch("trace", "-p", *children_of(target.pid), "-e", "*", "-d", 0, "-o", "a.db")
        target.do(f"{verb} libdefiner2.so", os.RTLD_LAZY | os.RTLD_GLOBAL)
        target.do("call libasker1.so ask", 1)
    assert "gave 20" in target.output()


@pytest.mark.parametrize("during", ["the attach", "a tick"])
def test_a_global_definition_wins_if_it_comes_while_the_import_is_hooked(lab, during):
    target = host(lab)
    if during == "the attach":
        target.do("open libslow-asker.so", os.RTLD_LAZY)
    recorder = lab.start(PERCH, "trace", "-p", target.pid, "-e", "*", "-o", "a.db")
    if during == "a tick":
        recorder.expect("perch: recording")
        target.do("open libslow-asker.so", os.RTLD_LAZY)
    target.expect("resolving")
    target.do("open libdefiner2.so", os.RTLD_LAZY | os.RTLD_GLOBAL)
    target.do("call libslow-asker.so ask", 1)
    assert "gave 20" in target.output()


def test_a_global_definition_wins_if_it_comes_during_the_detach(lab):
    target = host(lab)
    target.do("open libasker1.so", os.RTLD_LAZY)
    with recording(lab, "trace", target, status=None) as recorder:
        [agent] = [t["Pid"] for t in threads_of(target.pid) if t["Name"] == "perch-agent"]
        # The agent then pauses each time that it hands the loader's lock to the program.
        brake = lab.start(
            *(need("strace"), "-p", agent, "-e", "trace=futex,mprotect"),
            *("-e", "inject=futex,mprotect:delay_exit=100ms"),
        ).expect("attached")
        recorder.signal(signal.SIGINT)
        # The program comes first, and its table is read-only again once its hooks are gone.
        brake.expect("PROT_READ)")
        target.send(f"open libdefiner2.so {os.RTLD_LAZY | os.RTLD_GLOBAL}")
        target.send("call libasker1.so ask 1")
        target.expect("gave")
        brake.end()
    assert "gave 20" in target.output()


@pytest.mark.parametrize(
    "action, answer",
    [
        ("ask-after-unseen-open", 20),
        ("ask-after-global-open", 10),
        pytest.param("ask-under-loader-lock", 20, marks=pytest.mark.core),
    ],
)
def test_a_first_call_right_after_a_global_open(lab, action, answer):
    target = host(lab)
    target.do("keep-ask", 0)
    with recording(lab, "trace", target) as recorder:
        target.do(action, 100)
    assert f"gave {answer}" in target.output()
    if answer == 10:
        assert calls_in("trace.db")["rival"] == 100
    else:
        assert re.search("not bound yet.*rival|left to the loader", recorder.output())


def test_a_first_call_after_a_close_has_changed_the_search_order(lab):
    target = host(lab)
    target.do("open libreorderer.so", os.RTLD_LAZY)
    target.do("keep-ask", 1)
    with recording(lab, "trace", target):
        target.do("ask-after-close", 100)
    assert "gave 10" in target.output()
    assert calls_in("trace.db")["rival"] == 100


def test_a_first_call_after_the_deeply_bound_plugin_that_brought_it_has_gone(lab):
    target = host(lab)
    target.do("open libdeep-root.so", os.RTLD_LAZY | os.RTLD_DEEPBIND)
    target.do("open libhost-asker.so", os.RTLD_LAZY)
    with lab.recording("trace", target, "-e", "gethostid"):
        target.do("close libdeep-root.so")
        target.do("call libhost-asker.so ask", 1)
    assert "gave 142" in target.output()


def test_a_call_that_is_left_to_the_loader_in_a_module_linked_by_mold(lab):
    need("mold")
    source = ["-DASKER", "-DBUSY_ASKER", SOURCE / "tests/target/programs/plugins.c"]
    linking = ["-fuse-ld=mold", "-Wl,-z,lazy", f"-L{PROGRAMS}", "-ldefiner1"]
    run(need("gcc"), "-shared", "-fPIC", *source, *linking, "-o", "libasker1.so")
    target = host(lab, env={"LD_LIBRARY_PATH": f"{Path.cwd()}:{PROGRAMS}"})
    target.do("keep-ask", 0)
    assert str(Path.cwd()) in Path(f"/proc/{target.pid}/maps").read_text()
    with recording(lab, "trace", target):
        target.do("ask-under-loader-lock", 1)
    assert "gave 20" in target.output()


def test_calls_before_the_loader_has_bound_an_import_are_owned_up_to(lab):
    target = host(lab)
    target.do("open libdefiner2.so", os.RTLD_LAZY | os.RTLD_GLOBAL)
    target.do("open libasker1.so", os.RTLD_LAZY)
    with lab.recording("trace", target, "-o", "a.db") as recorder:
        wait_for(lambda: target.do("call libasker1.so ask", 1) or "rival" in calls_in("a.db"))
    assert "left to the loader" in recorder.output()


@pytest.mark.parametrize("words", [[], ["--pending", "-e", "*@libdefiner2.so"]])
def test_an_import_that_waits_for_the_loader_is_named(lab, words):
    target = host(lab)
    target.do("open libdefiner2.so", os.RTLD_LAZY | os.RTLD_GLOBAL)
    target.do("open libasker1.so", os.RTLD_LAZY)
    text = perch("trace", "-p", target.pid, *words, "-d", 0, status=None).stdout
    assert re.search("not bound yet.*rival", text)


def test_a_first_call_after_a_global_library_was_replaced_in_its_place(lab):
    shutil.copy(PROGRAMS / "libplaced-allocator.so", "swapped.so")
    shutil.copy(PROGRAMS / "libsquatter1.so", "next.so")
    target = host(lab)
    target.do("open ./swapped.so", os.RTLD_LAZY | os.RTLD_GLOBAL)
    target.do("keep-ask", 0)
    with recording(lab, "trace", target):
        target.do("ask-after-swap", 1)
    assert "gave 0" in target.output()


def test_a_global_definition_wins_over_one_that_resolves_into_libc(lab):
    target = host(lab)
    target.do("open libforwarded-asker.so", os.RTLD_LAZY)
    with recording(lab, "trace", target):
        target.do("open libdefiner2.so", os.RTLD_LAZY | os.RTLD_GLOBAL)
        target.do("call libforwarded-asker.so ask", 1)
    assert "gave 20" in target.output()


def test_a_hook_comes_back_after_a_stalled_thread_has_bound_its_slot(lab):
    target = host(lab, env={"LD_PRELOAD": str(PROGRAMS / "libstalling-asker.so")})
    target.do("call libstalling-asker.so stall", 1)
    with recording(lab, "trace", target.expect("stalled")):
        await_ticks("trace.db")
        target.do("call libstalling-asker.so let_go", 1)
        ask = "call libstalling-asker.so ask"
        wait_for(lambda: target.do(ask, 1) or "rival" in calls_in("trace.db"))


def test_calls_are_counted_after_a_global_open_that_loads_nothing(lab):
    target = host(lab)
    target.do("open libasker1.so", os.RTLD_LAZY)
    with recording(lab, "trace", target):
        target.do("open libhelper.so", os.RTLD_LAZY | os.RTLD_GLOBAL)
        target.do("call libasker1.so ask", 5)
    assert calls_in("trace.db")["rival"] == 5


def test_an_import_that_the_program_has_redirected_stays_so(lab):
    target = host(lab)
    target.do("open libmocker.so", os.RTLD_LAZY)
    target.do("call libmocker.so install_mock", 1)
    with recording(lab, "trace", target):
        target.do("call libmocker.so call_mock", 1)
    target.do("call libmocker.so call_mock", 1)
    assert re.findall(r"gave (\d+)", target.output()) == ["42"] * 3


@pytest.mark.parametrize("mock, name", [("distant", "helper_step"), ("time", "time")])
def test_the_program_finds_its_own_hook_in_the_slot(lab, mock, name):
    target = host(lab)
    target.do("open libmocker.so", os.RTLD_LAZY)
    target.do(f"call libmocker.so install_{mock}_mock", 1)
    with recording(lab, "trace", target) as recorder:
        target.do(f"call libmocker.so has_{mock}_mock", 1)
    assert re.findall(r"gave (\d+)", target.output()) == ["1", "1"]
    assert re.search(f"a hook of its own.*{name}", recorder.output())


def test_an_allocators_import_that_is_left_to_the_loader_is_owned_up_to(lab):
    target = host(lab, env={"LD_DYNAMIC_WEAK": "1"})
    target.do("open libprefixed-allocator.so", os.RTLD_LAZY)
    assert "after their first call" in perch("heap", "-p", target.pid, "-d", 0, "-o", "a.db").stdout


def test_a_slot_is_lazy_again_after_the_detach(lab):
    target = host(lab)
    target.do("open libasker1.so", os.RTLD_LAZY)
    perch("trace", "-p", target.pid, "-e", "rival", "-d", 0, "-o", "a.db")
    target.do("open libdefiner2.so", os.RTLD_LAZY | os.RTLD_GLOBAL)
    target.do("call libasker1.so ask", 1)
    assert "gave 20" in target.output()


def test_a_slot_that_heap_has_bound_is_not_left_to_the_loader_again(lab):
    target = host(lab, env={"LD_DEBUG": "bindings"})
    target.do("open libprefixed-allocator.so", os.RTLD_LAZY)
    with recording(lab, "heap", target):
        target.do("call libprefixed-allocator.so free_a_copy", 1)
    target.do("call libprefixed-allocator.so free_a_copy", 1)
    bound = re.findall(r"file \S*prefixed-allocator.so .* symbol `(\w+)'", target.output())
    assert "strdup" in bound and "free" not in bound


def test_a_recursion_through_two_guessed_slots_counts_once(lab):
    target = host(lab)
    target.do("open libdescender-user.so", os.RTLD_LAZY)
    with lab.recording("trace", target, "-e", "descend", "-o", "a.db"):
        target.do("call libdescender-user.so ask", 1)
    assert query("a.db", "SELECT sum(calls), sum(total_ns) = max(max_ns) FROM calls") == [(4, 1)]


def test_a_loader_that_binds_each_call_anew_is_left_to_it(lab):
    target = host(lab, env={"LD_BIND_NOT": "1"})
    target.do("open libasker1.so", os.RTLD_LAZY)
    with lab.recording("trace", target, "-e", "rival"):
        target.do("call libasker1.so ask", 1)
        target.do("open libdefiner2.so", os.RTLD_LAZY | os.RTLD_GLOBAL)
        target.do("call libasker1.so ask", 1)
    assert re.findall(r"gave (\d+)", target.output()) == ["10", "20"]


@pytest.mark.parametrize("way", ["variable", "option"])
def test_an_auditor_keeps_its_say(lab, way):
    auditor = str(PROGRAMS / "libauditor.so")
    if way == "variable":
        target = host(lab, env={"LD_AUDIT": auditor})
    else:
        [loader] = re.findall(r"^\s*(/\S+/ld-\S+)", run("ldd", PROGRAMS / "host").stdout, re.M)
        target = host(lab, under=[loader, "--audit", auditor])
    target.do("open libasker1.so", os.RTLD_LAZY)
    with recording(lab, "trace", target):
        target.do("call libasker1.so ask", 1)
    assert "gave 90" in target.output()


@every_tool
def test_the_tools_call_no_function_of_an_auditors(lab, tool):
    target = host(lab, env={"LD_AUDIT": str(PROGRAMS / "libauditor.so")})
    with recording(lab, tool, target):
        target.do("open libasker1.so", os.RTLD_LAZY)
    target.do("call libasker1.so ask", 1)
    assert "gave 90" in target.output()


VERSIONED_TOOL = """
int old_attach(void *host) { return 1; }
int new_attach(void *host) { return 0; }
__asm__(".symver old_attach, perch_tool_attach@V1; .symver new_attach, perch_tool_attach@@V2");
"""


def test_a_tool_is_entered_by_its_default_version(lab):
    Path("tool.c").write_text(VERSIONED_TOOL)
    Path("tool.map").write_text("V1 {}; V2 {} V1;")
    run(need("gcc"), "-shared", "-Wl,--version-script=tool.map", "-o", "tool.so", "tool.c")
    assert "attached" in perch("attach", "-p", host(lab).pid, "--tool", "./tool.so", "-d", 0).stderr


@pytest.mark.skipif(not X86, reason="the address is for x86-64")
def test_a_tool_that_is_moved_down_from_its_address_is_entered(lab):
    Path("tool.c").write_text("int perch_tool_attach(void *host) { return 0; }")
    for name in "tool.so", "squatter.so":
        link = f"-Wl,-Ttext-segment=0x7ffe00000000,-soname,{name}"
        run(need("gcc"), "-shared", link, "-o", name, "tool.c")
    target = host(lab)
    target.do("open ./squatter.so", os.RTLD_NOW)
    assert "attached" in perch("attach", "-p", target.pid, "--tool", "./tool.so", "-d", 0).stderr
    target.do("churn", 1)


def test_a_resolver_may_catch_a_fault(lab):
    target = host(lab)
    with recording(lab, "trace", target):
        target.do("open libprobing-asker.so", os.RTLD_LAZY)
        target.do("call libprobing-asker.so ask", 1)
    assert "gave 30" in target.output() and calls_in("trace.db")["rival"] == 1


def test_a_dependency_that_the_loader_knows_by_another_name(lab):
    os.link(shutil.copy(PROGRAMS / "namesake1/libnamesake.so", "."), "alias.so")
    target = host(lab, env={"LD_LIBRARY_PATH": str(Path.cwd())})
    namesake = PROGRAMS / "namesake2/libnamesake.so"
    target.do("open ./alias.so", os.RTLD_LAZY)
    target.do(f"open {namesake}", os.RTLD_LAZY | os.RTLD_GLOBAL)
    target.do("open libnamesake-asker.so", os.RTLD_LAZY)
    with recording(lab, "trace", target):
        target.do("call libnamesake-asker.so ask", 1)
        target.do(f"close {namesake}")
        target.do("call libnamesake-asker.so ask", 1)
    assert re.findall(r"gave (\d+)", target.output()) == ["20", "20"]


@pytest.mark.skipif(not X86, reason="the option is only for x86-64")
def test_a_module_whose_plt_is_marked(lab):
    """With -z mark-plt, a linker gives each call slot an addend, which the loader ignores."""
    plugin = Path(shutil.copy(PROGRAMS / "libasker1.so", "marked.so"))
    table = re.search(r"\.rela\.plt' at offset (\w+)", run(need("readelf"), "-r", plugin).stdout)
    with plugin.open("r+b") as file:
        file.seek(int(table[1], 16) + 16)
        file.write(b"\x30\x10")
    target = host(lab, env={"LD_LIBRARY_PATH": str(PROGRAMS)})
    target.do("open ./marked.so", os.RTLD_LAZY)
    with recording(lab, "trace", target):
        target.do("call ./marked.so ask", 5)
    assert calls_in("trace.db")["rival"] == 5


def test_destructors_in_a_cycle_keep_their_order(lab):
    """The loader sorts them also by the bindings that it has made outside direct dependencies."""
    last_words = '__attribute__((destructor)) static void end(void) {{ write(1, "<{}>", 3); }}'
    bodies = {"d": "int d(void) { return 1; }", "i": "int ask(void) { return d(); }"}
    for name, needs in ("d", ""), ("m", "d"), ("i", "m"), ("d", "i"), ("v", "d"):
        build_library(name, bodies.get(name, "") + last_words.format(name), *needs)

    def work(target):
        target.do("open ./libv.so", os.RTLD_LAZY)
        target.do("call ./libv.so ask", 1)
        target.do("close ./libv.so")
        return re.findall("<(.)>", target.output())

    traced = host(lab)
    with recording(lab, "trace", traced):
        order = work(traced)
    assert order == work(host(lab)) and len(order) == 4


def test_a_namesake_of_the_programs_dependency_makes_no_plugin_permanent(lab):
    build_library("asker", "int ask(void) { return 10 * rival(); }")
    build_library("definer", "int rival(void) { return 1; }")
    Path("other").mkdir()
    build_library("empty", "")
    shutil.copy("libempty.so", "other/libempty.so")
    os.link("libempty.so", "libfirst.so")
    Path("host.c").write_text(
        """int main(void) {
            char line[9];
            void *plugin = dlopen("./libdefiner.so", RTLD_LAZY | RTLD_GLOBAL);
            dlopen("other/libempty.so", RTLD_LAZY);
            while (write(1, "done\\n", 5) && read(0, line, sizeof line) > 0 && ask() == 10)
                plugin = plugin && dlclose(plugin) ? plugin : 0;
        }"""
    )
    linking = ["-L.", f"-Wl,-rpath,{Path.cwd()},--no-as-needed,--allow-shlib-undefined"]
    libraries = ["-lasker", "-lfirst", "-lempty", "-ldl"]
    run("gcc", *LENIENT, "host.c", *linking, *libraries, "-o", "host")
    target = lab.obedient(PERCH, "allow", "./host")
    with recording(lab, "trace", target):
        target.do("ask")
        target.do("ask")


def test_an_import_that_musl_binds_later_is_traced(lab):
    build_library("asker", "int ask(void) { return 10 * rival(); }", compiler="musl-gcc")
    build_library("definer", "int rival(void) { return 1; }", compiler="musl-gcc")
    Path("host.c").write_text(
        """int main(void) {
            char line[9];
            int (*ask)(void) = dlsym(dlopen("./libasker.so", RTLD_LAZY), "ask");
            while (write(1, "done\\n", 5) && read(0, line, sizeof line) > 0)
                dlopen("./libdefiner.so", RTLD_LAZY | RTLD_GLOBAL), ask();
        }"""
    )
    run("musl-gcc", *LENIENT, "host.c", "-o", "host")
    target = lab.obedient(PERCH, "allow", "./host")
    with lab.recording("trace", target, "-e", "rival", "-o", "a.db"):
        wait_for(lambda: target.do("ask") or "rival" in calls_in("a.db"))


def test_a_filter_makes_no_plugin_permanent(lab):
    """The loader moves the library that a filter stands for to the filter's place in its list."""
    build_library("asker", "int ask(void) { return 10 * rival(); }")
    run("gcc", "-shared", "-xc", "/dev/null", "-Wl,--auxiliary=libhelper.so", "-o", "filter.so")
    target = host(lab)
    target.do("open libdefiner2.so", os.RTLD_LAZY | os.RTLD_GLOBAL)
    target.do("open ./libasker.so", os.RTLD_LAZY)
    target.do("open ./filter.so", os.RTLD_LAZY)
    with recording(lab, "trace", target):
        target.do("call ./libasker.so ask", 1)
        target.do("close libdefiner2.so")
        target.do("call ./libasker.so ask", 1)
    assert re.findall(r"gave (\d+)", target.output()) == ["20", "20"]


def test_a_stranger_with_a_dependencys_name_stays_loaded_while_it_is_used(lab):
    """The asker's libx.so is a link to a module that is there already, and defines nothing."""
    build_library("real", "")
    os.symlink("libreal.so", "libx.so")
    build_library("asker", "int ask(void) { return rival(); }", "x")
    Path("other").mkdir()
    build_library("stranger", "int rival(void) { return 2; }")
    stranger = Path(shutil.move("libstranger.so", "other/libx.so")).absolute()
    build_library("root", "", "asker", flags=["-Wl,--no-as-needed", stranger])
    target = host(lab)
    for name in "real", "root", "asker":
        target.do(f"open ./lib{name}.so", os.RTLD_LAZY)
    with recording(lab, "trace", target):
        target.do("call ./libasker.so ask", 1)
    target.do("close ./libroot.so")
    target.do("call ./libasker.so ask", 1)
    assert re.findall(r"gave (\d+)", target.output()) == ["2", "2"]


def test_a_name_with_origin_means_another_file_in_each_folder(lab):
    build_library("x", "int rival(void) { return 1; }", flags=["-Wl,-soname,$ORIGIN/libx.so"])
    build_library("asker", "int ask(void) { return rival(); }", "x")
    build_library("x", "int rival(void) { return 2; }")
    Path("other").mkdir()
    for name in "libx.so", "libasker.so":
        shutil.move(name, "other")
    build_library("x", "int rival(void) { return 3; }")
    shutil.copy(PROGRAMS / "host", ".")
    target = lab.obedient("./host", env={"LD_LIBRARY_PATH": str(PROGRAMS)})
    target.do("open $ORIGIN/libx.so", os.RTLD_LAZY | os.RTLD_GLOBAL)
    target.do("open other/libasker.so", os.RTLD_LAZY)
    with recording(lab, "trace", target):
        target.do("call other/libasker.so ask", 1)
    target.do("close $ORIGIN/libx.so")
    target.do("call other/libasker.so ask", 1)
    assert re.findall(r"gave (\d+)", target.output()) == ["3", "3"]


def test_a_global_filter_wins_in_the_library_that_it_stands_for(lab):
    build_library("definer", "int rival(void) { return 1; }")
    build_library("asker", "int ask(void) { return rival(); }", "definer")
    build_library("filter", "int rival(void) { return 2; }", flags=["-Wl,--auxiliary=libasker.so"])
    target = host(lab)
    target.do("open ./libasker.so", os.RTLD_LAZY)
    with recording(lab, "trace", target):
        target.do("open ./libfilter.so", os.RTLD_LAZY | os.RTLD_GLOBAL)
        target.do("call ./libasker.so ask", 1)
    assert "gave 2" in target.output()


def test_the_first_unique_definition_wins_everywhere(lab):
    for number in 1, 2:
        source = f"int rival(void) {{ return {number}; }}"
        build_library(f"unique{number}", source)
        build_library(f"user{number}", "int ask(void) { return rival(); }", f"unique{number}")
        Path("a.c").write_text(source)
        assembly = run("gcc", "-S", "-fPIC", "-o-", "a.c").stdout
        Path("a.s").write_text(re.sub(r"([@%])function", r"\1gnu_unique_object", assembly))
        run("gcc", "-shared", "a.s", "-o", f"libunique{number}.so")
    target = host(lab)
    for number in 1, 2:
        target.do(f"open ./libuser{number}.so", os.RTLD_LAZY)
    with recording(lab, "trace", target):
        for number in 1, 2:
            target.do(f"call ./libuser{number}.so ask", 1)
    assert re.findall(r"gave (\d+)", target.output()) == ["1", "1"]


@hooking_tools
def test_a_called_import_of_the_loader_is_not_made_lazy_again(lab, tool):
    target = host(lab, env={"LD_DEBUG": "bindings"})
    target.do("open libtwin2.so", os.RTLD_LAZY)
    with recording(lab, tool, target):
        target.do("call libtwin2.so use_import", 1)
    target.do("call libtwin2.so use_import", 1)
    bound = re.findall(r"file \S*twin2.so .* symbol `(\w+)'", target.output())
    assert "puts" in bound and "dlsym" not in bound
