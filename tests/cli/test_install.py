"""The packages, installed outside the checkout and then moved, and libperch inside a project."""

import os
import shutil
import sys
from pathlib import Path

import pytest
from harness import BUILD, PROBE, PROGRAMS, SOURCE, calls_in, need, run

CONSUMERS = SOURCE / "tests/consumers"


def unpack(generator):
    run("cpack", "-G", generator, "--config", BUILD / "CPackConfig.cmake", "-B", "packages")
    if generator == "DEB":
        [package] = Path("packages").glob("*.deb")
        assert "libdw1" in run("dpkg-deb", "-f", package, "Depends").stdout
        run("dpkg-deb", "-x", package, "unpacked")
    else:
        shutil.unpack_archive(next(Path("packages").glob("*.tar.gz")), "unpacked")
    return next(Path("unpacked").iterdir()).rename("moved here").resolve()


@pytest.mark.parametrize("generator", ["TGZ", "DEB"])
def test_a_moved_package_traces_a_process(lab, generator):
    need("dpkg-shlibdeps" if generator == "DEB" else "tar")
    prefix, target = unpack(generator), lab.scenario("nap")
    run(
        prefix / "bin/perch",
        "trace",
        "-p",
        target.pid,
        "-e",
        "nanosleep",
        "-d",
        "200ms",
        "-o",
        "a.db",
    )
    assert calls_in("a.db")["nanosleep"] > 0
    assert not list(prefix.glob("lib/librocprof*"))
    page = run(need("man"), "--warnings", "-l", prefix / "share/man/man1/perch.1")
    assert "Time library calls" in " ".join(page.stdout.split()) and not page.stderr
    script = 'source "$0"; COMP_WORDS=(perch heap --ex) COMP_CWORD=2; _perch "$1"; echo $COMPREPLY'
    assert (
        run(
            "bash",
            "-c",
            script,
            prefix / "share/bash-completion/completions/perch",
            prefix / "bin/perch",
        ).stdout
        == "--exact\n"
    )


def test_programs_build_against_the_installed_files(lab):
    run("cmake", "--install", BUILD, "--prefix", lab.folder / "first")
    prefix = Path("first").rename("second").resolve()
    rocm, target = prefix / "lib/perch/rocm", lab.scenario("nap")
    run("cmake", "-S", CONSUMERS / "installed", "-B", "b", f"-DCMAKE_PREFIX_PATH={prefix};{rocm}")
    run("cmake", "--build", "b")
    flags = run(
        "pkg-config", "--cflags", "--libs", prefix / "lib/pkgconfig/perch.pc"
    ).stdout.split()
    run("cc", "-std=c99", CONSUMERS / "use_perch.c", *flags, f"-Wl,-rpath,{prefix}/lib")
    run(
        "cc",
        "-shared",
        "-fPIC",
        "-o",
        "librss.so",
        prefix / "share/doc/perch/examples/rss.c",
        *flags[:1],
    )
    run("b/use-perch", target.pid, PROBE)
    run("./a.out", target.pid, "librss.so")
    target.finish()

    app = lab.start(PROGRAMS / "rocm-app", env={"ROCP_TOOL_ATTACH": "1"}).expect("ready")
    env = {**os.environ, "ROCPROF_ATTACH_TOOL_LIBRARY": str(PROGRAMS / "librocm-tool.so")}
    assert run("b/use-rocattach", app.pid, env=env).stdout.splitlines() == [
        "ROCATTACH_STATUS_SUCCESS: Success"
    ] * 2 + ["ROCATTACH_STATUS_ERROR_INVALID_ARGUMENT: Invalid function argument"]
    run(
        sys.executable,
        "-c",
        f"""import ctypes
library = ctypes.CDLL("{rocm}/lib/librocprofiler-sdk-rocattach.so")
assert library.rocattach_attach({app.pid}) == library.rocattach_detach({app.pid}) == 0""",
        env=env,
    )
    run(rocm / "bin/rocprof-attach", "-p", app.pid, "-d", 0, env=env)
    assert app.output().count("\ndetach\n") == 3


def test_libperch_embeds_without_the_profilers_dependencies(lab):
    for name in "src", "include", "cmake":
        shutil.copytree(SOURCE / name, f"origin/{name}")
    shutil.copy(SOURCE / "CMakeLists.txt", "origin")
    git = [need("git"), "-C", "origin", "-c", "user.name=test", "-c", "user.email=test@invalid"]
    for words in "init -b main", "add .", "commit -m sources":
        run(*git, *words.split())
    run(
        "cmake",
        "-S",
        CONSUMERS / "embedded",
        "-B",
        "b",
        f"-DPERCH_URL=file://{lab.folder}/origin",
        "-DCMAKE_DISABLE_FIND_PACKAGE_PkgConfig=ON",
    )
    run("cmake", "--build", "b", "-j", 2)
    target = lab.scenario("nap")
    run("b/use-perch", target.pid, PROBE)
    assert "attached" in target.finish()
    assert not any(
        name in run("ldd", "b/use-perch").stdout for name in ["libdw", "sqlite", "libelf"]
    )
