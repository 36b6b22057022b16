"""The daemon records jobs that nobody has wrapped."""

import shlex
import sys

import pytest
from pytest import approx

from rigs import MIB, SCENARIOS, wait_for
from rigs.ci_host import PYTEST
from rigs.providers import JOBS, SECRET

LEAK = f"cd {SCENARIOS}; SCENARIO_RLIMIT=RLIMIT_AS {PYTEST} memory/earlier_test_leaks.py"
DEADLOCK = f"cd {SCENARIOS}; {PYTEST} time/deadlock.py -k 'not fork'"
OUT_OF_MEMORY = [("alloc_failure", "test", "test_last")]


def test_a_failed_job_explains_itself_and_a_good_one_leaves_the_summary_alone(host):
    host.start_daemon()
    runner = host.runner()
    bad, good = runner.submit("true", LEAK).wait(), runner.submit("true").wait()
    assert bad.exit_codes == {"started": 0, "step1": 0, "step2": 1, "completed": 0}
    assert "ERROR alloc_failure/leak in memory/earlier_test_leaks.py::test_victim" in bad.log
    assert "  - test `memory/earlier_test_leaks.py::test_leaker`: " in bad.summaries["completed"]
    assert (good.conclusion, good.summary) == ("success", "")
    first, second = host.reports(2)
    assert (first["job"]["status"], first["job"]["run_url"].endswith(f"/runs/{bad.run_id}")) == ("failed", True)
    assert (second["job"]["status"], second["findings"], second["tests"]) == ("finished", [], [])
    assert host.findings_counted() == {("alloc_failure", "leak"): 1}
    assert list(host.spool.iterdir()) == []


@pytest.mark.slow
def test_every_provider_at_once_with_no_hook_and_no_token_is_kept(host):
    daemon = host.start_daemon()
    script = f"bash -c '{host.gated_suite()}; :' --token={SECRET}"
    shells = [host.spawn(script, env | host.probe) for env in JOBS.values()]
    host.wait_at_gate(len(JOBS))
    assert daemon.promtool_complaints() == ""
    seen = daemon.text()
    host.open_gate()
    assert [shell.wait() for shell in shells] == [0] * len(JOBS)
    reports = host.reports(len(JOBS))
    assert [(len(each["tests"]), each.verdicts) for each in reports] == [(3, OUT_OF_MEMORY)] * len(JOBS)
    assert len({each["job"]["run_url"] for each in reports}) == len(JOBS)
    stored = b"".join(file.read_bytes() for file in host.data.rglob("*") if file.is_file())
    assert b"test_waits" in stored
    assert SECRET not in f"{seen}{daemon.text()}{reports}{host.daemon_log}{stored}"


@pytest.mark.slow
def test_the_daemon_alone_knows_a_jobs_memory_but_no_tests(host):
    daemon = host.start_daemon()
    job = host.runner(hooks=False, probe=False).submit(host.gated_suite())
    wait_for(lambda: any(each.value > 60 * MIB for each in daemon.series("civitals_job_memory_bytes")))
    host.open_gate()
    job.wait()
    (report,) = host.reports()
    assert (report["tests"], report["findings"], report["job"]["name"]) == ([], [], "test")


@pytest.mark.slow
@pytest.mark.parametrize("hooks", [True, False], ids=["hooks", "no hooks"])
def test_legs_of_a_matrix_are_jobs_of_their_own(host, hooks):
    host.start_daemon()
    one, two, suite = host.runner("one", hooks), host.runner("two", hooks), host.gated_suite()
    legs = [
        runner.submit(suite, env={"CIVITALS_NAME": name}, github={"GITHUB_RUN_ID": "5"})
        for runner, name in ((one, "a"), (two, "b"), (one, "c"))
    ]
    assert {each.labels["job_name"] for each in host.wait_at_gate(2)} == {"a", "b"}
    host.open_gate()
    assert [leg.wait().conclusion for leg in legs] == ["failure"] * 3
    found = {each["job"]["name"]: (each["job"]["runner"], len(each["tests"])) for each in host.reports(3)}
    assert found == {"a": ("one", 3), "b": ("two", 3), "c": ("one", 3)}


