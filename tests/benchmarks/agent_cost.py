"""CPU time of the daemon at 10 Hz, with 20 job processes among 200 others. The goal is at most 1% of a core."""

import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from rigs import wait_for
from rigs.ci_host import PYTEST, ci_host
from rigs.providers import JOBS

GOAL_CORES = 0.01
SECONDS = 30
# A pytest session with 19 children. If they are active, each one's counters differ at every tick.
SUITE = """
import os, subprocess, sys, time
ACTIVE = "import mmap, time\\nwhile True: mmap.mmap(-1, 4096)[0] = 1; time.sleep(0.05)"

def test_it():
    command = [sys.executable, "-c", ACTIVE] if os.environ["KIND"] == "active" else ["sleep", "600"]
    children = [subprocess.Popen(command) for _ in range(19)]
    time.sleep(4)
    open("ready", "w").close()
    time.sleep(600)
"""


def cpu_seconds(host, pids):
    return [sum(map(int, host.sh(f"cut -d' ' -f1 /proc/{pid}/task/*/schedstat").split())) / 1e9 for pid in pids]


def measure(kind, under_run):
    """The daemon's share of a core, and `run`'s."""
    with ci_host() as host:
        host.sh("for _ in {1..200}; do sleep 600 & done")
        host.start_daemon()
        pids = [host.daemon_pid]
        if kind:
            command = f"echo $$ >top; exec {'civitals run --' * under_run} {PYTEST} {host.write('test_it.py', SUITE)}"
            host.spawn(f"{command} >/dev/null", JOBS["github"] | host.probe | {"KIND": kind})
            wait_for((host.folder / "ready").exists)
            pids += [int((host.folder / "top").read_text())] * under_run
        time.sleep(6)  # until the daemon has stopped looking at young processes
        before, started = cpu_seconds(host, pids), time.monotonic()
        time.sleep(SECONDS)
        elapsed = time.monotonic() - started
        return [(after - spent) / elapsed for after, spent in zip(cpu_seconds(host, pids), before, strict=True)]


def main():
    lines = []
    for kind, under_run in (None, False), ("sleeping", False), ("active", False), ("sleeping", True):
        agent, *run = measure(kind, under_run)
        lines.append(f"agent, {kind or 'no'} job: {agent:.2%} of a core, {agent / GOAL_CORES:.2f} of the goal")
        lines += [f"  that was under `run`, which took {each:.2%}" for each in run]
    print(*lines, sep="\n")


if __name__ == "__main__":
    main()
