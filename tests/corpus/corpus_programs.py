"""Programs that nobody here wrote give the same results under each tool as without."""

import io
import math
import struct
import wave
from pathlib import Path

import conda
import pytest
from bundled_tools import MIXES, WORDS
from comparing import PROGRAMS, Gated, count_match
from harness import need, run


def pytorch():
    return Gated("PyTorch", [conda.pytorch() / "bin/python", PROGRAMS / "train.py"])


def lammps():
    command = [need("lmp"), "-log", "none", "-in", PROGRAMS / "melt.lammps"]
    # Open MPI then starts no daemon, and opens no port.
    env = {"OMPI_MCA_ess_singleton_isolated": "1", "OMPI_MCA_btl": "self", "OMP_NUM_THREADS": "1"}
    return Gated("LAMMPS", command, env=env)


def jvm():
    return Gated("JVM", [need("java"), "-Xmx256m", PROGRAMS / "Work.java"])


def node():
    return Gated("node", [need("node"), PROGRAMS / "work.js"])


def node_addon():
    """V8's collector runs while the add-on's callback has jumped to a traced function."""
    headers = need(Path(need("node")).resolve().parents[1] / "include/node/node.h").parent
    building = ["-O2", "-std=c++20", "-w", "-shared", "-fPIC", "-I", headers, "-o", "addon.node"]
    run(need("g++"), *building, "-xc++", PROGRAMS / "addon.cc.in")
    script = """console.log('ready'); process.stdin.resume().on('end', () => {
        const {make} = require('./addon.node');
        let sum = 0;
        for (let i = 0; i < 500000; i++) sum += make().length;
        require('fs').writeFileSync('result', String(sum)); });"""
    return Gated("node add-on", ["node", "-e", script])


def tone():
    sound = io.BytesIO()
    with wave.open(sound, "wb") as file:
        file.setparams((1, 2, 44100, 0, "NONE", ""))
        second = (int(9000 * math.sin(i * i / 1e6)) for i in range(44100))
        file.writeframes(struct.pack("44100h", *second) * 30)
    return sound.getvalue()


def gstreamer():
    """decodebin loads its plugins once it has seen the data."""
    # This makes the list of plugins, which would otherwise be made by a child of each run.
    env = {"GST_REGISTRY": "registry.bin"}
    run("env", "GST_REGISTRY=registry.bin", need("gst-inspect-1.0"), "flacenc")
    pipeline = (
        "fdsrc ! decodebin ! audioconvert dithering=none ! flacenc ! decodebin ! queue ! "
        "audioresample ! audio/x-raw,rate=48000 ! mulawenc ! filesink location=result"
    )
    command = ["gst-launch-1.0", *pipeline.split()]
    return Gated("GStreamer", command, tone(), "PREROLLING", env)


def perl():
    return Gated("Perl", [need("perl"), PROGRAMS / "work.pl"])


def r_language():
    """R and Rscript end in an exec, which a tool does not outlive, so this starts the real file."""
    home = run(need("R"), "RHOME").stdout.strip()
    command = [f"{home}/bin/exec/R", "--vanilla", "--no-echo", f"--file={PROGRAMS / 'work.R'}"]
    return Gated("R", command, env={"R_HOME": home})


@pytest.mark.parametrize(
    "make", [pytorch, lammps, jvm, node, node_addon, gstreamer, perl, r_language]
)
def test_the_results_are_the_same(lab, make):
    program = make()
    expected = program.alone(lab)
    assert expected
    for mix in MIXES:
        assert program.with_attached(lab, mix) == expected, f"with {mix} attached"
        count_match(program.name, 1)
    for tool in WORDS:
        assert program.started_by(lab, tool) == expected, f"started by {tool}"
        count_match(program.name, 1)
