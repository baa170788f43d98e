"""Namespaces, other C libraries, other users, sandboxes, and what `perch check` says of each."""

import json
import os
import shutil
import types
from pathlib import Path

import pytest
from harness import (
    BUILD,
    PERCH,
    PROBE,
    PROGRAMS,
    SOURCE,
    as_nobody,
    attach,
    calls_in,
    children_of,
    folded,
    footprint,
    need,
    need_to_run,
    needs_root,
    perch,
    run,
    share,
    system_library,
    wait_for,
)

ISOLATE = [
    "unshare",
    "--map-root-user",
    "--mount",
    "--pid",
    "--net",
    "--ipc",
    "--fork",
    "--kill-child",
]
SHELL_LOOP = 'echo ready; while :; do x="$x-"; [ ${#x} -lt 3000 ] || x=; echo; done >&0'


def contain(root, proc=True):
    """A launcher: every namespace of its own, and `root` as a read-only root."""
    need_to_run(*ISOLATE, "true")
    mounts = f"mount --bind {root} {root} && mount -o remount,bind,ro {root}"
    if proc:
        mounts += f" && mount -t proc proc {root}/proc"
    return [*ISOLATE, "sh", "-c", f'{mounts} && exec /usr/sbin/chroot {root} "$@"', "sh"]


def inner(launcher):
    return types.SimpleNamespace(pid=wait_for(lambda: children_of(launcher.pid))[0])


def make_root(folder, program):
    (folder / "root/proc").mkdir(parents=True)
    shutil.copy(program, folder / "root/program")
    loader = run("readelf", "-l", program).stdout.partition("interpreter: ")[2].partition("]")[0]
    needed = [] if "musl" in loader else run("ldd", program).stdout.split()
    for path in {loader, *(word for word in needed if word.startswith("/"))}:
        (folder / f"root{path}").parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, folder / f"root{path}")
    return folder / "root"


def assert_bundled_tools_work(target, function):
    before = footprint(target.pid)
    perch("trace", "-p", target.pid, "-e", function, "-d", "200ms", "-o", "trace.db")
    assert calls_in("trace.db")[function] > 0
    perch("cpu", "-p", target.pid, "--engine", "timer", "-F", 250, "-d", "400ms", "-o", "c.folded")
    assert folded("c.folded")
    perch("heap", "-p", target.pid, "--interval", "1MiB", "-d", "300ms", "-o", "heap.db")
    assert footprint(target.pid) == before


@pytest.mark.parametrize("libc", ["", "-musl"])
def test_a_container_with_nothing_installed(lab, libc):
    need("readelf")
    root = make_root(lab.folder, need(PROGRAMS / f"scenario{libc}"))
    launcher = lab.scenario("heap", program="/program", under=contain(root))
    target = inner(launcher)
    perch("attach", "-p", target.pid, "--tool", PROGRAMS / f"libprobe{libc}.so", "--background")
    perch("detach", "-p", target.pid)
    assert_bundled_tools_work(target, "malloc")
    assert "use_heap" in perch("report", "heap.db").stdout
    if not libc:
        missing = attach(target, tool=PROGRAMS / "libprobe-origin.so", status=1)
        assert "libcallee.so" in missing.stderr
    launcher.finish()


def test_a_container_without_proc(lab):
    need("readelf")
    root = make_root(lab.folder, PROGRAMS / "scenario")
    launcher = lab.scenario("nap", program="/program", under=contain(root, proc=False))
    assert "mount /proc" in attach(inner(launcher), status=1).stderr
    assert perch("call", "-p", inner(launcher).pid, "getpid").stdout == "1\n"
    launcher.finish()


@pytest.mark.parametrize("suite, preload", [("bullseye", "libpthread.so.0"), ("trixie", "")])
def test_another_glibc(lab, suite, preload):
    launcher = lab.start(
        *contain(need(BUILD / "roots" / suite)),
        "/bin/dash",
        "-c",
        SHELL_LOOP,
        env={"LD_PRELOAD": preload},
        stdin=os.open(os.devnull, os.O_RDWR),
    )
    assert_bundled_tools_work(inner(launcher.expect("ready")), "write")
    assert launcher.child.poll() is None


def test_an_old_glibc_without_threads_is_refused_by_name(lab):
    launcher = lab.start(
        *contain(need(BUILD / "roots/bullseye")), "/bin/dash", "-c", "echo ready; read x"
    )
    assert "without libpthread" in attach(inner(launcher.expect("ready")), status=3).stderr


def test_a_libc_that_was_replaced_on_disk(lab):
    shutil.copy(system_library("libc.so.6"), ".")
    target = lab.scenario("heap", env={"LD_LIBRARY_PATH": str(lab.folder)})
    os.unlink("libc.so.6")
    Path("libc.so.6").write_text("an upgrade")
    attach(target)
    assert_bundled_tools_work(target, "free")
    assert share(folded("c.folded"), lambda stack: "main" in stack) > 0.9
    target.finish()


@needs_root
def test_an_overlay(lab):
    for name in "lower", "upper", "work", "merged":
        os.mkdir(name)
    shutil.copy(PROGRAMS / "scenario", "lower")
    mount = "mount -t overlay x -o lowerdir=lower,upperdir=upper,workdir=work merged"
    need_to_run("unshare", "-m", "sh", "-c", mount)
    target = lab.scenario(
        "heap",
        program="merged/scenario",
        under=["unshare", "-m", "sh", "-c", f'{mount} && exec "$@"', "sh"],
    )
    assert_bundled_tools_work(target, "malloc")
    assert share(folded("c.folded"), lambda stack: "use_heap" in stack) > 0.5
    target.finish()


