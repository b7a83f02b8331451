"""A process to which the system really refuses threads."""

import os
import subprocess
import sys

import pytest
from builder import Net

from micrort import engine

pytestmark = pytest.mark.skipif(sys.platform != "linux" or not engine.OPENMP, reason="needs Linux and OpenMP")

# Stacks are so large that the address space has room for only so many more.
PROGRAM = """
import os, resource, sys, threading
import numpy as np
import micrort, micrort.runtime.executable

micrort.runtime.executable.reachable_cores = lambda: 256
x = np.random.default_rng(0).random((1, 16, 64, 64), np.float32)
models = {threads: micrort.load(sys.argv[1], threads=threads) for threads in (1, 2, 3, 8)}
expected, room = models[1](x), int(sys.argv[2])
count_threads = lambda: len(os.listdir("/proc/self/task"))
before, used = count_threads(), int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + (2 * room + 1 << 30), resource.RLIM_INFINITY))

def check(*counts):
    for threads in counts:
        assert np.array_equal(models[threads](x), expected)

check(8)
assert count_threads() == before + room, count_threads() - before
check(*[2, 8, 3, 1, 8] * 20)
if (child := os.fork()) == 0:
    check(8, 2, 8)
    os._exit(0)
assert os.waitpid(child, 0)[1] == 0
finished = []
callers = [threading.Thread(target=lambda: finished.append(check(*[8, 2, 3] * 10))) for _ in range(3)]
for caller in callers:
    caller.start()
for caller in callers:
    caller.join()
assert len(finished) == 3

resource.setrlimit(resource.RLIMIT_AS, (resource.RLIM_INFINITY,) * 2)
while count_threads() != before + 7:
    check(8)
"""


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize("room", [0, 1, 3])
def test_runs_take_the_threads_that_can_be_had_and_more_when_the_limit_lifts(tmp_path, room):
    net = Net()
    net.conv(net.input((1, 16, 64, 64)), 32, 5)
    net.load().save(tmp_path / "model.mrt")
    settings = {**os.environ, "OMP_STACKSIZE": "2G", "MALLOC_ARENA_MAX": "1", "OPENBLAS_NUM_THREADS": "1"}
    command = [sys.executable, "-c", PROGRAM, tmp_path / "model.mrt", str(room)]
    done = subprocess.run(command, env=settings, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, "")
