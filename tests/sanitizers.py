"""Running a build whose attacher's side has ASan and UBSan, so that no report goes unseen."""

import re
from pathlib import Path

# The sanitizers' default status, 1, is one that many tests expect of perch. Some tests preload a
# library into perch, which ASan refuses by default.
OPTIONS = {
    "ASAN_OPTIONS": "exitcode=86:verify_asan_link_order=0",
    "UBSAN_OPTIONS": "exitcode=86:print_stacktrace=1",
}
WITHOUT_LEAK_CHECK = {"LSAN_OPTIONS": "detect_leaks=0"}
REPORT = re.compile(r"ERROR: (Address|Leak)Sanitizer|:\d+:\d+: runtime error: ")


def runtime_of(program):
    """The name of ASan's library if the program needs it, or else None."""
    found = re.search(rb"libasan\.so\.\d+", program.read_bytes())
    return found and found[0].decode()


def environment(command, variables):
    """The leak check stops the threads with ptrace, which it cannot do under strace."""
    is_traced = any(Path(str(word)).name == "strace" for word in command)
    return {**OPTIONS, **(WITHOUT_LEAK_CHECK if is_traced else {}), **variables}


def loader_for(program):
    """Words to put before an interpreter that is to load a library of this program's build."""
    runtime = runtime_of(program)
    return ["env", f"LD_PRELOAD={runtime}", "LSAN_OPTIONS=detect_leaks=0"] if runtime else []


def assert_no_report(output):
    assert not REPORT.search(output), output
