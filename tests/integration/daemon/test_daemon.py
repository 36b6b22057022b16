"""`civitals agent`, its metrics, and a real Prometheus."""

import contextlib
import os
import re
import shlex
import signal
import socket
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from pytest import approx

from rigs import MIB, REPOSITORY, wait_for
from rigs.product import COMMAND, PYTEST, Daemon
from rigs.prometheus import Prometheus
from rigs.providers import JOBS

GITHUB = JOBS["github"]
GATED = """
    import os, time
    KEPT = []
    def test_first():
        KEPT.append(b"1" * (40 << 20))
        len(b"1" * (100 << 20))
    def test_waits():
        while not os.path.exists("go"):
            time.sleep(0.02)
    def test_last():
        assert False
"""


def running(daemon, number=1):
    def found():
        now = daemon.series("civitals_test_running_seconds", test="test_it.py::test_waits", phase="call")
        return len(now) == number and now

    return wait_for(found, "the tests to be running")


@pytest.mark.slow
def test_prometheus_says_which_test_ran_out_of_memory_and_who_held_it(civitals):
    daemon = civitals.daemon()
    prometheus = Prometheus(civitals, here=daemon.address)
    assert civitals.scenario("memory/earlier_test_leaks.py", env=GITHUB | {"SCENARIO_RLIMIT": "RLIMIT_AS"}).code == 1
    ((labels, _),) = prometheus.wait_for('civitals_finding_timestamp_seconds{kind=~"oom_kill|alloc_failure"}')
    assert (
        labels.items()
        >= {
            "victim": "memory/earlier_test_leaks.py::test_victim",
            "contributor": "memory/earlier_test_leaks.py::test_leaker",
            "cause": "leak",
            "repository": "acme/photos",
            "job_name": "unit",
            "runner": "runner-3",
            "run_url": "https://github.example/acme/photos/actions/runs/77",
            "job_id": civitals.report()["job"]["id"],
        }.items()
    )
    ((first_ever, _),) = prometheus.wait_for("increase(civitals_findings_total[5m]) > 0")
    assert (first_ever["kind"], first_ever["cause"]) == ("alloc_failure", "leak")
    ((_, retained),) = prometheus.query(
        'civitals_test_retained_memory_bytes{test="memory/earlier_test_leaks.py::test_leaker"}'
    )
    assert retained == approx(140 * MIB, rel=0.05)
    manual = (REPOSITORY / "docs/reference/metrics.md").read_text()
    for query in re.findall(r"```promql\n(.*?)```", manual, re.DOTALL):
        assert prometheus.query(query), query


@pytest.mark.slow
def test_concurrent_jobs_with_the_same_labels_do_not_collide(civitals):
    civitals.write("test_it.py", GATED)
    daemon = civitals.daemon()
    jobs = [civitals.spawn([COMMAND, "run", "--", *PYTEST], env=GITHUB) for _ in range(3)]
    assert {each.labels["slot"] for each in running(daemon, 3)} == {"0", "1", "2"}
    wait_for(lambda: [each.value > 140 * MIB for each in daemon.series("civitals_job_peak_memory_bytes")] == [True] * 3)
    assert daemon.promtool_complaints() == ""
    wait_for(lambda: len(daemon.series("civitals_test_retained_memory_bytes", provisional="true")) == 3)
    assert [job["status"] for job in civitals.json("jobs")] == ["running"] * 3
    civitals.write("go", "")
    assert [civitals.finish(job).code for job in jobs] == [1] * 3
    assert len(daemon.series("civitals_job_status", status="failed")) == 3
    assert [each.value for each in daemon.series("civitals_job_tests_total", outcome="passed")] == [2] * 3
    assert daemon.series("civitals_test_running_seconds") == []
    assert "provisional" not in daemon.text()
    assert [each.value for each in daemon.series("civitals_agent_faults_total")] == [0]


@pytest.mark.slow
@pytest.mark.parametrize("shared_folder", [True, False], ids=["same data folder", "another"])
@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM, signal.SIGSTOP], ids=lambda each: each.name)
def test_the_daemon_is_lost_mid_job(civitals, number, shared_folder):
    civitals.write("test_it.py", GATED)
    daemon = civitals.daemon(env={} if shared_folder else {"CIVITALS_DATA_DIR": str(civitals.folder / "theirs")})
    job = civitals.start(*PYTEST)
    running(daemon)
    daemon.process.send_signal(number)
    civitals.write("go", "")
    result = civitals.finish(job)
    assert result.code == 1
    assert [test["outcome"] for test in result.report["tests"]] == ["passed", "passed", "failed"]
    assert result.report.tests["test_first"]["retained_memory_bytes"] == approx(40 * MIB, rel=0.05)
    assert (result.report["findings"], "The agent was lost" in result.err) == ([], True)
    if number != signal.SIGSTOP:
        assert [job["status"] for job in civitals.json("jobs")] == ["failed"]
        assert civitals.json("report") == result.report


