"""1,000 jobs through one daemon. Its memory, descriptors and threads must stay flat, and its disk within retention."""

import contextlib
import math
import sys
import tempfile
import time
from pathlib import Path

import psutil
from measuring import RUN

from rigs import MIB, wait_for
from rigs.product import Product

RETENTION_MIB = 10
# Twenty tests with names of its own, the last of which is killed.
JOB = """
import os, sys
from civitals_probe.session import open_session
recorder = open_session("pytest")
for number in range(20):
    recorder.start_test(f"test_it.py::test[{os.getpid()}-{number}]", None)
os.kill(os.getpid(), 9)
"""


def main(jobs=1000):
    with tempfile.TemporaryDirectory() as name, contextlib.closing(Product(Path(name))) as civitals:
        config = civitals.write("civitals.toml", f'retention_size = "{RETENTION_MIB}MiB"')
        daemon = civitals.daemon("--config", config)
        process, rows = psutil.Process(daemon.process.pid), []

        def disk():
            with contextlib.suppress(FileNotFoundError):  # retention is at work
                return sum(each.stat().st_size for each in civitals.folder.glob("data/jobs/*/*")) / MIB
            return math.inf

        for number in range(1, jobs + 1):
            result = civitals.bare(*RUN, sys.executable, "-c", JOB, env={"CIVITALS_NAME": f"job{number % 7}"})
            assert "killed/signal" in result.err, result.err
            if number % (jobs // 10) == 0:
                daemon.text()
                time.sleep(1)  # until the last job's threads have ended
                rows.append((process.memory_info().rss / MIB, process.num_fds(), process.num_threads()))
                print("  {} jobs: {:.1f} MiB, {} descriptors, {} threads".format(number, *rows[-1]), flush=True)
        wait_for(lambda: disk() <= RETENTION_MIB, "retention, which runs every five minutes", 330)
        print(f"disk: {disk():.1f} MiB, with a retention_size of {RETENTION_MIB} MiB")
        ratios = ", ".join(f"{late / early:.2f}x" for early, late in zip(rows[1], rows[-1], strict=True))
        print(f"from {jobs // 5} jobs to {jobs}: memory, descriptors and threads {ratios}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
