"""Many processes: trees, MPI ranks and merged recordings."""

import json
import re
from pathlib import Path

from harness import PERCH, PROBE, PROGRAMS, PYTHON, csv_rows, need, perch, query

LAUNCHER = f"""
import ctypes, os, time
def fork(work):
    if os.fork() == 0:
        work()
        os._exit(0)
def work():
    ctypes.CDLL(None).prctl(0x59616d61, ctypes.c_long(-1), 0, 0, 0)  # as `perch allow` does
    while True:
        os.getloadavg()
        time.sleep(0.01)
fork(work), fork(work), fork(lambda: None)
os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOWAIT)
fork(lambda: os.execl("{PROGRAMS}/scenario-static", "static", "nap"))
time.sleep(1000)
"""


def test_a_launcher_with_workers_a_zombie_and_a_static_helper(lab):
    shell = lab.scenario(LAUNCHER, program="-c", under=["sh", "-c", f'{PYTHON} "$@"; :', "sh"])
    words = ["trace", "-p", shell.pid, "--tree", "-e", "getloadavg", "-d", "300ms"]
    result = perch(*words, "-o", "all.csv", "-o", "one.%p.csv")
    assert re.search(r"skipped \d+: .*zombie", result.stderr)
    assert re.search(r"skipped \d+: .*static", result.stderr)
    workers = [row["pid"] for row in csv_rows("all.csv")]
    assert len(workers) == 2 and all(len(csv_rows(f"one.{pid}.csv")) == 1 for pid in workers)
    perch(*words, "--strict", status=1)


def test_many_pids(lab):
    targets = [lab.scenario("nap") for _ in range(20)]
    pids = ",".join(str(target.pid) for target in targets)
    perch("attach", "-p", f"{pids},{2**31 - 1}", "--tool", PROBE, "--background")
    listed = json.loads(perch("status", "-p", pids, "--json").stdout)["processes"]
    assert [len(process["tools"]) for process in listed] == [1] * 20
    perch("detach", "-p", pids)
    perch("attach", "-p", f"{2**31 - 1},{2**31 - 2}", "--tool", PROBE, status=3)
    assert all("attached" in target.finish() for target in targets)


def test_ranks_of_each_launcher_and_a_merge_on_one_clock(lab):
    ranks = [
        {"OMPI_COMM_WORLD_RANK": "0"},
        {"PMIX_RANK": "1"},
        {"PMI_RANK": "2"},
        {"SLURM_PROCID": "3", "SLURM_STEP_ID": "0"},
        {"RANK": "4", "SLURM_PROCID": "0"},
    ]
    for env in ranks:
        perch(
            "trace",
            "-p",
            lab.scenario("nap", env=env).pid,
            "-e",
            "nanosleep",
            "--timeline",
            "-d",
            "100ms",
            "-o",
            "run.%r.db",
        )
    text = perch(
        "report", *sorted(Path().glob("run.*.db")), "-o", "job.db", "-o", "job.json"
    ).stdout
    assert all(f"rank {rank} (" in text for rank in range(5))
    order = query(
        "job.db",
        "SELECT rank FROM events e JOIN processes p ON p.id = process " "ORDER BY e.start_ns",
    )
    assert order == sorted(order) and len(set(order)) == 5


def test_the_straggler_of_an_mpi_job(lab):
    job = lab.start(
        need("mpirun"),
        "--allow-run-as-root",
        "--oversubscribe",
        "-n",
        2,
        *"--mca pml ob1 --mca btl self,vader --mca oob_tcp_if_include lo".split(),
        PERCH,
        "allow",
        "--",
        need(PROGRAMS / "mpi-ranks"),
        "stop",
    ).expect(" is ", 2)
    try:
        text = perch("trace", "-p", job.pid, "--tree", "-e", "MPI_*", "-d", "1s").stdout
    finally:
        Path("stop").touch()
    straggler = re.search(r"rank 1 is (\d+)", job.wait())[1]
    assert f"Likely straggler: rank 1 (pid {straggler})" in text


def test_a_launcher_that_lacks_the_function_suggests_its_tree(lab):
    launcher = lab.obedient(PERCH, "allow", "sh", "-c", "sleep 1000 & echo done; wait")
    assert "--tree" in perch("trace", "-p", launcher.pid, "-e", "MPI_*", status=1).stderr


def test_a_command_that_is_missing_is_explained(lab):
    assert "cannot run no-such-program" in perch("heap", "--", "no-such-program", status=1).stderr
