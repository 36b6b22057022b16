"""Real OOM kills, systemd and Yama, in a QEMU guest."""

import gzip
import json
import re

import pytest
from pytest import approx

from rigs import MIB
from rigs.machine import CONTAINER, LIMIT_MIB, PYTEST, ROOM_MIB
from rigs.native import built
from rigs.product import Report, series

pytestmark = pytest.mark.slow


def test_one_test_needs_too_much(machine):
    job = machine.run(f"{PYTEST} memory/one_test_too_large.py")
    report = job.kept_as("memory/one_test_too_large")
    assert report.verdicts == [("oom_kill", "test", "test_greedy")]
    assert (report["job"]["exit_code"], report["job"]["memory_limit_bytes"]) == (137, LIMIT_MIB * MIB)
    assert "CAP_SYSLOG" in report["sources"]["kernel_log"]
    assert "oom_kill/test in memory/one_test_too_large.py::test_greedy" in job.log


def test_an_earlier_test_kept_its_memory(machine):
    report = machine.run(f"{PYTEST} memory/earlier_test_leaks.py").kept_as("memory/earlier_test_leaks")
    assert report.verdicts == [("oom_kill", "leak", "test_victim")]
    assert report.contributors[0] == "test_leaker"
    assert report.finding["contributors"][0]["amount"] == approx(0.7 * ROOM_MIB * MIB, rel=0.05)
    assert sum(report.finding["shares"].values()) == approx(LIMIT_MIB * MIB, rel=0.001)


def test_the_limit_is_on_an_ancestor_and_root_reads_the_kernel_log(machine):
    machine.sh(f"systemctl set-property --runtime limited.slice MemoryMax={LIMIT_MIB}M")
    options = {"limit": None, "user": "root", "unit": "--slice=limited.slice -p OOMPolicy=continue"}
    report = machine.run(f"{PYTEST} memory/fixture_stays.py", **options).kept_as("memory/fixture_stays")
    assert (report.verdicts, report.contributors[0]) == ([("oom_kill", "fixture", "test_victim")], "graph")
    assert any(line.startswith("kernel log: killed python3") for line in report.finding["evidence"])
    assert "the limit is on cgroup /limited.slice" in report.finding["evidence"]


def test_workers_that_fit_alone(v2):
    command = f"env SCENARIO_ROOM_MIB=260 {PYTEST} memory/too_many_workers.py -n 2 --max-worker-restart=0"
    report = v2.run(command, limit=384).kept_as("memory/too_many_workers")
    assert [verdict[:2] for verdict in report.verdicts] == [("oom_kill", "parallelism")]


def test_the_memory_guard_ends_the_victim_and_names_the_leaker(machine):
    job = machine.run(f"{PYTEST} memory/runs_away.py", flags="--test-memory auto")
    report = job.kept_as("memory/runs_away")
    assert (report.verdicts, report.contributors[0]) == ([("over_budget", "memory", "test_victim")], "test_leaker")
    assert (report["job"]["exit_code"], "1 failed, 2 passed" in job.log) == (1, True)
    assert "at test_victim (memory/runs_away.py" in report.finding["stack"]


def test_a_child_is_killed_and_systemd_stops_the_unit(v2):
    report = v2.run(f"{PYTEST} memory/child_is_killed.py", unit="-p OOMPolicy=stop").kept_as("memory/child_is_killed")
    assert report.verdicts == [("oom_kill", "test", "test_converter")]
    assert any("OOMPolicy" in line for line in report.finding["evidence"])


def test_the_whole_machine_runs_out(v2):
    report = v2.run(
        f"env SCENARIO_ROOM_MIB=850 {PYTEST} memory/earlier_test_leaks.py -k 'leaker or victim'", limit=None
    ).kept_as("memory/machine_runs_out")
    assert (report.verdicts, report.contributors[0]) == ([("oom_kill", "leak", "test_victim")], "test_leaker")
    assert "the machine's" in report.finding["summary"]