@pytest.mark.slow
def test_a_daemon_that_is_hung_from_the_start(civitals):
    civitals.daemon().process.send_signal(signal.SIGSTOP)
    result = civitals.run("sh", "-c", "exit 3")
    assert (result.code, result.report["job"]["exit_code"]) == (3, 3)
    assert "The daemon did not take this job" in result.err


def test_a_job_whose_run_is_killed_is_followed_to_its_end(civitals):
    civitals.write("test_it.py", GATED)
    daemon, job = civitals.daemon(), civitals.start(*PYTEST)
    running(daemon)
    job.kill()
    civitals.write("go", "")
    wait_for(lambda: daemon.series("civitals_job_status", status="finished"))
    report = civitals.json("report")
    assert (report["job"]["exit_code"], len(report["tests"]), report["findings"]) == (None, 3, [])


@pytest.mark.slow
def test_jobs_in_the_daemons_own_folder_can_be_listed_reported_and_exported(civitals):
    civitals.daemon(env={"CIVITALS_DATA_DIR": str(civitals.folder / "theirs")})
    report = civitals.scenario("outcomes.py").report
    assert civitals.json("jobs") == [report["job"]]
    assert civitals.cli("export", report["job"]["id"], "copy").code == 0
    assert civitals.json("report") == civitals.json("report", "copy") == report


@pytest.mark.slow
@pytest.mark.parametrize("with_daemon", [True, False])
def test_a_run_inside_a_run_is_a_step_of_it(civitals, with_daemon):
    if with_daemon:
        civitals.daemon()
    steps = []
    for name in "ab":
        civitals.write(f"test_{name}.py", f"def test_{name}(): bytes({int(name == 'b')} << 60)")
        steps.append(f"{COMMAND} run --name {name} --json {name}.json -- {' '.join(PYTEST)} test_{name}.py")
    report = civitals.run("sh", "-c", "; ".join(steps), flags=["--name", "outer"]).report
    assert [(step["name"], step["exit_code"]) for step in report["job"]["steps"]] == [("outer", 1), ("a", 0), ("b", 1)]
    assert (list(report.tests), report.verdicts) == (["test_a", "test_b"], [("alloc_failure", "test", "test_b")])
    assert len(civitals.json("jobs")) == 1
    civitals.report_file = civitals.folder / "b.json"
    assert list(civitals.report().tests) == ["test_b"]


def test_run_serves_metrics_itself(civitals):
    with socket.create_server(("127.0.0.1", 0)) as reserved:
        address = f"127.0.0.1:{reserved.getsockname()[1]}"
    job = civitals.start("sh", "-c", "echo $$ > ready; sleep 600", flags=["--listen", address, "--name", "solo"])
    civitals.wait_until_ready()
    assert Daemon(job, address).series("civitals_job_status", job_name="solo", status="running")


def test_a_port_in_use(civitals):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        agent, run = civitals.cli("agent", "--listen", address), civitals.run("true", flags=["--listen", address])
    assert (agent.code, agent.err) == (1, f"civitals: can't listen on {address}: Address already in use\n")
    assert run.code == 0
    assert run.err.startswith(f"civitals: can't listen on {address}: Address already in use; running without metrics\n")


def test_a_second_daemon_is_refused_and_the_first_goes_on(civitals):
    daemon = civitals.daemon()
    second = civitals.cli("agent", "--listen", "127.0.0.1:0")
    assert (second.code, second.err.count("\n"), "another agent is listening" in second.err) == (1, 1, True)
    civitals.run("true")
    assert daemon.series("civitals_job_status", status="passed")


@pytest.mark.parametrize(
    "request_bytes",
    [b"nonsense\n", b'{"k":"fetch","job_id":"../x"}\n', b'{"k":"ask_report"}\n', b"x" * (5 << 20)],
    ids=["not JSON", "a path", "out of turn", "endless"],
)
def test_a_bad_request_is_refused_and_hurts_nobody(civitals, monkeypatch, request_bytes):
    daemon = civitals.daemon()
    monkeypatch.chdir(civitals.folder / "run")
    with socket.socket(socket.AF_UNIX) as client:
        client.connect("agent.sock")
        with contextlib.suppress(ConnectionError):
            client.sendall(request_bytes)
        assert b'"refusal"' in client.recv(4096)
    civitals.run("true")
    assert daemon.series("civitals_job_status", status="passed")


@pytest.mark.slow
def test_jobs_leave_no_descriptor_or_thread_behind(civitals):
    pid = civitals.daemon().process.pid

    def held():
        return len(os.listdir(f"/proc/{pid}/fd")), len(os.listdir(f"/proc/{pid}/task"))

    civitals.run("true")
    before = held()
    for _ in range(5):
        civitals.run("sh", "-c", "sleep 0.2 & sleep 0.2")
    assert wait_for(lambda: all(now <= then for now, then in zip(held(), before, strict=True)))


