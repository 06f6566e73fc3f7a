"""Whole processes under a cap on memory, and under Ctrl-C."""

import signal
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's limits and signals")

CAPPED = """
import resource, sys, numpy as np, l20dsl as l20
from l20dsl import families
n, p = 20_000, 5_000
X = np.lib.format.open_memmap(sys.argv[1], "w+", np.float64, (n, p))
X[:, 17::1000] = np.random.default_rng(0).normal(size=(n, 5))
y = X[:, 17] - X[:, 3017] + np.random.default_rng(1).normal(size=n)
del X
X = np.load(sys.argv[1], mmap_mode="r")
l20.fit(X[:3000], y[:3000], families.gaussian)
used = next(1024 * int(line.split()[1]) for line in open("/proc/self/status") if "VmData" in line)
resource.setrlimit(resource.RLIMIT_DATA, (used + X.nbytes // 8,) * 2)
print(l20.fit(X, y, families.gaussian).support)
try:
    X.copy()
except MemoryError:
    print("no room for a copy")
"""

ENDLESS = """
import sys, numpy as np, l20dsl as l20
from l20dsl import families
rng = np.random.default_rng(0)
X, y = rng.normal(size=(3000, 3000)), rng.poisson(2, (3000, 8))
l20.fit(X, y, families.poisson, penalty=1e6)
try:
    print("fitting", flush=True)
    getattr(l20, sys.argv[1])(X, y, families.poisson, penalty=0.0)
except KeyboardInterrupt:
    print("stopped")
"""


def test_a_memmap_larger_than_the_memory_allowed(tmp_path):
    command = [sys.executable, "-c", CAPPED, tmp_path / "X.npy"]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    (tmp_path / "X.npy").unlink()
    assert output.splitlines() == ["[  17 3017]", "no room for a copy"]


@pytest.mark.parametrize("call", ["fit", "stability"])  # the second fits on other threads
def test_ctrl_c_stops_a_long_fit(call):
    def listen():
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # a background shell job inherits "ignore"

    command = [sys.executable, "-c", ENDLESS, call]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, preexec_fn=listen) as process:
        assert process.stdout.readline() == "fitting\n"
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(1)
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=60)[0] == "stopped\n"


def test_a_thread_that_outlives_the_main_one_can_still_fit():
    script = """
import threading, numpy as np, l20dsl as l20
X = np.random.default_rng(0).normal(size=(2000, 500))
fit = lambda: print(l20.fit(X, X[:, 1] + X[::-1, 2], l20.families.gaussian, k=1).support)
threading.Timer(0.3, fit).start()
"""
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert run.stdout == "[1]\n"