def test_the_whole_group_is_killed_with_no_daemon(v2):
    job = v2.run(f"{PYTEST} memory/slow_leak.py", unit="-p OOMPolicy=kill")
    last_line = [line for line in job.log.splitlines() if "civitals:" in line][-1]
    assert "running: memory/slow_leak.py::test_victim; largest holder: memory/slow_leak.py::test_leaker" in last_line
    report = Report(json.loads(job.civitals("report --format json")))
    assert (report["job"]["status"], report.tests["test_victim"]["outcome"]) == ("lost", "unfinished")


@pytest.mark.usefixtures("daemon")
def test_a_whole_container_is_killed_and_a_daemon_outside_says_why(v2):
    job = v2.run(f"{PYTEST} memory/slow_leak.py", unit="-p OOMPolicy=kill", daemon=True, within=CONTAINER)
    v2.wait_for("grep -q 'more: civitals report' /var/tmp/agent.log")
    report = Report(json.loads(job.civitals("report --format json")))
    v2.keep("memory/slow_leak", "/var/lib/civitals/jobs/*/recording.sqlite")
    assert (report.verdicts, report.contributors[0]) == ([("oom_kill", "leak", "test_victim")], "test_leaker")
    (found,) = series(v2.scrape(), "civitals_finding_timestamp_seconds", kind="oom_kill")
    assert found.labels["contributor"] == "memory/slow_leak.py::test_leaker"
    assert v2.sh("runuser -u nobody -- env CIVITALS_DATA_DIR=/nonexistent civitals jobs --format json") == "[]\n"


def test_inside_a_container_with_a_forked_test(v2):
    report = v2.run(f"{PYTEST} memory/one_test_too_large.py --forked", within=CONTAINER).kept_as(
        "memory/in_a_container"
    )
    assert report.verdicts == [("oom_kill", "test", "test_greedy")]
    assert (report["job"]["exit_code"], report["job"]["memory_limit_bytes"]) == (1, LIMIT_MIB * MIB)


def test_a_neighbour_fills_the_shared_limit(v2):
    v2.sh(
        "systemctl set-property --runtime shared.slice MemoryMax=320M\n"
        "systemd-run -q -u hog --slice=shared.slice -p OOMScoreAdjust=-900 --working-directory=/opt/scenarios "
        "-E SCENARIO_READY=/var/tmp/hog python3 -c 'import props; held = props.block(1); props.hang(0)'"
    )
    v2.wait_for("[ -s /var/tmp/hog ]")
    job = v2.run(
        f"{PYTEST} memory/earlier_test_leaks.py -k test_victim",
        limit=None,
        unit="--slice=shared.slice -p OOMPolicy=continue",
    )
    v2.sh("systemctl stop hog")
    assert job.kept_as("memory/neighbour_holds").verdicts == [("oom_kill", "neighbour", "test_victim")]


@pytest.mark.parametrize("user", ["ci", "root"])
def test_a_stray_kill_while_another_cgroup_has_an_oom(v2, user):
    job = v2.start(f"{PYTEST} false_alarms/stray_kill.py", user=user)
    pid = job.ready()
    hog = "choom -n 0 -- python3 -c 'bytes([1]) * (200 << 20)'"
    v2.sh(f"systemd-run -q --scope -p MemoryMax=32M {hog} || kill -KILL {pid}")
    assert job.finish().kept_as(f"false_alarms/stray_kill-{user}").verdicts == [("killed", "signal", "test_bystander")]


def test_a_neighbour_in_the_same_cgroup_is_killed_during_a_plain_failure(v2):
    job = v2.start(f"{PYTEST} false_alarms/stray_kill.py")
    pid = job.ready()
    hog = "choom -n 0 -- python3 -c 'import props; props.grow(2, pause=0.01)'"
    procs = f"/sys/fs/cgroup/system.slice/{job.unit}.service/cgroup.procs"
    v2.sh(f"cd /opt/scenarios; (echo $BASHPID > {procs}; exec {hog}) || kill -INT {pid}")
    findings = job.finish().kept_as("false_alarms/neighbour_is_killed")["findings"]
    assert {each["kind"] for each in findings} <= {"near_limit"}  # which the job was, if it held enough itself