@pytest.mark.slow
def test_a_run_inside_a_job_is_one_step_of_it(host):
    host.start_daemon()
    suite = host.gated_suite()
    host.open_gate()
    job = host.runner().submit("civitals run --name lint -- true", f"civitals run -- {suite}").wait()
    (report,) = host.reports()
    assert [step["exit_code"] for step in report["job"]["steps"]] == [None, 0, 1]
    assert (len(report["tests"]), report.verdicts, report["job"]["status"]) == (3, OUT_OF_MEMORY, "failed")
    assert host.findings_counted() == {("alloc_failure", "test"): 1}
    assert ["alloc_failure/test" in job.summaries[each] for each in ("step2", "completed")] == [True, False]


@pytest.mark.slow
def test_a_job_in_a_container_is_explained_after_its_removal(host):
    host.start_daemon()
    job = host.runner().submit(LEAK, container=host.container()).wait()
    (report,) = host.reports()
    assert (report.verdicts, report.contributors[0]) == ([("alloc_failure", "leak", "test_victim")], "test_leaker")
    assert report["job"]["peak_memory_bytes"] > 200 * MIB
    assert "alloc_failure/leak" in job.summary


@pytest.mark.slow
@pytest.mark.parametrize("in_a_container", [False, True], ids=["on the host", "in a container"])
def test_a_stall_shows_while_it_lasts(host, in_a_container):
    daemon = host.start_daemon(stall_after="3s")
    job = host.runner().submit(DEADLOCK, container=host.container() if in_a_container else None)
    (stall,) = wait_for(lambda: daemon.series("civitals_test_stalled_seconds", location="time/deadlock.py:16"))
    assert (stall.labels["test"], stall.labels["cause"]) == ("time/deadlock.py::test_deadlock", "blocked")
    wait_for(lambda: "at take_twice (time/deadlock.py:16)" in host.sh("civitals report"))
    assert host.findings_counted() == {}
    assert "at take_twice (time/deadlock.py:16)" in job.cancel().wait().summary
    (report,) = host.reports()
    assert (report["job"]["status"], report.verdicts) == ("interrupted", [("interrupted", "blocked", "test_deadlock")])
    assert daemon.series("civitals_test_stalled_seconds") == []


@pytest.mark.slow
def test_a_cancel_at_the_stated_limit_is_a_timeout(host):
    daemon = host.start_daemon()
    job = host.runner().submit(DEADLOCK, env={"CIVITALS_TIME_LIMIT": "4s"})
    wait_for(lambda: any(each.value > 3 for each in daemon.series("civitals_test_running_seconds", phase="call")))
    assert "at take_twice" in job.cancel().wait().summary
    assert host.reports()[0].verdicts == [("timeout", "blocked", "test_deadlock")]


@pytest.mark.slow
def test_what_a_job_leaves_running_is_no_new_job(host):
    host.start_daemon()
    host.spawn("(while :; do sleep 0.1; done) & sleep 1", JOBS["gitlab"]).wait()
    host.reports()
    host.spawn("sleep 1", JOBS["buildkite"]).wait()
    assert [each["job"]["name"] for each in host.reports(2)] == ["unit 1/4", "unit"]


def as_gitlabs_shell_executor(host, script):
    """The script exports the variables, so each command has them and its shell doesn't."""
    exports = shlex.join(f"{name}={value}" for name, value in (JOBS["gitlab"] | host.probe).items())
    host.spawn(f"(export {exports}; eval {shlex.quote(script)})", {}).wait()


@pytest.mark.slow
def test_a_server_that_a_script_leaves_does_not_keep_its_job_alive(host):
    host.start_daemon()
    as_gitlabs_shell_executor(host, f"sleep 600 & sleep 1; {LEAK}")
    assert host.reports()[0].verdicts == [("alloc_failure", "leak", "test_victim")]


