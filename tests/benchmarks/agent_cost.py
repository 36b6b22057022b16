"""CPU time of the daemon at 10 Hz, with 20 job processes among 200 others. The goal is at most 1% of a core."""

import contextlib
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

GOAL_CORES = 0.01
SECONDS = 30
CIVITALS = [sys.executable, "-m", "civitals.monitor"]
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


def cpu_seconds(pid):
    return sum(int(path.read_text().split()[0]) for path in Path(f"/proc/{pid}/task").glob("*/schedstat")) / 1e9


def measure(kind):
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as running:
        ours = {"CIVITALS_DATA_DIR": folder, "CIVITALS_RUNTIME_DIR": folder, "CIVITALS_NO_DISCOVERY": "1"}
        options = {"cwd": folder, "env": os.environ | ours | {"KIND": kind}, "start_new_session": True}

        def start(command, until=None):
            process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **options)
            running.enter_context(process)
            running.callback(os.killpg, process.pid, signal.SIGKILL)
            while until and not Path(folder, until).exists():
                assert process.poll() is None, f"{command} ended"
                time.sleep(0.1)
            return process.pid

        Path(folder, "test_it.py").write_text(SUITE)
        for _ in range(200):
            start(["sleep", "600"])
        agent = start([*CIVITALS, "agent", "--listen", "127.0.0.1:0"], until="agent.sock")
        run = start([*CIVITALS, "run", "--", sys.executable, "-m", "pytest"], until="ready")
        before, started = [cpu_seconds(agent), cpu_seconds(run)], time.monotonic()
        time.sleep(SECONDS)
        elapsed = time.monotonic() - started
        return [(cpu_seconds(pid) - spent) / elapsed for pid, spent in zip((agent, run), before, strict=True)]


def main():
    for kind in ("sleeping", "active"):
        agent, run = measure(kind)
        print(f"agent, {kind} job: {agent:.2%} of a core, {agent / GOAL_CORES:.2f} of the goal (`run`: {run:.2%})")


if __name__ == "__main__":
    main()