def test_an_oom_kill_on_purpose(v2):
    report = v2.run(f"env SCENARIO_HAS_LIMIT=1 SCENARIO_ALSO_FAIL=1 {PYTEST} false_alarms/on_purpose.py").kept_as(
        "false_alarms/on_purpose"
    )
    assert (report["job"]["status"], report.verdicts) == ("failed", [])
    assert [(each["kind"], each["severity"]) for each in report["findings"]] == [("oom_kill", "warning")]


def test_page_cache_at_the_limit(machine):
    job = machine.run(f"env SCENARIO_ROOM_MIB=100 {PYTEST} false_alarms/page_cache.py", limit=128)
    report = job.kept_as("false_alarms/page_cache")
    assert (report["job"]["status"], report["findings"]) == ("passed", [])
    assert report["job"]["peak_memory_bytes"] < 64 * MIB
    assert "memory is at" not in job.log


def stall(machine, selection):
    job = machine.start(f"{PYTEST} time/deadlock.py -k '{selection}'", unit="-p KillMode=mixed")
    job.ready()
    return job


def test_py_spy_is_let_past_yama(v2):
    """A stall is dumped while it lasts, so the stack is there when SIGTERM reaches everyone at once."""
    job = stall(v2, "quick or fork")
    v2.wait_for(f"grep -qs take_twice {job.folder}/jobs/*/recording.sqlite*")
    v2.sh(f"systemctl kill {job.unit}")
    report = job.finish().kept_as("time/deadlock")
    assert report.verdicts == [("interrupted", "blocked", "test_deadlock_in_fork")]
    assert report.finding["stack"].count("thread MainThread") == 2  # only py-spy knows a thread's name
    assert "at take_twice (time/deadlock.py:" in report.finding["stack"]


def test_faulthandler_steps_in_where_tracing_is_forbidden(v2):
    v2.sh("sysctl -q kernel.yama.ptrace_scope=2")
    try:
        job = stall(v2, "not fork")
        v2.sh(f"systemctl stop {job.unit}")
        assert "at take_twice (time/deadlock.py:" in job.finish().report.finding["stack"]
    finally:
        v2.sh("sysctl -q kernel.yama.ptrace_scope=1")


@pytest.mark.parametrize("when", ["before", "during"])
def test_a_full_data_folder(v2, when):
    folder = f"/mnt/{when}"
    v2.sh(f"mkdir {folder}; mount -t tmpfs -o size=16M,mode=1777 none {folder}")
    fill = f"head -c 20M /dev/zero > {folder}/filler"
    if when == "before":
        v2.sh(fill, check=False)
    source = f"import os\ndef test_a(): os.system({fill!r})\n" + "".join(f"def test_{n}(): pass\n" for n in range(40))
    v2.sh(f"cat > /opt/test_{when}.py <<'END'\n{source}def test_z(): assert 0\nEND")
    job = v2.run(f"{PYTEST} -p no:cacheprovider /opt/test_{when}.py", unit=f"-E CIVITALS_DATA_DIR={folder}")
    assert "1 failed, 41 passed" in job.log
    assert "could not be saved" in job.log or "disk was full" in job.log
    assert (job.report["job"]["exit_code"], job.report["findings"]) == (1, [])


def test_an_orphan_belongs_to_its_job(v2):
    hold = "python3 -c 'import props; held = props.block(0.5); props.hang(1)'"
    wait = "until [ -s \\$SCENARIO_READY ]; do sleep 0.2; done"
    report = v2.run(f'sh -c "({hold} &); {wait}"').report
    assert report["job"]["peak_memory_bytes"] > 0.5 * ROOM_MIB * MIB


