"""On PyTorch, the first screen names the line of each planted fault."""

import re

import conda
import pytest
from harness import PERCH, perch, threads_of, wait_for
from pythons import SCRIPTS, place

TRAIN = SCRIPTS / "train.py"


def start(lab, *words, env=None):
    return lab.start(PERCH, "allow", conda.pytorch() / "bin/python", TRAIN, *words, env=env)


def first_screen(*words):
    output = perch(*words).stdout
    print(output)
    return "\n".join(output.splitlines()[:24])


def line(comment):
    return place("", comment, TRAIN).strip(" ()")


@pytest.mark.parametrize(
    "fault, command, comment",
    [("slow", "cpu", "slow"), ("tensors", "heap", "appends"), ("objects", "heap", "keeps")],
)
def test_the_guilty_line_comes_first(lab, fault, command, comment):
    target = start(lab, fault).expect("training")
    screen = first_screen(command, "-p", target.pid, "-d", "2s")
    assert screen[screen.index("train.py:") :].startswith(line(comment))


def test_a_thread_that_hogs_the_gil(lab):
    target = start(lab, "hog").expect("training")

    def look_while_it_holds():
        """A single look may come at a moment when the GIL changes hands."""
        output = perch("stacks", "-p", target.pid).stdout
        hog_holds = re.search(r"\(metrics\) in .*\n.*holds the GIL", output)
        has_victim = re.search(r"the GIL, held by thread \d+ \(metrics\)", output)
        return hog_holds and has_victim and "\n".join(output.splitlines()[:24])

    for screen in first_screen("wall", "-d", "2s", "-p", target.pid), wait_for(look_while_it_holds):
        assert line("hogs") in screen and "metrics" in screen and "GIL" in screen


def test_ranks_in_different_collectives(lab):
    env = {"GLOO_SOCKET_IFNAME": "lo"}
    ranks = [
        start(lab, "ranks", rank, lab.folder / "store", env={**env, "RANK": str(rank)})
        for rank in range(2)
    ]
    for rank in ranks:
        rank.expect("training")
        wait_for(lambda: all(thread["State"][0] == "S" for thread in threads_of(rank.pid)))
    screen = first_screen("stacks", "-p", ",".join(str(rank.pid) for rank in ranks))
    assert line("reduces") in screen and line("broadcasts") in screen
