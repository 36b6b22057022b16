"""The stand-in for GitHub's runner does what the tests that use it rely on."""

import pytest

from rigs.github_runner import Runner, start_engine
from rigs.pid_namespace import pid_namespace

HANG = "bash -c 'trap \"echo signalled\" INT TERM; echo waiting; while :; do sleep 1; done'\necho unreachable"


@pytest.fixture
def runner(tmp_path):
    hook = tmp_path / "hook.sh"
    hook.write_text('echo "$GITHUB_JOB ${OWN:-unset} $(cat /proc/*/comm | grep -c tail)" >>"$GITHUB_STEP_SUMMARY"')
    env_file = f"ACTIONS_RUNNER_HOOK_JOB_COMPLETED={hook}\r\nFROM_FILE=yes"
    with pid_namespace() as machine:
        yield Runner.process(machine, "one", tmp_path, time_scale=0.03, env_file=env_file).start()


def test_a_cancel_reaches_only_the_steps_shell(runner):
    look = "echo $(</proc/$PPID/comm) $(grep -c GITHUB_ /proc/$PPID/environ) $OWN $FROM_FILE"
    job = runner.submit(look, HANG, "echo skipped", env={"OWN": "set"}).wait_for_log("waiting\n").cancel().wait()
    assert (job.conclusion, job.exit_codes) == ("cancelled", {"step1": 0, "step2": 143, "completed": 0})
    assert "Runner.Worker 0 set yes" in job.log
    assert "signalled" not in job.log
    assert job.summary == "test unset 0\n"
    assert job.orphans


def test_a_container_is_apart_and_is_gone_before_the_last_hook(runner, tmp_path):
    start_engine(runner.machine, tmp_path)
    look = 'echo $(</proc/1/comm) $PPID ${RUNNER_TRACKING_ID:-none} ${FROM_FILE:-none} $PWD >"$GITHUB_STEP_SUMMARY"'
    job = runner.submit(look, f"[ ! -e {tmp_path} ]", HANG, container={}).wait_for_log("waiting\n").cancel().wait()
    assert job.exit_codes == {"step1": 0, "step2": 0, "step3": 130, "completed": 0}
    assert job.summary == "tail 0 none none /__w/project/project\ntest unset 0\n"
    assert "signalled" not in job.log
    assert not job.orphans
