"""The daemon's CPU time and memory: idle, and at 10 Hz with 20 job processes among 200, beside node_exporter."""

import re
import time
import urllib.request

from measuring import against

from rigs import program, wait_for
from rigs.ci_host import PYTEST, ci_host
from rigs.providers import JOBS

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
    threads = ((host.machine.proc / str(pid)).glob("task/*/schedstat") for pid in pids)
    return [sum(int(each.read_text().split()[0]) for each in files) / 1e9 for files in threads]


def start_node_exporter(host):
    """Its pid and its address. It has its default collectors, but for those that need systemd or D-Bus."""
    log = host.write("node.log", "")
    flags = "--web.listen-address=127.0.0.1:0 --no-collector.systemd"
    pid = host.sh(f"{program('prometheus-node-exporter')} {flags} >{log} 2>&1 & echo $!").strip()
    return pid, wait_for(lambda: re.search(r'Listening on" address=(\S+)', log.read_text()), "node_exporter")[1]


def measure(kind, under_run):
    """The daemon's MiB; then its share of a core, node_exporter's over the same seconds, and `run`'s."""
    with ci_host() as host:
        host.sh("for _ in {1..200}; do sleep 600 & done")
        host.start_daemon()
        peer, address = start_node_exporter(host)
        pids = [host.daemon_pid, peer]
        if kind:
            command = f"echo $$ >top; exec {'civitals run --' * under_run} {PYTEST} {host.write('test_it.py', SUITE)}"
            host.spawn(f"{command} >/dev/null", JOBS["github"] | host.probe | {"KIND": kind})
            wait_for((host.folder / "ready").exists)
            pids += [int((host.folder / "top").read_text())] * under_run
        time.sleep(6)  # until the daemon has stopped looking at young processes
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        before, started = cpu_seconds(host, pids), time.monotonic()
        for second in range(1, SECONDS + 1):
            opener.open(f"http://{address}/metrics").read()
            time.sleep(max(0.0, started + second - time.monotonic()))
        after, elapsed = cpu_seconds(host, pids), time.monotonic() - started
        mib = int(host.sh(f"grep VmRSS /proc/{host.daemon_pid}/status").split()[1]) / 1024
        return mib, *((end - start) / elapsed for start, end in zip(before, after, strict=True))


def main():
    mib, agent, _ = measure(None, False)
    lines = [f"agent, idle: {agent:.2%} of a core, {against(0.001, agent)}; {mib:.0f} MiB, {against(60, mib)}"]
    for kind, under_run in ("sleeping", False), ("active", False), ("sleeping", True):
        _, agent, peer, *run = measure(kind, under_run)
        lines.append(f"agent, {kind} job: {agent:.2%} of a core, node_exporter {peer:.2%}; {against(peer / 2, agent)}")
        lines += [f"  that was under `run`, which took {each:.2%}" for each in run]
    print(*lines, sep="\n")


if __name__ == "__main__":
    main()