@pytest.mark.slow
def test_the_upload_that_follows_gitlabs_after_script_is_no_new_job(host):
    host.start_daemon(job_ends_after="1m")
    for script in (LEAK, "civitals hook completed >out", "sleep 1"):
        as_gitlabs_shell_executor(host, script)
    assert "alloc_failure/leak" in (host.folder / "out").read_text()
    assert [each["status"] for each in host.jobs()] == ["failed"]


@pytest.mark.slow
def test_a_heartbeat_does_not_hide_a_stall(host):
    daemon = host.start_daemon(stall_after="1s")
    hang = f"{sys.executable} {host.write('script.py', 'import time; time.sleep(600)')}"
    host.spawn(f"while :; do touch log; sleep 1; done & {hang}", JOBS["jenkins"])
    wait_for(lambda: any(each.value for each in daemon.series("civitals_job_stalled_seconds")))
    wait_for(lambda: "at <module> (script.py:1)" in host.sh("civitals report"))


@pytest.mark.slow
def test_a_job_can_opt_out_and_discovery_can_be_off(host):
    host.start_daemon()
    host.spawn("sleep 1", JOBS["gitlab"] | {"CIVITALS_DISABLE": "1"}).wait()
    host.signal_daemon("TERM")
    host.start_daemon(discovery=False)
    job = host.runner().submit("sleep 1").wait()
    assert (host.jobs(), job.conclusion, "discovery off" in job.log) == ([], "success", True)


@pytest.mark.parametrize("trouble", ["never started", "KILL", "STOP"])
def test_a_hook_never_fails_a_job(host, trouble):
    if trouble != "never started":
        host.start_daemon()
        host.signal_daemon(trouble)
        host.daemon = None
    command = "civitals hook started" if trouble == "STOP" else f"bash -e {host.folder}/hooks/job-completed.sh"
    assert "daemon" in host.sh(f"timeout 60 {command}")


@pytest.mark.parametrize("words", [[], ["nonsense"], ["completed", "--bad"]])
def test_nor_does_one_that_is_called_wrongly(civitals, words):
    result = civitals.cli("hook", *words)
    assert (result.code, result.err.startswith("civitals: ")) == (0, True)


@pytest.mark.parametrize("target", ["fifo", "missing/file"])
def test_nor_does_a_summary_that_cannot_be_written(host, target):
    host.start_daemon()
    suite = host.gated_suite()
    host.open_gate()
    env = JOBS["github"] | host.probe | {"GITHUB_STEP_SUMMARY": target}
    host.spawn(f"mkfifo fifo; {suite} || civitals hook completed >out 2>&1; echo exit $? >>out", env).wait()
    said = (host.folder / "out").read_text()
    assert ["alloc_failure/test" in said, "can't write the step summary" in said, "exit 0" in said] == [True] * 3
    assert host.reports()[0].tests["test_first"]["retained_memory_bytes"] == approx(40 * MIB, rel=0.05)


@pytest.mark.slow
@pytest.mark.parametrize(
    "fault", ["discovered_job.left_running = None", "discovered_job.ended_at = None", "SampledJob.tick = late_fault"]
)
def test_a_job_is_retired_whatever_goes_wrong_on_the_way(civitals, host, fault):
    source = f"""
        from civitals.monitor.daemon.daemon import SampledJob, discovered_job
        def late_fault(self, *arguments, tick=SampledJob.tick):
            tick(self, *arguments)
            raise MemoryError
        {fault}
    """
    daemon = host.start_daemon(shlex.join(civitals.with_a_fault(source)))
    shell = host.spawn(host.gated_suite(), JOBS["gitlab"] | host.probe)
    host.wait_at_gate()
    host.open_gate()
    shell.wait()
    assert host.reports()[0].verdicts == OUT_OF_MEMORY
    assert daemon.series("civitals_agent_faults_total")[0].value > 0
    host.signal_daemon("TERM")
