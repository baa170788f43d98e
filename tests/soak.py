"""make soak: many cycles against real programs, each of which checks its own results."""

import os
import subprocess
from pathlib import Path

import pytest
from harness import PERCH, PROGRAMS, PYTHON, need, run, status_of

CYCLES = int(os.environ.get("SOAK_CYCLES", 10000))

# Each prints "round" after a batch of checked work, and exits if a check fails.
SOURCES = {
    "soak.py": """
import hashlib, os, sqlite3, threading, time, zlib
def work():
    db, data = sqlite3.connect(":memory:"), os.urandom(50000)
    digest = hashlib.sha256(data).digest()
    while True:
        for i in range(100):
            if (hashlib.sha256(zlib.decompress(zlib.compress(data))).digest() != digest or
                    db.execute("select ? * 2", (i,)).fetchone() != (2 * i,)):
                os._exit(9)
        time.sleep(0.05)
        print("round", flush=True)
for _ in range(3):
    threading.Thread(target=work).start()
""",
    "soak.js": """
const zlib = require('zlib'), {promisify} = require('util'), assert = require('assert');
(async () => { for (;;) {
  for (let i = 0; i < 100; i++) {
    const list = Array.from({length: 2000}, (_, k) => ({k, i}));
    const packed = await promisify(zlib.gzip)(JSON.stringify(list));
    assert.deepStrictEqual(JSON.parse(zlib.gunzipSync(packed)), list);
  }
  console.log('round');
} })();
""",
    "Soak.java": """
public class Soak {
    public static void main(String[] args) {
        while (true) {
            for (int i = 0; i < 50; i++) {
                long sum = java.util.stream.LongStream.range(0, 20000).parallel()
                    .mapToObj(Long::toString).mapToLong(Long::parseLong).sum();
                if (sum != 199990000L) System.exit(9);
                java.util.concurrent.locks.LockSupport.parkNanos(1000000);
            }
            System.out.println("round");
        }
    }
}
""",
    "soak.go": """
package main
// #include <stdlib.h>
import "C"
import ("fmt"; "os"; "strconv"; "time"; "unsafe")
func main() {
    for worker := 0; worker < 4; worker++ {
        go func() { for {
            for i := 0; i < 20000; i++ {
                text := C.CString(strconv.Itoa(i))
                if int(C.atoi(text)) != i { os.Exit(9) }
                C.free(unsafe.Pointer(text))
            }
            time.Sleep(20 * time.Millisecond)
            fmt.Println("round")
        } }()
    }
    select {}
}
""",
}


def soak(name, target):
    result = subprocess.run(
        [PROGRAMS / "cycles", str(target.pid), PROGRAMS / "libexample.so", str(CYCLES)],
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr + target.output()[-500:]
    pauses = sorted(map(int, result.stdout.split()))
    assert len(pauses) == CYCLES and target.child.poll() is None
    assert status_of(target.pid)["TracerPid"] == "0"
    print(f"\n{name}: {len(pauses)} cycles, median pause {pauses[CYCLES // 2] / 1e6:.2f} ms")


@pytest.mark.parametrize(
    "name, command",
    [
        ("python3", [PYTHON, "soak.py"]),
        ("node", ["node", "soak.js"]),
        ("java", ["java", "Soak.java"]),
        ("cgo", ["./soak"]),
    ],
)
def test_program(lab, name, command):
    for file, text in SOURCES.items():
        Path(file).write_text(text)
    if name == "cgo":
        run(need("go"), "build", "soak.go", env={**os.environ, "HOME": str(lab.folder)})
    target = lab.start(PERCH, "allow", need(command[0]), *command[1:]).expect("round")
    soak(name, target)
    target.expect("round", target.output().count("round") + 5)


def test_redis(lab):
    server, socket = lab.redis()
    load = lab.start(
        "sh",
        "-c",
        f"while [ ! -e stop ]; do redis-benchmark -s {socket} -q -t incr "
        "-n 20000 -c 10 >/dev/null || exit; echo round; done",
    )
    soak("redis-server", server)
    Path("stop").touch()
    expected = load.wait().count("round") * 20000
    assert int(run("redis-cli", "-s", socket, "get", "counter:__rand_int__").stdout) == expected
