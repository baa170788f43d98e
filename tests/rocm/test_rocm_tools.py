"""Which tool ROCm is told to load, and that it is told nothing that would make it abort."""

import os
import shutil
import signal
import sys
from pathlib import Path

import pytest
from harness import (
    PROGRAMS,
    SOURCE,
    as_nobody,
    attach,
    need,
    need_to_run,
    needs_root,
    run,
    system_library,
)
from stand_in import ENABLED, LEGACY, TOOL, Caller, app, finish, maps_of

WITHOUT_HELPER = {**ENABLED, "STAND_IN_OLD": "1"}


def build(name, *flags, source=SOURCE / "tests/rocm/tool.c"):
    Path(name).parent.mkdir(exist_ok=True)
    run(need("cc"), "-shared", "-fPIC", "-o", name, source, *flags)
    return str(Path(name).absolute())


def library(name, text, *flags):
    Path("library.c").write_text(text)
    return build(name, f"-Wl,-soname,{Path(name).name}", *flags, source="library.c")


def registration(target):
    before = target.output().count("registration ")
    target.signal(signal.SIGUSR1)
    return target.expect("registration ", before + 1).output().rpartition("registration ")[2]


def assert_untouched(target):
    assert registration(target) == "works\n" and "buffer" not in target.output()


@pytest.mark.core
@pytest.mark.parametrize("env", [ENABLED, WITHOUT_HELPER])
@pytest.mark.parametrize("name", ["./tool.so", "tool.so", "../here/tool.so", "./tool.so:tool.so"])
def test_a_relative_name_means_perchs_own_folder(lab, env, name):
    target, here = app(lab, env=env), lab.folder / "here"
    here.mkdir()
    shutil.copy(TOOL, here / "tool.so")
    full = ":".join([str(here / "tool.so")] * len(name.split(":")))
    attach(target, tool=name, cwd=here)
    attach(target, tool=full)
    assert registration(target) == "works\n"
    assert finish(target).count(f"\nattach {full}\n") == 2


def test_the_library_sends_a_relative_name_as_it_is(lab):
    shutil.copy(TOOL, "tool.so")
    near, caller = app(lab), Caller(lab, tool="./tool.so")
    far = lab.start("env", "-C", "/", PROGRAMS / "rocm-app", env=ENABLED).expect("ready")
    assert caller.attach(far.pid) == 1 and "own working folder" in caller.process.output()
    assert_untouched(far)
    assert caller.attach(near.pid) == 0 and "\nattach ./tool.so\n" in finish(near)


def written(contents):
    Path("bad.so").write_bytes(contents)
    return str(Path("bad.so").absolute())


def for_another_machine():
    whole = Path(TOOL).read_bytes()
    return written(whole[:18] + b"\x15\x00" + whole[20:])


def lacking_a_library():
    library("private/libneeded.so", "int needed_function(void) { return 0; }")
    return build("bad.so", "-DNEEDS=needed_function", "-Lprivate", "-lneeded")


def lacking_a_librarys_library():
    library("private/libinner.so", "int inner(void) { return 0; }")
    library("libouter.so", "int inner(); int outer() { return inner(); }", "-Lprivate", "-linner")
    return build("bad.so", "-DNEEDS=outer", "-L.", "-louter", "-Wl,-rpath,$ORIGIN")


def lacking_a_version():
    def make_library(version):
        Path("versions").write_text(version + " { global: *; };")
        library("libneeded.so", "int function() { return 0; }", "-Wl,--version-script=versions")

    make_library("NEW")
    tool = build("bad.so", "-DNEEDS=function", "-L.", "-lneeded", "-Wl,-rpath,$ORIGIN")
    make_library("OLD")
    return tool


UNLOADABLE = {
    "would not find the tool misspelt.so": lambda: "misspelt.so",
    "would not find the tool ./none.so": lambda: f"{TOOL}:./none.so",
    "is not a shared library": lambda: written(b"text " * 100),
    "truncated": lambda: written(Path(TOOL).read_bytes()[:5000]),
    "another architecture": for_another_machine,
    "would not find libneeded.so": lacking_a_library,
    "would not find libinner.so": lacking_a_librarys_library,
    "needs nowhere": lambda: build("bad.so", "-DNEEDS=nowhere"),
    "needs elsewhere": lambda: build("bad.so", "-DNEEDS=elsewhere", "-Wl,--hash-style=sysv"),
    "needs function@NEW": lacking_a_version,
    "stacks executable": lambda: build("bad.so", "-Wl,-z,execstack"),
    "exports rocprofiler_configure": lambda: library("bad.so", "int nothing;"),
}


@pytest.mark.parametrize("words", UNLOADABLE)
def test_a_tool_that_cannot_be_loaded_is_refused_before_the_call(lab, words):
    tool = UNLOADABLE[words]()
    for env in ENABLED, WITHOUT_HELPER:
        target, caller = app(lab, env=env), Caller(lab, tool=tool)
        assert caller.attach(target.pid) == 1 and words in caller.process.output()
        assert words in attach(target, tool=f"{tool}:{tool}", status=None).stderr
        assert_untouched(target)
        attach(target, tool=TOOL)
        finish(target)


