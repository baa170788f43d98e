"""make test-slurm: a one-node Slurm on loopback, from a scratch folder."""

import os
import re
import signal
import socket
from pathlib import Path

from harness import PERCH, PROGRAMS, need, needs_root, perch, query, run, wait_for

CONFIGURATION = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
SlurmUser=root
AuthInfo=socket={folder}/munge/socket
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/pgid
SelectType=select/cons_tres
SlurmdParameters=config_overrides
NodeName={host} NodeAddr=127.0.0.1 CPUs=4
PartitionName=main Nodes=ALL Default=YES
"""


@needs_root
def test_a_slurm_job(lab):
    # Slurm listens on every address, so it gets a network namespace that has only loopback.
    # Its getaddrinfo finds nothing unless there is an address besides 127.0.0.1.
    setup = "ip link set lo up; ip address add 127.0.0.2/8 dev lo; echo up; exec cat"
    network = lab.start("unshare", "--net", "sh", "-c", setup)
    inside = ["nsenter", f"--net=/proc/{network.expect('up').pid}/ns/net"]
    Path("slurm.conf").write_text(
        CONFIGURATION.format(
            host=socket.gethostname().partition(".")[0], folder=lab.folder, ports=(16817, 16818)
        )
    )
    env = {**os.environ, "SLURM_CONF": str(lab.folder / "slurm.conf")}
    for name in "state", "spool", "munge":
        os.mkdir(name, 0o755)
    Path("munge/key").touch(0o600)
    Path("munge/key").write_bytes(os.urandom(64))
    lab.start(
        need("munged"),
        "-F",
        "-f",
        *(
            f"--{name}={lab.folder}/munge/{name.split('-')[0]}"
            for name in ("socket", "key-file", "pid-file", "seed-file")
        ),
    )
    wait_for(Path("munge/socket").exists)
    daemons = [lab.start(*inside, need(name), "-D", env=env) for name in ("slurmctld", "slurmd")]
    daemons[0].while_alive(
        lambda: "idle" in run(*inside, "sinfo", env=env, status=None).stdout, "Slurm"
    )

    Path("job.sh").write_text(
        "#!/bin/sh\nmpirun --allow-run-as-root --oversubscribe -n 2 --mca pml ob1 "
        "--mca oob_tcp_if_include lo "
        f"--mca btl self,vader {need(PROGRAMS / 'mpi-ranks')} stop\n"
    )
    job = run(
        *inside, "sbatch", "--parsable", "-n", 2, "-o", "job.out", "job.sh", env=env
    ).stdout.strip()
    try:
        wait_for(
            lambda: Path("job.out").exists() and Path("job.out").read_text().count(" is ") >= 2
        )
        run(
            *inside,
            "srun",
            "--overlap",
            "--jobid",
            job,
            "-N",
            1,
            "-n",
            1,
            PERCH,
            "trace",
            "--slurm-job",
            job,
            "-e",
            "MPI_*",
            "-d",
            "2s",
            "-o",
            "run.%h.db",
            env=env,
        )
    finally:
        Path("stop").touch()
        wait_for(lambda: not run(*inside, "squeue", "-h", env=env).stdout, "the job to end")
        for daemon in daemons:
            daemon.signal(signal.SIGTERM)
    text = perch("report", *Path().glob("run.*.db"), "-o", "job.html").stdout
    pids = dict(re.findall(r"rank (\d) is (\d+)", Path("job.out").read_text()))
    assert f"Likely straggler: rank 1 (pid {pids['1']})" in text
    assert query(next(Path().glob("run.*.db")), "SELECT rank, pid FROM processes ORDER BY 1") == [
        (0, int(pids["0"])),
        (1, int(pids["1"])),
    ]
    assert "MPI_Allreduce" in Path("job.html").read_text()
