"""The documented install in the QEMU guest: the real unit, and two runner services whose workflows say nothing of it.

The tests share one machine, and the last one uninstalls.
"""

import json
import shlex
import time

import pytest

from rigs import guest, release, wait_for
from rigs.ci_host import GATED
from rigs.github_runner import Runner, start_engine
from rigs.machine import PYTEST
from rigs.product import Report, series
from rigs.providers import JOBS

pytestmark = pytest.mark.slow

SUITE = f"cd /opt/scenarios; {PYTEST}"
HANG = f"{SUITE} time/deadlock.py -k 'not fork'"
CONTAINER = {
    "volumes": [
        "/opt/scenarios:/opt/scenarios:ro",
        "/opt/civitals/probe:/civitals:ro",
        "/var/spool/civitals:/var/spool/civitals",
    ],
    "env": {"PYTHONPATH": "/civitals", "CIVITALS_MARKS_DIR": "/var/spool/civitals"},
}

files_for_the_guest = release.release_files


@pytest.fixture(scope="module")
def runners(v2):
    small = Runner.service(v2, "alice", unit="OOMPolicy=continue\nMemoryMax=240M")
    large = Runner.service(v2, "bob", env_file="LANG=C.UTF-8\n")
    assert "civitals is running" in guest.install(v2, "--probe")
    return small.start(), large.start()


def published(machine, name, **labels):
    def scraped():
        time.sleep(1)  # a scrape is costly when emulated
        return series(machine.scrape(), name, **labels)

    return wait_for(scraped, name, seconds=300)


def report_of(machine, job, keep=None):
    findings = published(machine, "civitals_finding_timestamp_seconds", run_url=url_of(job))
    job_id = findings[0].labels["job_id"]
    if keep:
        machine.keep(keep, f"/var/lib/civitals/jobs/{job_id}/recording.sqlite")
    report = Report(json.loads(machine.sh(f"civitals report {job_id} --format json")))
    assert sorted((each.labels["kind"], each.labels["cause"], each.labels["victim"]) for each in findings) == sorted(
        (each["kind"], each["cause"], each["victim"] or "") for each in report["findings"]
    )
    return report


def url_of(job):
    return f"https://github.com/acme/project/actions/runs/{job.run_id}"


def test_the_unit_runs_with_few_rights(v2, runners):
    status = v2.sh("cat /proc/$(systemctl show --value -p MainPID civitals)/status")
    fields = dict(line.split(":\t", 1) for line in status.splitlines() if ":\t" in line)
    assert fields["Uid"].split() == [v2.sh("id -u civitals").strip()] * 4
    assert int(fields["CapPrm"], 16) == 1 << 2 | 1 << 19 | 1 << 34  # DAC_READ_SEARCH, SYS_PTRACE and SYSLOG
    assert (fields["NoNewPrivs"], v2.scrape("healthz")) == ("1", "ok\n")
    assert v2.sh("civitals doctor").endswith("\nNo gaps.\n")


def test_one_job_is_oom_killed_while_another_users_hangs(v2, runners):
    hung, killed = (
        runners[1].submit(HANG),
        runners[0].submit(f"{SUITE} memory/earlier_test_leaks.py -k 'leaker or victim'"),
    )
    assert killed.wait().exit_codes == {"started": 0, "step1": 137, "completed": 0}
    assert "`oom_kill/leak` in `memory/earlier_test_leaks.py::test_victim`" in killed.summary
    assert "  - test `memory/earlier_test_leaks.py::test_leaker`: " in killed.summary
    (stall,) = published(v2, "civitals_test_stalled_seconds", location="time/deadlock.py:16")
    assert (stall.labels["runner"], stall.labels["cause"]) == ("bob", "blocked")
    assert "`interrupted/blocked` in `time/deadlock.py::test_deadlock`" in hung.cancel().wait().summary
    assert "at take_twice (time/deadlock.py:16)" in hung.summary

    oom, hang = report_of(v2, killed, "found/unit_oom"), report_of(v2, hung, "found/deadlock")
    assert (oom.verdicts, oom.contributors[0]) == ([("oom_kill", "leak", "test_victim")], "test_leaker")
    assert any(line.startswith("kernel log: killed python3") for line in oom.finding["evidence"])
    assert hang.verdicts == [("interrupted", "blocked", "test_deadlock")]
    assert json.loads(v2.sh("runuser -u alice -- civitals jobs --format json")) == [oom["job"]]


def test_exit_statuses_tell_a_crash_from_a_plain_failure(v2, runners):
    crashed = runners[0].submit("sleep 2; kill -SEGV $$")
    failed = runners[1].submit("sleep 2; exit 3")
    assert "`crash/signal`" in crashed.wait().summary
    assert "`crash/" not in failed.wait().summary
    assert "read a job" in failed.summary  # so it gives no all-clear