@pytest.mark.parametrize("way", ["rpath", "runpath", "variable", "cache", "sdk", "loaded sdk"])
def test_a_tool_whose_libraries_the_target_will_find_is_attached(lab, way):
    library("private/libinner.so", "int inner(void) { return 0; }")
    outer = "int inner(); int outer() { return inner(); }"
    library("private/libouter.so", outer, "-Lprivate", "-linner")
    sdk = library("private/librocprofiler-sdk.so.1", "int rocprofiler_flush() { return 0; }")
    flags, env = {
        "rpath": ("outer -Lprivate -louter -Wl,--disable-new-dtags,-rpath,$ORIGIN/private", {}),
        "runpath": ("inner -Lprivate -linner -Wl,--enable-new-dtags,-rpath,${ORIGIN}/private", {}),
        "variable": ("outer -Lprivate -louter", {"LD_LIBRARY_PATH": "/none:private"}),
        "cache": (f"sqlite3_libversion_number {system_library('libsqlite3.so.0')}", {}),
        "sdk": (f"rocprofiler_flush {sdk}", {"LD_LIBRARY_PATH": "private"}),
        "loaded sdk": (f"rocprofiler_flush {sdk}", {"LD_PRELOAD": sdk}),
    }[way]
    tool, target = build("tool.so", *f"-DNEEDS={flags}".split()), app(lab, env={**ENABLED, **env})
    attach(target, tool=tool)
    assert tool in maps_of(target) and "Test C tool" in finish(target)


@needs_root
def test_a_tool_that_the_targets_user_may_not_read(lab):
    for name in "rocm-app", "librocprofiler-register.so.0":
        shutil.copy(PROGRAMS / name, name)
    Path("private").mkdir(mode=0o700)
    tool = shutil.copy(TOOL, lab.folder / "private")
    target = lab.start(*as_nobody, "./rocm-app", env=ENABLED).expect("ready")
    assert "may not read" in attach(target, tool=tool, status=3).stderr
    assert_untouched(target)
    os.chown("private", 0, 65534)
    os.chmod("private", 0o710)
    attach(target, tool=tool)


@pytest.mark.skipif(os.geteuid() == 0, reason="root may read any file")
@pytest.mark.parametrize("closed", ["private", "private/tool.so"])
def test_a_tool_that_neither_side_may_read(lab, closed):
    target, caller = app(lab), Caller(lab, tool=build("private/tool.so"))
    os.chmod(closed, 0)
    status = caller.attach(target.pid)
    os.chmod(closed, 0o700)
    assert status == 1 and "may not read" in caller.process.output()
    assert_untouched(target)


def test_files_are_judged_as_the_target_sees_them(lab):
    need_to_run("unshare", "-Urm", "mount", "-t", "tmpfs", "none", str(lab.folder))
    script = f"""mkdir plain noexec
        mount -t tmpfs none plain && mount -t tmpfs -o noexec none noexec &&
        cp {TOOL} noexec/a.so && cp {TOOL} plain/a.so &&
        ln -s $PWD/plain/a.so link.so && exec {PROGRAMS}/rocm-app"""
    target = lab.start("unshare", "-Urm", "sh", "-c", script, env=ENABLED).expect("ready")
    assert "noexec;" in attach(target, tool=lab.folder / "noexec/a.so", status=3).stderr
    assert_untouched(target)
    attach(target, tool=lab.folder / "link.so")
    assert "Test C tool" in finish(target)


@pytest.mark.parametrize("env", [ENABLED, WITHOUT_HELPER])
def test_an_abort_that_nobody_could_foresee_leaves_the_lock_held_and_says_so(lab, env):
    target = app(lab, env=env)
    message = attach(target, tool=build("tool.so", "-DABORTS"), status=1).stderr
    assert "Aborted" in message and "may hang" in message and "restart it" in message
    assert registration(target) == "would hang\n"


def test_the_environment_does_not_override_the_tool(lab):
    target, other = app(lab), shutil.copy(TOOL, lab.folder / "other.so")
    result = attach(target, tool=TOOL, env={**os.environ, "ROCP_TOOL_LIBRARIES": str(other)})
    assert "ignoring ROCP_TOOL_LIBRARIES" in result.stderr
    assert TOOL in maps_of(target) and "other.so" not in maps_of(target)


def test_an_override_that_is_forwarded_is_checked(lab):
    target, caller = app(lab), Caller(lab)
    attach(target, "--option", "ROCP_TOOL_LIBRARIES=misspelt.so", tool=TOOL, status=3)
    caller.set("ROCP_TOOL_LIBRARIES", "misspelt.so")
    assert caller.attach(target.pid) == 1
    assert_untouched(target)


# How rocprofv3 of ROCm 7.1 and 7.2 finds and calls its attach library.
OLD_COMMAND = """
import ctypes, os, sys
library = ctypes.CDLL(os.environ["ROCPROF_ATTACH_TOOL_LIBRARY"])
sys.exit(library.attach(int(os.environ["ROCPROF_ATTACH_PID"])) or library.detach())
"""


def test_the_manuals_switch_for_rocm_7_1_and_7_2(lab):
    target = app(lab, env=WITHOUT_HELPER)
    env = {"ROCPROF_ATTACH_TOOL_LIBRARY": str(LEGACY), "ROCPROF_ATTACH_PID": str(target.pid)}
    without_tool = run(sys.executable, "-c", OLD_COMMAND, env=env, status=1)
    assert "rocprofiler_configure" in without_tool.stderr
    assert_untouched(target)
    run(sys.executable, "-c", OLD_COMMAND, env={**env, "ROCP_TOOL_LIBRARIES": TOOL})
    assert TOOL in maps_of(target) and LEGACY.name not in maps_of(target)
    assert f"\nattach {LEGACY}\ndetach\n" in finish(target)


def test_a_rocm_older_than_7_1_is_not_told_to_enable_what_it_lacks(lab):
    old = library("librocprofiler-register.so.0", "int rocprofiler_register_library_api_table;")
    target = lab.scenario("nap", env={"LD_PRELOAD": old})
    message = attach(target, tool=TOOL, status=3).stderr
    assert "older than 7.1" in message and "7.1 or later" in message and "hip*" in message
    assert "ROCP_TOOL_ATTACH" not in message
    target.finish()
