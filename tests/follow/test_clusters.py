"""Ranks, Slurm's ids, and outputs that several ranks name alike."""

import os
import sys
from pathlib import Path

import pytest
from harness import PERCH, children_of, need, perch, query, run, wait_for

RETITLED = '$0 = "worker" x 5000; $| = 1; print "done\\n"; sleep 100'
# It wipes libc's copy too, as nginx does in its workers.
EMPTIED = f"if (fork) {{ wait }} else {{ %ENV = (); {RETITLED} }}"


def ranks_in(path):
    return query(path, "SELECT pid, rank FROM processes ORDER BY pid")


@pytest.mark.parametrize("name", ["FLUX_TASK_RANK", "PALS_RANKID", "MV2_COMM_WORLD_RANK"])
def test_more_launchers(lab, name):
    target = lab.start("sleep", 100, env={name: "7"})
    perch("stacks", "-p", target.pid, "-o", "r.db")
    assert ranks_in("r.db") == [(target.pid, 7)]


@pytest.mark.parametrize("script", [RETITLED, EMPTIED], ids=["retitled", "emptied"])
def test_a_retitled_worker_keeps_its_job_and_rank(lab, script):
    job = str(os.getpid())
    target = lab.obedient(need("perl"), "-e", script, env={"SLURM_JOB_ID": job, "RANK": "5"})
    pids = [target.pid, *children_of(target.pid)]
    assert b"SLURM" not in Path(f"/proc/{pids[-1]}/environ").read_bytes()
    perch("stacks", "--slurm-job", job, "--strict", "-o", "r.db")
    assert ranks_in("r.db") == [(pid, 5) for pid in sorted(pids)]


def test_the_ids_that_squeue_prints(lab):
    n = os.getpid() * 100
    spanning = {"JOB_ID": n + 50, "STEP_ID": 0, "NTASKS_HET_GROUP_0": 2, "NTASKS_HET_GROUP_1": 1}
    jobs = {
        f"{n}_4": {"JOB_ID": n + 7, "ARRAY_JOB_ID": n, "ARRAY_TASK_ID": 4},
        f"{n}_40": {"JOB_ID": n + 8, "ARRAY_JOB_ID": n, "ARRAY_TASK_ID": 40},
        f"{n + 20}+0": {"JOB_ID": n + 20},
        f"{n + 20}+1": {"JOB_ID": n + 21},
        f"{n + 30}.2": {"JOB_ID": n + 30, "STEP_ID": 2},
        f"{n + 30}.3": {"JOB_ID": n + 30, "STEP_ID": 3},
        f"{n + 50}+0": {**spanning, "PROCID": 1},
        f"{n + 50}+1": {**spanning, "PROCID": 2},
    }
    pids = {
        job: lab.start("sleep", 100, env={f"SLURM_{k}": str(v) for k, v in env.items()}).pid
        for job, env in jobs.items()
    }
    for job, pid in pids.items():
        perch("stacks", "--slurm-job", job, "-o", "r.db")
        assert query("r.db", "SELECT pid FROM processes") == [(pid,)], job
    for job in f"{n}_5", f"{n}_", f"{n}x", "x":
        assert "no process of Slurm job" in perch("stacks", "--slurm-job", job, status=3).stderr


def test_an_inherited_rank_yields_to_the_launchers(lab):
    script = f"for r in 0 1 2; do PMIX_RANK=$r {PERCH} wall -o rank.%r.db -- true; done"
    run("sh", "-c", script, env={**os.environ, "RANK": "0"})
    assert [ranks_in(f"rank.{rank}.db")[0][1] for rank in range(3)] == [0, 1, 2]


def test_ranks_with_one_number_lose_no_recording_even_in_turn(lab):
    Path("rank.0.db").write_text("of an earlier job")
    os.utime("rank.0.db", (1, 1))
    run("sh", "-c", f"for r in 0 1 2; do RANK=0 {PERCH} wall -o rank.%r.db -- true; done")
    assert len({ranks_in(path)[0][0] for path in Path().glob("rank.*.db")}) == 3
    assert ranks_in("rank.0.db")


def test_runs_that_overlap_lose_no_output(lab):
    words = PERCH, "wall", "-o", "r.db", "-o", "r.pb.gz", "--", sys.executable, "-c", "input()"
    jobs = [lab.start(*words) for _ in range(3)]
    wait_for(lambda: all("recording 1" in job.output() for job in jobs), "all to record")
    for job in jobs:
        job.send("")
    assert sum("another run writes r.db" in job.wait() for job in jobs) == 2
    assert len({ranks_in(path)[0][0] for path in Path().glob("r*.db")}) == 3
    assert len(list(Path().glob("r*.pb.gz"))) == 3
    perch("wall", "-o", "r.db", "--", "true")
    assert len(list(Path().glob("r*.db"))) == 3