def test_a_step_that_hides_its_failure_as_azures_do(v2, runners):
    variables = shlex.join(f"{name}={value}" for name, value in JOBS["azure"].items())
    step = "choom -n 0 -- sh -c 'sleep 2; tail /dev/zero; sleep 1'"
    v2.write("/var/tmp/worker.sh", f"env {variables} {step}; :")
    v2.sh("ln -s /bin/sh /var/tmp/Agent.Worker")
    v2.sh(
        "systemd-run -q --wait --uid=ci -p MemoryMax=64M -p OOMPolicy=continue /var/tmp/Agent.Worker /var/tmp/worker.sh"
    )
    (finding,) = published(v2, "civitals_finding_timestamp_seconds", job_name="Unit tests")
    assert (finding.labels["kind"], finding.labels["severity"]) == ("oom_kill", "error")


def test_doctor_tells_of_a_runner_that_systemd_has_stopped(v2, runners):
    unit = "actions.runner.other.service"
    v2.sh(f"systemd-run -q --wait -u {unit} -p MemoryMax=16M tail /dev/zero", check=False)
    assert f"gap  {unit} is offline" in v2.sh(f"civitals doctor; systemctl reset-failed {unit}")


def test_a_container_is_oom_killed_and_removed(v2, runners):
    start_engine(v2)
    job = runners[1].submit(
        f"{SUITE} memory/earlier_test_leaks.py -k 'leaker or victim'", container=CONTAINER | {"memory_mib": 240}
    )
    assert "`oom_kill/leak` in `memory/earlier_test_leaks.py::test_victim`" in job.wait().summary
    report = report_of(v2, job, "found/container_oom")
    assert (report.contributors[0], report["job"]["memory_limit_bytes"]) == ("test_leaker", 240 << 20)


def test_it_records_through_a_whole_machine_oom(v2, runners):
    job = runners[1].submit(f"export SCENARIO_ROOM_MIB=750; {SUITE} memory/earlier_test_leaks.py -k 'leaker or victim'")
    report = report_of(v2, job.wait(), "found/machine_oom")
    assert (report.verdicts, report.contributors[0]) == ([("oom_kill", "leak", "test_victim")], "test_leaker")
    assert ("the machine's" in report.finding["summary"], report["gaps"]) == (True, [])
    assert v2.sh("systemctl show --value -p NRestarts civitals") == "0\n"


def test_the_power_is_cut(v2, runners):
    job = runners[1].submit(HANG)
    before = {each.labels["kind"] for each in series(v2.scrape(), "civitals_findings_total") if each.value}
    wait_for(lambda: published(v2, "civitals_test_running_seconds", phase="call")[0].value > 4)
    v2.cut_power()
    v2.wait_for("systemctl -q is-active civitals")
    assert report_of(v2, job, "found/power_cut").verdicts == [("runner_lost", "unknown", "test_deadlock")]
    counted = {each.labels["kind"] for each in series(v2.scrape(), "civitals_findings_total") if each.value}
    assert counted == before | {"runner_lost"}


def test_a_rollback_and_an_upgrade_in_the_middle_of_a_job(v2, runners):
    if not release.release_files():
        pytest.skip(f"this checkout's history lacks {release.RELEASE}")
    v2.sh(release.INSTALL)
    v2.write("/var/tmp/gated/test_it.py", GATED)
    variables = JOBS["buildkite"] | {"PYTHONPATH": "/opt/civitals/probe", "CIVITALS_MARKS_DIR": "/var/spool/civitals"}
    script = f"cd /var/tmp/gated; {PYTEST} -p no:cacheprovider; echo $? >/var/tmp/gated.status"
    options = shlex.join(f"--setenv={name}={value}" for name, value in variables.items())
    v2.write("/var/tmp/gated.sh", script)
    v2.sh(f"systemd-run -q --uid=ci {options} sh /var/tmp/gated.sh")
    for change in (guest.INSTALL, release.INSTALL, guest.INSTALL):
        published(v2, "civitals_test_running_seconds", test="test_it.py::test_waits")
        assert "civitals is running" in v2.sh(change)
    v2.sh(": >/var/tmp/gated/go")
    (finding,) = published(v2, "civitals_finding_timestamp_seconds", job_name="unit")
    report = Report(json.loads(v2.sh(f"civitals report {finding.labels['job_id']} --format json")))
    assert (report.verdicts, len(report["gaps"])) == ([("alloc_failure", "test", "test_last")], 3)
    assert [each["outcome"] for each in report["tests"]] == ["passed", "passed", "failed"]
    assert v2.sh("cat /var/tmp/gated.status") == "1\n"


def test_a_second_install_changes_nothing_and_an_uninstall_restores_the_runners(v2, runners):
    state = "cat /home/*/actions-runner/.env /etc/civitals/*; readlink /opt/civitals/venv; ls /var/lib/civitals/jobs"
    v2.sh("echo '# edited' >>/etc/civitals/civitals.toml")
    before = v2.sh(state, check=False)
    assert guest.install(v2).count("needed no change") == 2
    assert v2.sh(state, check=False) == before
    runners[0].start()
    v2.sh(guest.UNINSTALL)
    assert v2.sh("cat /home/*/actions-runner/.env") == "LANG=C.UTF-8\n"
    assert v2.sh("systemctl is-active civitals", check=False) == "inactive\n"
    assert runners[0].submit("python3 -c pass").wait().conclusion == "success"  # it still names the hooks