def test_leaked_threads_reach_the_pids_limit(machine):
    report = machine.run(f"{PYTEST} limits/threads_leak.py", unit="-p TasksMax=100").kept_as("limits/threads_leak")
    assert (report.verdicts, report.contributors) == ([("exhausted", "pids", "test_victim[0]")], ["test_leaker"])
    assert (report.finding["shares"]["leak"], sum(report.finding["shares"].values())) == (60, 100)


def test_a_googletest_case_is_killed_for_an_earlier_ones_leak(v2):
    v2.write("/var/tmp/suite.gz", gzip.compress((built("googletest") / "suite").read_bytes()))
    v2.sh("gunzip -f /var/tmp/suite.gz; chmod +x /var/tmp/suite")
    # A first, idle case gives `run` the time to load its readers, which is long when emulated.
    report = v2.run("/var/tmp/suite --gtest_filter=Start.Slow:Memory.Leak:Memory.Modest", limit=220).report
    assert (report.verdicts, report.contributors) == ([("oom_kill", "leak", "Memory.Modest")], ["Memory.Leak"])


def test_node_runs_more_files_at_once_than_fit(v2):
    files = "javascript/side_by_side/a.test.js javascript/side_by_side/b.test.js"
    report = v2.run(f"node --test --test-concurrency=2 {files}", limit=340).kept_as("frameworks/node-workers")
    assert [each[:2] for each in report.verdicts] == [("oom_kill", "parallelism")]
    assert report.finding["victim"].endswith(".test.js > holds 200 MiB")
    fewer = re.search(r"--test-concurrency=\d", report.finding["advice"])[0]
    assert v2.run(f"node --test {fewer} {files}", limit=340).report["job"]["status"] == "passed"


HOLDS = (
    "import sys, time; held = [(b'x' * (5 << 20), time.sleep(0.05)) for _ in range(int(sys.argv[1]))]; time.sleep(4)"
)


def test_with_no_tests_it_was_the_number_of_processes_or_the_size_of_one(v2):
    v2.write("/var/tmp/build/holds.py", HOLDS)
    v2.write(
        "/var/tmp/build/all.sh", "for _ in 1 2 3 4; do echo $2; done | xargs -n 1 -P $1 python3 /var/tmp/build/holds.py"
    )
    report = v2.run("sh /var/tmp/build/all.sh 4 16").kept_as("memory/too_many_processes")
    assert report.verdicts[0] == ("oom_kill", "parallelism", None)
    assert report.contributors[0] == "python3 (3 processes)"
    fewer = re.match(r"Run xargs with -P (\d)", report.finding["advice"])[1]
    assert v2.run(f"sh /var/tmp/build/all.sh {fewer} 16").report["job"]["status"] == "passed"
    report = v2.run("python3 /var/tmp/build/holds.py 80").kept_as("memory/one_process_too_large")
    assert (report.verdicts, report.finding["contributors"][0]["type"]) == ([("oom_kill", "test", None)], "process")


def test_a_child_that_the_shell_had_before_is_a_neighbour(v2):
    v2.write("/var/tmp/holds.py", "import time; held = b'x' * (150 << 20); open('/var/tmp/held', 'w'); time.sleep(600)")
    v2.write(
        "/var/tmp/before.sh", 'python3 /var/tmp/holds.py & until [ -e /var/tmp/held ]; do sleep 1; done; exec "$@"'
    )
    v2.write(
        "/var/tmp/test_it.py", "import time\ndef test_it(): [(b'x' * (5 << 20), time.sleep(0.1)) for _ in range(30)]"
    )
    command = f"choom -n 1000 -- {PYTEST} -p no:cacheprovider /var/tmp/test_it.py"
    report = v2.run(command, within="sh /var/tmp/before.sh").kept_as("memory/inherited_child")
    assert (report.verdicts, report.contributors[0][:12]) == ([("oom_kill", "neighbour", "test_it")], "python3 (pid")
    assert report["job"]["peak_memory_bytes"] < 120 * MIB
