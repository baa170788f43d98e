"""What `perch stacks` says that a thread waits for, and who is in its way."""

import os

import pytest
from harness import PROGRAMS, children_of, need_to_run, perch, wait_for
from looking import announced, is_at_rest, pids, settle, snapshot, threads_in, waiter


def wait_of(answer, thread):
    return threads_in(answer)[thread]["wait"]


@pytest.mark.parametrize("kind", ["plain", "recursive", "robust", "inheriting"])
def test_the_holder_of_a_mutex(lab, kind):
    target = waiter(lab, "held", kind)
    answer = snapshot("-p", target.pid)
    wait = wait_of(answer, "queuer")
    assert (wait["kind"], wait["call"], wait["holder_tid"]) == ("mutex", "futex", target.pid)
    assert answer["deadlocks"] == []


def test_a_mutex_that_processes_share(lab):
    target = waiter(lab, "held", "shared")
    child = announced(target, "queuer")
    wait_for(lambda: is_at_rest(child))
    wait = wait_of(snapshot("-p", child), child)
    assert (wait["holder_pid"], wait["holder_tid"]) == (target.pid, target.pid)


@pytest.mark.parametrize("damage", ["abandoned", "stranger", "garbage"])
def test_a_corrupt_mutex_has_no_holder(lab, damage):
    target = lab.start(PROGRAMS / "waiter-unoptimized", "held", damage)
    announced(target, "queuer")
    settle(target).send("")
    answer = snapshot("-p", settle(target.expect("done\n")).pid)
    wait = wait_of(answer, "queuer")
    assert wait["kind"] == "mutex" and wait["holder_pid"] is None and wait["holder_tid"] is None
    assert "holder unknown" in wait["object"] and "corrupt" in wait["object"]


def test_the_writer_of_a_read_write_lock(lab):
    target = waiter(lab, "rwlock")
    answer = snapshot("-p", target.pid)
    reader, writer = wait_of(answer, "reader"), wait_of(answer, "writer")
    assert reader["holder_tid"] == writer["holder_tid"] == target.pid
    assert reader["address"] == writer["address"]


def test_holders_in_another_pid_namespace(lab):
    unshare = ["unshare", "-Urpf"]
    need_to_run(*unshare, "true")
    (pid,) = children_of(waiter(lab, "deadlock", "plain", 0, under=unshare).pid)
    wait_for(lambda: is_at_rest(pid))
    answer = snapshot("-p", pid)
    threads = threads_in(answer)
    assert threads["left"]["wait"]["holder_tid"] == threads["right"]["tid"] > 10
    assert threads[pid]["wait"]["holder_tid"] == threads["left"]["tid"]
    assert len(answer["deadlocks"]) == 1


@pytest.mark.parametrize("how", ["flock", "posix", "ofd"])
def test_file_locks(lab, how):
    first, second = waiter(lab, "files", how, "a", "b"), waiter(lab, "files", how, "b", "a")

    def blocked(process):
        process.send("")
        return wait_for(
            lambda: (wait := wait_of(snapshot("-p", process.pid), process.pid))
            and wait["kind"] == "file lock"
            and wait
        )

    wait = blocked(first)
    assert (wait["object"], wait["holder_pid"]) == (f"lock on {lab.folder}/b", second.pid)
    assert snapshot("-p", pids(first, second))["deadlocks"] == []
    # The kernel itself refuses the request that would close a cycle of POSIX locks.
    if how != "posix":
        blocked(second)
        (cycle,) = snapshot("-p", pids(first, second))["deadlocks"]
        assert {thread["pid"] for thread in cycle["threads"]} == {first.pid, second.pid}


def test_what_is_behind_a_descriptor(lab):
    os.mkfifo("fifo")
    target = waiter(lab, "descriptors")
    address = f"127.0.0.1:{announced(target, 'port')}"
    expected = {
        "piper": ("pipe", f"pipe from process {announced(target, 'feeder')} (feeder)"),
        "client": ("socket", f"tcp peer {address}"),
        "acceptor": ("socket", f"tcp listening on {address}"),
        "poller": ("poll", f"tcp peer {address}"),
        "epoller": ("poll", f"tcp peer {address}"),
        "filer": ("file", f"{lab.folder}/fifo"),
    }
    answer = snapshot("-p", target.pid)
    waits = {name: wait_of(answer, name) for name in expected}
    assert {name: (wait["kind"], wait["object"]) for name, wait in waits.items()} == expected
    assert waits["poller"]["timed"] and not waits["epoller"]["timed"]
    if os.geteuid() == 0:
        assert any("pipe_read" in frame for frame in waits["piper"]["kernel"])


def test_the_child_that_is_waited_for(lab):
    parent = lab.obedient("sh", "-c", "echo done; sleep 1000; exit")
    text = wait_for(lambda: "a child" in (t := perch("stacks", "-p", parent.pid).stdout) and t)
    assert "waiting in wait4" in text


def test_names_stay_text(lab):
    name = 'a\x1b[2J"<\n'
    target = waiter(lab, "files", "flock", "a", name)
    other = waiter(lab, "files", "flock", name, "b")
    target.send("")
    text = wait_for(lambda: "lock on" in (t := perch("stacks", "-p", target.pid).stdout) and t)
    assert f'/a?[2J"<?, held by process {other.pid}' in text
    assert wait_of(snapshot("-p", target.pid), target.pid)["object"].endswith('/a?[2J"<?')
