"""Grouping: the odd rank of a hung job, on one node and merged from many."""

import contextlib
import json
import shutil
import sqlite3

import pytest
from harness import PERCH, PROGRAMS, need, perch, wait_for
from looking import each_build, pids, snapshot


def start_ranks(lab, build, ranks):
    program = PROGRAMS / f"spinning-rank-{build}"
    return [lab.obedient(program, env={"OMPI_COMM_WORLD_RANK": str(rank)}) for rank in ranks]


def places(answer):
    return [(group["ranks"], group["in"], group["function"]) for group in answer["groups"]]


def once_hung(*words):
    """The ranks say that they have started a moment before they get to where they stay."""

    def look():
        answer = snapshot(*words)
        inside = {r for ranks, call, _ in places(answer) if call == "MPI_Barrier" for r in ranks}
        everyone = {rank for ranks, _, _ in places(answer) for rank in ranks}
        odd = any(function == "wait_for_input" for _, _, function in places(answer))
        return inside == everyone - {2} and odd == (2 in everyone) and answer

    return wait_for(look)


@pytest.mark.core
@each_build
def test_ranks_in_one_call_are_in_one_place(lab, build):
    ranks = pids(*start_ranks(lab, build, range(6)))
    assert [(r, f) for r, _, f in places(once_hung("-p", ranks))] == [
        ([2], "wait_for_input"),
        ([0, 1, 3, 4, 5], "main"),
    ]
    text = perch("stacks", "-p", ranks).stdout
    assert text.index("\nrank 2 in ") < text.index("\nranks 0-1,3-5 in MPI_Barrier, from main")


@each_build
def test_the_odd_rank_of_a_hung_mpi_job(lab, build):
    options = "--allow-run-as-root --oversubscribe -n 4 --mca pml ob1 --mca btl self,vader"
    program = need(PROGRAMS / f"hung-ranks-{build}")
    options += " --mca oob_tcp_if_include lo"
    job = lab.start(need("mpirun"), *options.split(), PERCH, "allow", program).expect(" is ", 4)
    try:
        odd, rest = places(once_hung("-p", job.pid, "--tree"))[:2]
    finally:
        job.child.terminate()
        job.child.wait()
    assert (odd[0], odd[2]) == ([2], "wait_for_input")
    assert rest == ([0, 1, 3], "MPI_Barrier", "main")


def test_nodes_merge_into_the_same_groups(lab):
    once_hung("-p", pids(*start_ranks(lab, "unoptimized", [0, 1, 2, 3])), "-o", "0.db")
    once_hung("-p", pids(*start_ranks(lab, "unoptimized", [4, 5, 6, 7])), "-o", "1.db")
    for node in range(2, 128):
        with contextlib.closing(sqlite3.connect(shutil.copy("1.db", f"{node}.db"))) as db, db:
            db.execute("UPDATE processes SET host = ?, rank = rank + ?", (node, 4 * node - 4))
    files = [f"{node}.db" for node in range(128)]
    text = perch("report", *files).stdout
    assert text.index("\nrank 2 in ") < text.index("\nranks 0-1,3-511 in MPI_Barrier")
    assert len(json.loads(perch("report", "--json", *files).stdout)["groups"]) == 2
