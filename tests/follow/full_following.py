"""Real jobs under --follow, against the kernel's account of their CPU time."""

import os
import re
import signal
import socket
from pathlib import Path

import conda
import pytest
from harness import (
    PERCH,
    calls_in,
    children_of,
    folded,
    need,
    needs_root,
    perch,
    query,
    run,
    share,
    wait_for,
)
from postgresql import Server
from profiling import assert_within_5_percent, stolen_seconds

# Only root's samples cover the time in the kernel.
pytestmark = needs_root

LOADER = """
import torch

class Rows(torch.utils.data.Dataset):
    def __len__(self):
        return 8

    def __getitem__(self, index):
        return sum(i % 7 for i in range(2_000_000))

for epoch in range(3):
    for batch in torch.utils.data.DataLoader(Rows(), num_workers=2):
        pass
"""
NGINX = """
daemon off; worker_processes 2; pid nginx.pid; error_log stderr notice; events {}
http {
    access_log off;
    client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp;
    uwsgi_temp_path temp; scgi_temp_path temp;
    server { listen unix:http.sock; return 200 "hello"; }
}
"""


def recorded_seconds():
    return query("r.db", "SELECT sum(weight) / 1e9 FROM samples")[0][0]


def assert_matches_the_kernel(script):
    words, stolen = ("cpu", "-f", "-o", "r.db", "-o", "r.folded"), stolen_seconds()
    print(perch(*words, "--", "bash", "-ec", f"{script}; times >times").stdout)
    times = re.findall(r"(\d+)m([\d.]+)s", Path("times").read_text())
    used = sum(60 * int(minutes) + float(seconds) for minutes, seconds in times)
    assert_within_5_percent(recorded_seconds(), used, stolen)


def test_a_data_loader_that_forks_each_epoch(lab):
    Path("train.py").write_text(LOADER)
    assert_matches_the_kernel(f"{conda.pytorch()}/bin/python train.py")
    ((rows, pids),) = query(
        "r.db",
        "SELECT count(*), count(DISTINCT pid) FROM processes WHERE command LIKE '%python train.py'",
    )
    assert rows == pids >= 7
    assert share(folded("r.folded"), lambda stack: "__getitem__" in "".join(stack)) > 0.2


def test_torchrun(lab):
    Path("rank.py").write_text("def step():\n    sum(i for i in range(10_000_000))\nstep()\n")
    # In a network of its own, as its store listens on every address.
    torchrun = f"{conda.pytorch()}/bin/torchrun --nproc-per-node 2 rank.py"
    Path("isolated.py").write_text(
        "import fcntl, os, socket, struct, sys\n"
        "fcntl.ioctl(socket.socket(), 0x8914, struct.pack('16sH22x', b'lo', 1))\n"
        "os.execv(sys.argv[1], sys.argv[1:])\n"
    )
    assert_matches_the_kernel(f"unshare --net /usr/bin/python3 isolated.py {torchrun}")
    assert query(
        "r.db",
        "SELECT DISTINCT rank FROM processes p JOIN samples ON process = p.id "
        "WHERE command LIKE '%-u rank.py' ORDER BY rank",
    ) == [(0,), (1,)]


def test_make_with_jobs(lab):
    body = "".join(f"int f{i}(int x) {{ return x * x / {i + 3} % 7; }}\n" for i in range(300))
    for i in range(8):
        Path(f"{i}.c").write_text(body)
    assert_matches_the_kernel("make -sj4 CFLAGS=-O2 {0..7}.o")
    assert query("r.db", "SELECT count(*) FROM processes WHERE program LIKE '%/cc1'") == [(8,)]


def test_a_storm_of_programs_that_do_next_to_nothing(lab):
    assert_matches_the_kernel("for i in $(seq 1500); do /bin/true; done")


def test_a_shell_script(lab):
    Path("run.sh").write_text("for i in 1 2 3 4; do seq 500000 | gzip -9 | sha1sum; done\n")
    assert_matches_the_kernel("bash run.sh")
    assert query("r.db", "SELECT count(*) FROM processes WHERE program LIKE '%/gzip'") == [(4,)]


def test_nginx_across_a_reload(lab):
    Path("nginx.conf").write_text(NGINX)
    master = lab.start(need(Path("/usr/sbin/nginx")), "-e", "stderr", "-p", ".", "-c", "nginx.conf")
    master.expect("start worker process ", 2)

    def ask(count):
        for _ in range(count):
            with socket.socket(socket.AF_UNIX) as client:
                client.connect("http.sock")
                client.sendall(b"GET / HTTP/1.0\r\n\r\n")
                assert client.makefile("rb").read().endswith(b"hello")

    with lab.recording("trace", master, "-f", "-e", "writev", "-o", "r.db"):
        ask(100)
        master.signal(signal.SIGHUP)
        master.expect("exited with code 0", 2)
        ask(200)
    assert calls_in("r.db") == {"writev": 300}
    assert query("r.db", "SELECT count(*) FROM processes") == [(5,)]


def family_seconds(pid):
    """Of a process, its children and those that it has reaped."""
    stats = [Path(f"/proc/{one}/stat").read_text() for one in (pid, *children_of(pid))]
    ticks = sum(sum(map(int, stat.rpartition(")")[2].split()[11:15])) for stat in stats)
    return ticks / os.sysconf("SC_CLK_TCK")


def test_pgbench_with_a_connection_for_each_transaction(lab):
    server = Server(lab)
    try:
        resting = len(children_of(server.process.pid))
        Path("script").write_text("SELECT count(*) FROM generate_series(1, 100000);\n")
        pgbench = server.client("pgbench", "-n", "-C", "-c", 2, "-t", 50, "-f", "script")
        with lab.recording("cpu", server.process, "-f", "-o", "r.db"):
            before, stolen = family_seconds(server.process.pid), stolen_seconds()
            run(*pgbench)
            wait_for(lambda: len(children_of(server.process.pid)) <= resting, "backends to end")
            used = family_seconds(server.process.pid) - before
        assert_within_5_percent(recorded_seconds(), used, stolen)
        # A backend starts a session once, and pgbench makes one more to begin with.
        with lab.recording("trace", server.process, "-f", "-e", "setsid", "-o", "t.db"):
            run(*pgbench)
        assert calls_in("t.db")["setsid"] == 101
    finally:
        server.quit()


FORTRAN = """
program ring
  use {module}
  integer :: i, e, a = 1, b
  call MPI_Init(e)
  do i = 1, 300
    call MPI_Allreduce(a, b, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, e)
  end do
  call MPI_Finalize(e)
end program
"""


@pytest.mark.parametrize("module", ["mpi", "mpi_f08"])
@pytest.mark.parametrize("pattern", ["MPI_*", "MPI_Allreduce"])
def test_each_call_from_fortran_counts_once(lab, module, pattern):
    Path("app.f90").write_text(FORTRAN.format(module=module))
    need("gfortran")
    run(need("mpif90"), "-o", "app", "app.f90")
    alone = {"ess_singleton_isolated": "1", "btl": "self", "pml": "ob1", "osc": "sm"}
    env = {f"OMPI_MCA_{key}": value for key, value in alone.items()}
    lab.start(PERCH, "trace", "-e", pattern, "-o", "r.db", "--", "./app", env=env).wait()
    assert [n for name, n in calls_in("r.db").items() if "allreduce" in name.lower()] == [300]
