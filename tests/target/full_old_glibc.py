"""The tools on the glibc of RHEL 8, whose loader has a gap in which other libraries land."""

import shutil
from pathlib import Path

import conda
import pytest
from harness import PERCH, X86, calls_in, folded, need, perch, run
from hosting import every_tool, recording

pytestmark = pytest.mark.skipif(not X86, reason="the loader with a gap is for x86-64")

PLUGIN = """
void *volatile kept;
__attribute__((noinline)) int crunch(int sum) {
    for (volatile int i = 0; i < 100000; i++) sum++;
    kept = malloc(64);
    return sum;
}
void serve(void) {
    char line[16];
    while (write(1, "done\\n", 5) == 5 && read(0, line, sizeof line) > 0)
        for (int i = 0, sum = 0; i < 2000; i++) sum = crunch(sum);
}
"""
HOST = """
int main(void) {
    char name[32];
    for (int i = 0; sprintf(name, "./lib%d.so", i) && dlopen(name, RTLD_LAZY); i++) {
        void (*serve)(void) = dlsym(dlopen(name, RTLD_LAZY), "serve");
        if ((unsigned long)serve - getauxval(AT_BASE) < 2 << 20) serve();
    }
}
"""


@pytest.fixture
def target(lab):
    """It runs in the first copy of the plug-in that lands in the gap."""
    home = conda.environment("glibc-2.28", "sysroot_linux-64=2.28")
    root = home / "x86_64-conda-linux-gnu/sysroot"
    headers = "".join(f"#include <{n}.h>\n" for n in "dlfcn stdio stdlib unistd sys/auxv".split())
    gcc = [need("gcc"), "-O1", "-g", f"--sysroot={root}", f"-B{root}/usr/lib64", f"-L{root}/lib64"]
    Path("plugin.c").write_text(headers + PLUGIN)
    Path("host.c").write_text(headers + HOST)
    run(*gcc, "-shared", "-fPIC", "plugin.c", "-o", "plugin.so")
    loader = f"-Wl,--dynamic-linker={root}/lib64/ld-2.28.so,--disable-new-dtags,-rpath,{root}/lib64"
    run(*gcc, "host.c", loader, "-Wl,--no-as-needed", "-ldl", "-lpthread", "-o", "host")
    for number in range(400):
        shutil.copy("plugin.so", f"lib{number}.so")
    return lab.obedient(PERCH, "allow", "./host")


@every_tool
def test_a_library_in_the_loaders_gap(lab, target, tool):
    with recording(lab, tool, target):
        target.do("work")
    if tool == "trace":
        assert calls_in("trace.db")["crunch"] == 2000
    else:
        perch("report", f"{tool}.db", "-o", "a.folded")
        heaviest, _ = max(folded("a.folded"), key=lambda row: row[1])
        assert heaviest[-3:] == ["main", "serve", "crunch"]
