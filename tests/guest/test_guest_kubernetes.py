"""The DaemonSet's pod and runners' pods, under a real kubelet and containerd in the QEMU guest.

The tests share one node, on which the systemd unit runs first and last.
"""

import json

import pytest

from civitals.exporters import json_report
from civitals.monitor.replay.reports import report_of
from rigs.kubernetes import EVICTS_BELOW_MIB, Node
from rigs.machine import PYTEST
from rigs.product import Report, series

pytestmark = pytest.mark.slow

SUITE = f"PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 {PYTEST} -p no:cacheprovider"
# What the installer would leave, in a small part of its time.
START_THE_UNIT = """\
mkdir -p /opt/civitals/venv/bin; ln -s /usr/bin/civitals /opt/civitals/venv/bin
install -D -t /etc/civitals /opt/clone/deploy/civitals.toml
install -d -m 1733 -o civitals -g civitals /var/spool/civitals
cp /opt/clone/deploy/systemd/civitals.service /etc/systemd/system
systemctl start --no-block civitals
"""


@pytest.fixture(scope="module")
def node(v2):
    v2.sh(START_THE_UNIT)
    node = Node(v2).start()
    v2.wait_for("[ -e /run/civitals/agent.lock ]")
    v2.sh("systemctl stop civitals; install -m 600 -o 4321 /dev/null /var/lib/civitals/of-a-third-user")
    node.start_daemon()
    return node


def verdict_of(node, name, keep, tmp_path):
    """The report, once the daemon's own log and metrics have been seen to agree with it."""
    log, metrics = node.wait_for_verdict(name)
    print(log)
    (finding,) = series(metrics, "civitals_finding_timestamp_seconds", job_name=name, severity="error")
    path = f"/var/lib/civitals/jobs/{finding.labels['job_id']}/recording.sqlite"
    node.machine.wait_for(f"[ ! -e {path}-wal ]")
    node.machine.keep(keep, path)
    (tmp_path / "recording").write_bytes(node.machine.read(path))
    report = Report(json.loads(json_report.encode(report_of(tmp_path / "recording"))))
    assert all(finding.labels[key] == report.finding[key] for key in ("kind", "cause", "victim"))
    assert report.finding["summary"] and all(line in log for line in report.finding["summary_lines"])
    return report


def test_the_pod_goes_on_from_the_unit_with_few_rights(v2, node):
    pid, uid = node.daemon_pid(), v2.sh("id -u civitals").strip()
    fields = dict(line.split(":\t", 1) for line in v2.sh(f"cat /proc/{pid}/status").splitlines() if ":\t" in line)
    assert (fields["Uid"].split(), fields["NoNewPrivs"], fields["Seccomp"]) == ([uid] * 4, "1", "2")
    assert int(fields["CapPrm"], 16) == 1 << 2 | 1 << 19 | 1 << 34  # DAC_READ_SEARCH, SYS_PTRACE and SYSLOG
    assert v2.sh(f"cat /proc/{pid}/oom_score_adj; find /var/lib/civitals /run/civitals ! -uid {uid}") == "-900\n"


def test_an_oom_kill_takes_a_gitlab_jobs_whole_container(node, tmp_path):
    memory = {"limits": {"memory": "128Mi"}, "requests": {"memory": "128Mi"}}
    node.run_on_gitlab("greedy", f"SCENARIO_ROOM_MIB=100 {SUITE} memory/slow_leak.py", resources=memory)
    report = verdict_of(node, "greedy", "found/pod_oom", tmp_path)
    assert (report.verdicts, report.contributors[0]) == ([("oom_kill", "leak", "test_victim")], "test_leaker")
    assert "ci/greedy" in report.finding["summary"]
    assert report["job"]["memory_limit_bytes"] == 128 << 20
    node.wait_for_status("greedy", "OOMKilled")  # so its first process, a small shell, went too


def test_the_kubelet_evicts_an_arc_runner_for_memory(node, tmp_path):
    node.machine.sh("sync; echo 1 >/proc/sys/vm/drop_caches")  # or the room for the leak would vary with the cache
    node.run_on_arc("hungry", f"SCENARIO_EVICTS_BELOW_MIB={EVICTS_BELOW_MIB} {SUITE} memory/node_runs_short.py")
    report = verdict_of(node, "hungry", "found/pod_evicted", tmp_path)
    assert (report.verdicts, report.contributors[0]) == ([("oom_kill", "leak", "test_victim")], "test_leaker")
    assert "ci/hungry" in report.finding["summary"]
    assert "journal: kubelet chose pod ci/hungry" in report.finding["evidence"]
    node.wait_for_status("hungry", "The node was low on resource: memory")


def test_the_unit_goes_on_from_the_pod(v2, node):
    node.stop_daemon()
    v2.sh("systemctl start civitals")
    v2.wait_for("pgrep -x journalctl -P $(systemctl show --value -p MainPID civitals)")
    findings = series(v2.scrape(), "civitals_finding_timestamp_seconds", kind="oom_kill")
    assert {each.labels["job_name"] for each in findings} == {"greedy", "hungry"}
    assert v2.sh("stat -c %U /var/spool/civitals") == "civitals\n"  # or it could remove no job's marks