@pytest.mark.slow
@pytest.mark.parametrize("when", ["at the start", "mid-job", "at the end"])
def test_a_slow_daemon_never_keeps_a_job_that_passed_as_lost(civitals, when):
    theirs = {"CIVITALS_DATA_DIR": str(civitals.folder / "theirs")}
    daemon = civitals.daemon(env=theirs)
    if when == "at the start":
        daemon.process.send_signal(signal.SIGSTOP)
    job = civitals.start("sh", "-c", "trap '' INT; echo $$ >ready; until [ -e go ]; do sleep 0.02; done")
    civitals.wait_until_ready()
    daemon.process.send_signal(signal.SIGSTOP)
    if when == "mid-job":
        job.send_signal(signal.SIGINT)  # which `run` has to tell of
        wait_for(civitals.report, "`run` to take over")
        daemon.process.send_signal(signal.SIGCONT)
    civitals.write("go", "")
    result = civitals.finish(job)
    daemon.process.send_signal(signal.SIGCONT)
    assert (result.code, "gone away" in result.err, "does not answer" in result.err) == (0, False, True)
    assert civitals.run("true").code == 0  # by its end the daemon has seen to the earlier one
    wait_for(lambda: not daemon.series("civitals_job_status", status="running"))
    assert {each["status"] for each in civitals.json("jobs", env=theirs)} == {"passed"}


@pytest.mark.parametrize("slow", ["job_recorder.diagnose_packed", "metrics_state._Entry.refresh"])
def test_one_jobs_verdict_or_scrape_stalls_no_other_job(civitals, slow):
    fault = f"""
        import os, time
        from civitals.monitor.agent import metrics_state
        from civitals.monitor.recorder import job_recorder
        def slow(*arguments, real={slow}, **options):
            if not os.path.exists("held"):
                open("held", "w").close()
                while not os.path.exists("released"):
                    time.sleep(0.02)
            return real(*arguments, **options)
        {slow} = slow
    """
    daemon = civitals.daemon(fault=fault)
    first = civitals.start("sh", "-c", "trap '' INT; echo $$ >ready; until [ -e released ]; do sleep 0.02; done")
    civitals.wait_until_ready()
    with ThreadPoolExecutor() as pool:
        pool.submit(lambda: first.send_signal(signal.SIGINT) if "diagnose" in slow else daemon.text())
        wait_for((civitals.folder / "held").exists)
        hold = "import time; held = b'1' * (200 << 20); time.sleep(1)"
        second = civitals.run(sys.executable, "-c", hold)
        civitals.write("released", "")
    assert (second.report["job"]["peak_memory_bytes"] > 200 * MIB, second.report["gaps"]) == (True, [])
    assert ("daemon" in second.err, "agent" in second.err, first.wait(60)) == (False, False, 0)


@pytest.mark.slow
def test_tests_that_ended_unseen_long_before_their_command_are_not_blamed(civitals):
    civitals.write("test_it.py", GATED.replace("assert False", "pass"))
    theirs = {"CIVITALS_DATA_DIR": str(civitals.folder / "theirs")}
    daemon = civitals.daemon(env=theirs)
    job = civitals.start("sh", "-c", f"{shlex.join(PYTEST)}; sleep 5")
    running(daemon)
    wait_for(lambda: "test_waits" in civitals.json("report", env=theirs).tests)
    job.kill()
    daemon.process.kill()
    daemon.process.wait()
    civitals.daemon(env=theirs)
    civitals.write("go", "")
    wait_for(lambda: civitals.json("jobs", env=theirs)[0]["status"] != "running")
    assert civitals.json("report", env=theirs)["findings"] == []


@pytest.mark.slow
def test_a_daemon_that_takes_a_job_too_late_leaves_runs_recording_alone(civitals):
    fault = """
        import os, time
        from civitals.monitor.agent import steps
        def begin(*arguments, real=steps.begin):
            job = real(*arguments)
            while not os.path.exists("began"):
                time.sleep(0.02)
            return job
        steps.begin = begin
    """
    civitals.daemon(fault=fault)
    job = civitals.run("touch", "began").report["job"]
    wait_for(lambda: civitals.json("jobs") == [job])


def test_one_steps_lost_marks_hide_no_other_steps_crash(civitals):
    civitals.write(
        "test_it.py",
        f"""
        import os, subprocess
        def test_it():
            subprocess.run([{COMMAND!r}, "run", "--", "sh", "-c", 'rm -r "$CIVITALS_MARKS_DIR"'])
            os._exit(3)
        """,
    )
    assert civitals.run(*PYTEST).report.verdicts == [("crash", "unknown", "test_it")]