@needs_root
def test_root_attaches_to_another_users_process(lab):
    target = lab.scenario("heap", program=shutil.copy(PROGRAMS / "scenario", "."), under=as_nobody)
    os.mkdir("private", 0o700)
    attach(target, tool=shutil.copy(PROBE, "private"))
    assert_bundled_tools_work(target, "malloc")
    target.finish()


def verdict(target, *words, under=()):
    """perch check's refusal, which an attach must give too."""
    program = shutil.copy(PERCH, ".")
    answer = json.loads(run(*under, program, "check", "-p", target.pid, "--json", status=3).stdout)
    [process] = answer["processes"]
    refusal = run(
        *under, program, "attach", "-p", target.pid, "--tool", shutil.copy(PROBE, "."), status=3
    )
    assert process["message"] in refusal.stderr
    assert all(word in process["message"] for word in words), process["message"]


def unprivileged():
    return as_nobody if os.geteuid() == 0 else []


@needs_root
def test_no_permission(lab):
    verdict(lab.scenario("nap"), "owner", "uid 0", under=as_nobody)
    capable = [*as_nobody, "--inh-caps=+net_raw", "--ambient-caps=+net_raw"]
    program = shutil.copy(PROGRAMS / "scenario", ".")
    verdict(lab.scenario("nap", program=program, under=capable), "capabilities", under=as_nobody)


def test_a_process_that_is_not_dumpable(lab):
    target = lab.scenario(
        "not-dumpable", program=shutil.copy(PROGRAMS / "scenario", "."), under=unprivileged()
    )
    verdict(target, "not dumpable", under=unprivileged())


@needs_root
@pytest.mark.parametrize("action", ["kill", "trap", "fail"])
def test_a_filter_is_read_and_obeyed(lab, action):
    hostile, harmless = (
        lab.scenario(f"filter-{action}", call) for call in ("memfd_create", "reboot")
    )
    verdict(hostile, "seccomp", "memfd_create")
    attach(hostile, "--allow-seccomp", status=3)
    attach(harmless)
    hostile.finish()
    harmless.finish()


def test_a_filter_that_cannot_be_read(lab):
    target = lab.scenario(
        "filter-kill",
        "reboot",
        program=shutil.copy(PROGRAMS / "scenario", "."),
        under=unprivileged(),
    )
    verdict(target, "may not read", "--allow-seccomp", under=unprivileged())
    words = [*unprivileged(), "./perch", "attach", "-p", target.pid, "--tool", PROBE.name, "-d", 0]
    run(*words, "--allow-seccomp")
    run(*words, env={**os.environ, "PERCH_ALLOW_SECCOMP": "1"})
    target.finish()


def test_strict_seccomp(lab):
    target = lab.scenario("strict")
    wait_for(lambda: "Seccomp:\t1" in Path(f"/proc/{target.pid}/status").read_text())
    verdict(target, "strict seccomp")
    assert target.child.poll() is None


@needs_root
@pytest.mark.parametrize(
    "root, file, frozen, thawed",
    [
        ("unified", "cgroup.freeze", "1", "0"),
        (".", "cgroup.freeze", "1", "0"),
        ("freezer", "freezer.state", "FROZEN", "THAWED"),
    ],
)
def test_a_frozen_cgroup(lab, root, file, frozen, thawed):
    group = Path("/sys/fs/cgroup", root, lab.folder.name)
    if not os.access(group.parent / "cgroup.procs", os.W_OK):
        pytest.skip(f"no writable cgroup hierarchy at {group.parent}")
    group.mkdir()
    try:
        target = lab.scenario("registers")
        (group / "cgroup.procs").write_text(str(target.pid))
        (group / file).write_text(frozen)
        wait_for(lambda: root == "freezer" or "frozen 1" in (group / "cgroup.events").read_text())
        verdict(target, "frozen cgroup", group.name)
        (group / file).write_text(thawed)
        target.finish()
    finally:
        (group / file).write_text(thawed)
        lab.close()
        group.rmdir()


@pytest.mark.core
@pytest.mark.skipif("PERCH_GUEST" not in os.environ, reason="changes a setting, so only in a guest")
def test_each_yama_scope(lab):
    setting, plain = Path("/proc/sys/kernel/yama/ptrace_scope"), {"SCENARIO_PLAIN": "1"}
    sibling = lab.scenario("nap", under=as_nobody, env=plain)
    allowed = lab.scenario("nap", under=[*as_nobody, PERCH, "allow", "--"], env=plain)
    Path("lib").symlink_to(BUILD / "lib")
    setting.write_text("0")
    attach(sibling, under=as_nobody)
    setting.write_text("1")
    verdict(sibling, "ptrace_scope is 1", "perch allow", under=as_nobody)
    perch("trace", "-p", allowed.pid, "-e", "nanosleep", "-d", "500ms", under=as_nobody)
    perch("attach", "--tool", PROBE, "--", "true", under=as_nobody)
    demo = run(*as_nobody, SOURCE / "scripts/demo", shutil.copy(PERCH, "."))
    assert "orders_of (slow_job.py:" in demo.stdout, demo.stdout
    setting.write_text("2")
    verdict(allowed, "ptrace_scope is 2", under=as_nobody)
    attach(sibling)
    # This cannot be lowered again; the guest runs the test last.
    setting.write_text("3")
    verdict(sibling, "ptrace_scope is 3")
    sibling.finish()
    allowed.finish()
