"""Programs from conda-forge, for the tests on big programs and for the benchmarks.

Each environment is made once, and kept under ~/.cache/perch.
"""

import fcntl
import hashlib
import os
import shutil
import subprocess
from pathlib import Path
from unittest import SkipTest

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "perch"


class Unavailable(SkipTest):
    """There is no way to make the environment here. pytest reports this as a skip."""


def environment(name: str, *specs: str) -> Path:
    """The prefix of an environment that holds these packages. Other specs get another prefix."""
    digest = hashlib.sha256("\n".join(sorted(specs)).encode()).hexdigest()[:8]
    prefix = CACHE / f"{name}-{digest}"
    complete = prefix / ".complete"
    if os.path.exists(complete):
        return prefix
    if not shutil.which("micromamba"):
        raise Unavailable(f"micromamba is not installed, and {name} comes from conda-forge")
    try:
        CACHE.mkdir(parents=True, exist_ok=True)
        lock = open(f"{prefix}.lock", "w")
    except OSError as error:
        raise Unavailable(f"there is nowhere to keep {name}: {error}") from error
    with lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not complete.exists():
            create(prefix, specs)
            complete.touch()
    return prefix


def create(prefix: Path, specs: tuple[str, ...]) -> None:
    """An environment cannot be moved, so it is made in place, over what a failed try left."""
    shutil.rmtree(prefix, ignore_errors=True)
    command = ["micromamba", "create", "--yes", "--quiet", "--prefix", str(prefix)]
    command += ["--override-channels", "--channel", "conda-forge", *specs]
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode:
        raise RuntimeError(f"{' '.join(command)} failed:\n{result.stdout}{result.stderr}")


def pytorch() -> Path:
    """Python 3.12 with PyTorch, and the profilers that perch is compared with."""
    return environment("pytorch", "python=3.12", "pytorch-cpu", "py-spy", "memray", "numpy")
