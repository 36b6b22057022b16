"""200,000 tests with GPU figures: the peaks of `run` and of the daemon, and the time from a cancel to its verdict.

The job passes once, so that it has a history to be compared with, and is then cancelled at its last test.
"""

import contextlib
import os
import signal
import sys
import tempfile
import threading
import time
from pathlib import Path

from measuring import RUN, against

from rigs import wait_for
from rigs.product import Product

GOAL_MIB, GOAL_SECONDS = 100, 1
# The real probe, with a stand-in for the allocator and for pytest, which keeps a few KiB of each test.
TESTS = """
import os, random, sys, time
from civitals_probe.allocators import _Watched
from civitals_probe.gpu_libraries import Pool
from civitals_probe.session import open_session
recorder, kept, chance, total, peak = open_session("pytest"), [], random.Random(1), 0, 0
described = dict(library="torch", backend="cuda", index=0, capacity=80 << 30)
stats = lambda: (0, 1 << 30, peak, 1 << 30, 0, len(kept), total, total, 0, 0, 10**6, 0)
recorder.allocators._watched.append(_Watched(0, Pool(lambda: described, stats)))
for number in range(int(sys.argv[1])):
    recorder.start_test(f"test/test_ops{number // 5000}.py::TestOpsCUDA::test_op{number // 9}_cuda_{number % 9}", None)
    recorder.start_phase("call")
    kept.append(b"%4000d" % number)
    taken = 512 * chance.randrange(20_000)
    total, peak = total + taken, max(peak, taken)
    sum(range(chance.randrange(10_000)))
    recorder.start_phase("teardown")
    recorder.end_test()
if sys.argv[2] == "waits":
    recorder.start_test("test/test_last.py::test_it", None)
    open("ready", "w").close()
    time.sleep(600)
recorder.end_session(0)
"""


def peak_mib(pid):
    with contextlib.suppress(OSError, IndexError):  # it has ended
        return int(Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2].split()[0]) / 1024
    return 0


def run(civitals, tests, ending):
    """Its peak, and the seconds from the cancel to the verdict's first line."""
    process = civitals.spawn(
        [*RUN[:-1], "--json", "report.json", "--", sys.executable, "-c", TESTS, str(tests), ending]
    )
    peaks, seconds = [0], None

    def watch():
        while process.returncode is None:
            peaks.append(peak_mib(process.pid))
            time.sleep(0.01)

    threading.Thread(target=watch, daemon=True).start()
    if ending == "waits":
        wait_for((civitals.folder / "ready").exists, "the last test", 900)
        cancelled = time.monotonic()
        os.kill(process.pid, signal.SIGTERM)
    headline = next(line for line in process.stderr if b" tests" in line).decode()
    if ending == "waits":
        seconds = time.monotonic() - cancelled
    process.communicate()
    assert f"{tests + (ending == 'waits'):,} tests" in headline and "peak GPU" in headline, headline
    return max(peaks), seconds


def main(tests=200_000):
    for has_daemon in False, True:
        with tempfile.TemporaryDirectory() as name, contextlib.closing(Product(Path(name))) as civitals:
            daemon = has_daemon and civitals.daemon()
            (passing, _), (cancelled, seconds) = run(civitals, tests, "ends"), run(civitals, tests, "waits")
            peaks = {"run": max(passing, cancelled)} | ({"the daemon": peak_mib(daemon.process.pid)} if daemon else {})
            print("With the daemon:" if daemon else "With no daemon:")
            for who, mib in peaks.items():
                print(f"  {who}: {mib:.0f} MiB, {against(GOAL_MIB, mib)}")
            print(f"  from the cancel to its verdict: {seconds:.2f} s, {against(GOAL_SECONDS, seconds)}", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
