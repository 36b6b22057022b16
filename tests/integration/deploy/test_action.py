"""The Action on the stand-in for GitHub's runner, with stand-in services. The guest runs it under act."""

import io
import json
import os
import re
import shlex
import subprocess
import sys
import zipfile

import pytest

from rigs import CACHE, REPOSITORY, missing, program, wait_for
from rigs.ci_services import TOKEN, ci_services
from rigs.github_runner import start_engine
from rigs.product import Report
from rigs.workflow_jobs import job_variables, processes, wheels

ACTION = REPOSITORY / "deploy/action"
# The stand-in runs only scripts, so each begins by doing what the runner does with the files of earlier steps.
PRELUDE = """
files=$RUNNER_TEMP/files-$GITHUB_RUN_ID
export GITHUB_PATH=$files.path GITHUB_ENV=$files.env GITHUB_STATE=$files.state
touch "$GITHUB_PATH" "$GITHUB_ENV" "$GITHUB_STATE"
while read -r line; do PATH=$line:$PATH; done <"$GITHUB_PATH"
while read -r line; do export "$line"; done <"$GITHUB_ENV"
"""
REFUSED = "civitals: ERROR alloc_failure/test in test_it.py::test_is_refused (call)"


def run(script, shell="bash", **options):
    return {"run": f"{PRELUDE}exec {shell} -e -c {shlex.quote(script)}"} | options


def action(file, inputs, node=""):
    variables = {f"INPUT_{name.upper().replace('_', '-')}": value for name, value in inputs.items()}
    state = 'while read -r line; do export "STATE_$line"; done <"$GITHUB_STATE"\n' * (file == "post")
    return {
        "run": f"{PRELUDE}{state}exec {program('node')} {node} {ACTION}/{file}.cjs",
        "env": variables,
        "always": True,
    }


class Workflows:
    def __init__(self, host, tools, variables, services):
        self.host, self.tools, self.services = host, tools, services
        self.variables = variables | services.github_env | {"RUNNER_TOOL_CACHE": str(tools / "cache")}
        self.runner = host.runner(hooks=False, probe=False)
        self.workspace = host.folder / "one/_work/project/project"

    def submit(self, *steps, status="success", env=None, github=None, container=None, node="", **inputs):
        """`status` is what the runner will say of the job."""
        steps = [action("main", inputs, node), *steps, action("post", inputs | {"job_status": status}, node)]
        self.status = status
        return self.runner.submit(*steps, env=self.variables | (env or {}), github=github, container=container)

    def finish(self, job):
        """The Action's own steps pass, and leave nothing behind."""
        codes = [code for name, code in job.wait().exit_codes.items() if name.startswith("step")]
        assert (job.conclusion, codes[0], codes[-1]) == (self.status, 0, 0)
        assert not (processes(self.host, "job_agent") or list(self.host.folder.glob("one/_work/_temp/civitals-job-*")))
        return job

    def run(self, *steps, **options):
        return self.finish(self.submit(*steps, **options))

    def wait_for_the_hang(self):
        wait_for((self.workspace / "hanging").exists, "the test that hangs")

    def artifact(self, name="civitals-test"):
        with zipfile.ZipFile(io.BytesIO(self.services.artifacts[name])) as archive:
            assert archive.namelist() == ["report.html", "report.json"]
            return Report(json.loads(archive.read("report.json"))), archive.read("report.html").decode()

    def container(self):
        start_engine(self.host.machine, self.host.folder)
        node = os.path.dirname(os.path.realpath(program("node")))
        image = {sys.prefix, sys.base_prefix, str(REPOSITORY), str(wheels()), node} - {"/usr", "/usr/bin"}
        volumes = [*(f"{path}:{path}:ro" for path in sorted(image)), f"{self.tools}:{self.tools}"]
        return {"volumes": volumes, "env": {"PYTHONPATH": "/of/the/image"}}


@pytest.fixture(scope="module")
def tools(tmp_path_factory):
    """The tests share a tool cache, as one runner's jobs do."""
    folder = tmp_path_factory.mktemp("tools")
    return folder, job_variables(folder)


@pytest.fixture
def workflows(host, tools):
    with ci_services() as services:
        yield Workflows(host, *tools, services)


@pytest.mark.slow
def test_a_failed_job_gets_its_verdict_and_artifact_and_keeps_its_environment(workflows):
    look = 'echo "$(command -v python3) $PYTHONPATH $(printenv odd-name) $(civitals --version)"; echo "$PATH"'
    secrets = "cat /proc/$CIVITALS_RUN_PID/environ >agent-env"
    jobs_own = {"PYTHONPATH": "of/the/job", "odd-name": "kept", "PIP_USER": "1", "PIP_CONSTRAINT": "missing.txt"}
    workflows.services.artifacts["civitals-test-3.11-a-b"] = b"another job's"
    job = workflows.run(
        run(f"{look}; {secrets}"),
        run('echo "$PYTHONPATH"', env={"PYTHONPATH": "of/the/step"}),
        run('echo "only $PYTHONPATH"', env={"CIVITALS_DISABLE": "1"}),
        action("main", {}),
        run("civitals run --name wrapped -- true; $TESTS -k 'grows or refused'", shell="sh"),
        status="failure",
        env=jobs_own,
        artifact="true",
        matrix='{\n"python": 3.11,\n"part": "a/b"\n}',
    )
    assert re.search(rf"^{workflows.tools}/python3 \S+/probe:of/the/job kept civitals \d", job.log, re.M)
    assert re.search(rf"^[^:]+/bin:{workflows.variables['PATH']}$", job.log, re.M)
    assert re.search(r"^\S+/probe:of/the/step$", job.log, re.M) and "only of/the/job\n" in job.log
    assert TOKEN not in (workflows.workspace / "agent-env").read_text() + job.log
    assert [job.log.count(each) for each in ("recording this job", "used this Action already")] == [1, 1]
    assert f"\n{REFUSED}\n" in job.log and "\n::error " in job.log and "test_is_refused" in job.summary
    assert len(workflows.services.artifacts) == 2 and "civitals report" not in job.log
    report, page = workflows.artifact(re.search(r"in the artifact (civitals-test-3.11-a-b-\w+)", job.log)[1])
    assert (report["job"]["name"], report["job"]["status"]) == ("test (3.11, a/b)", "failed")
    assert (list(report.tests), report["job"]["steps"][1]["name"]) == (["test_grows", "test_is_refused"], "wrapped")
    assert "test_grows" in page and re.search(r'"chart": ?"memory"', page)


@pytest.mark.slow
@pytest.mark.parametrize("where", ["machine", "container"])
def test_a_cancelled_job_names_the_test_that_hung(workflows, where):
    container = workflows.container() if where == "container" else None
    hang = run('echo "$PYTHONPATH"; $TESTS -k hangs', shell="sh" if container else "bash")
    job = workflows.submit(hang, status="cancelled", artifact="true", container=container)
    workflows.wait_for_the_hang()
    workflows.finish(job.cancel())
    report, _ = workflows.artifact()
    assert report["job"]["status"] == "interrupted"
    assert [(kind, victim) for kind, _, victim in report.verdicts] == [("interrupted", "test_hangs")]
    assert ("/probe:/of/the/image\n" if container else "/probe\n") in job.log


@pytest.mark.slow
def test_the_default_branch_sets_the_baseline(workflows):
    def job(event, mib):
        github = {"GITHUB_EVENT_NAME": event, "GITHUB_REF": "refs/heads/trunk"}
        inputs = {"baseline": "true", "default_branch": "trunk"}
        return workflows.run(run("$TESTS -k grows"), env={"MIB": mib}, github=github, **inputs)

    first = job("push", "1")
    assert "no baseline until" in first.log and "is the baseline from now on" in first.log and not first.summary
    second = job("pull_request_target", "150")
    assert "\ncivitals: WARNING regression/memory in test_it.py::test_grows\n" in second.log
    assert "in the baseline" in second.summary and "\n::warning " in second.log
    assert len(workflows.services.caches) == 1


@pytest.mark.slow
def test_services_that_are_down_cost_no_verdict_and_an_unseen_failure_gets_no_all_clear(workflows):
    workflows.services.is_broken = True
    step = run('[ -z "$PYTHONPATH" ] && echo no probe; exit 1')
    log = workflows.run(step, status="failure", artifact="true", baseline="true", probe="false").log
    for line in ("there is no baseline", "the artifact is not kept"):
        assert f"civitals: {line}: the service answered with status 503\n" in log
    assert "no probe\n" in log and "civitals: test failed after" in log and "can't be ruled out" in log


@pytest.mark.slow
def test_an_agent_that_dies_accuses_no_test(workflows):
    job = workflows.submit(run("$TESTS -k hangs"), status="cancelled")
    workflows.wait_for_the_hang()
    (agent,) = processes(workflows.host, "job_agent")
    workflows.host.sh(f"kill -KILL {agent}")
    log = workflows.finish(job.cancel()).log
    assert "civitals: test lost after" in log and "The recording stops before the job did" in log
    assert "ERROR" not in log


@pytest.mark.parametrize(
    ("fault", "said"),
    [
        ("no Python", "CIVITALS_PYTHON is not a Python 3.10 or newer"),
        ("macOS", "the Action needs Linux"),
        ("disabled", "CIVITALS_DISABLE is set"),
        pytest.param("no wheels", "pip failed: ERROR: ", marks=pytest.mark.slow),
        pytest.param("silent index", "installing took over 2 s", marks=pytest.mark.slow),
        pytest.param("bad setting", "the agent did not start: CIVITALS_STALL_AFTER", marks=pytest.mark.slow),
    ],
)
def test_a_fault_leaves_the_job_as_it_was(workflows, fault, said):
    afresh = {"RUNNER_ENVIRONMENT": "github-hosted", "PIP_FIND_LINKS": ""}
    silent = {"PIP_NO_INDEX": "0", "PIP_INDEX_URL": f"{workflows.services.url}/silent"}
    as_macos = workflows.host.write("macos.cjs", "Object.defineProperty(process, 'platform', {value: 'darwin'})")
    options = {
        "no Python": {"env": {"CIVITALS_PYTHON": "/nonexistent"}},
        "macOS": {"node": f"--require {as_macos}"},
        "disabled": {"env": {"CIVITALS_DISABLE": "1"}},
        "no wheels": {"env": afresh},
        "silent index": {"env": afresh | silent, "install_timeout": "2"},
        "bad setting": {"env": {"CIVITALS_STALL_AFTER": "soon"}},
    }[fault]
    script = """[ -z "$PYTHONPATH$CIVITALS_MARKS_DIR" ]; civitals mark start x
    civitals run --no-probe --timeout 1m sh -c 'exit 7' || echo "exit $?" """
    job = workflows.run(run(script), **options)
    assert said in job.log and "this job is not recorded" in job.log and "exit 7\n" in job.log
    assert job.orphans == []


def test_a_python_that_is_too_old_is_passed_over(tmp_path):
    (tmp_path / "python3").write_text(
        f'#!/bin/sh\nexec {sys.executable} -c "import sys; sys.version_info = (3, 9); exec(sys.argv[3])" "$@"\n'
    )
    (tmp_path / "python").write_text('#!/bin/sh\n[ "$2" = -c ] || echo "chosen for ${2##*/}"\n')
    for name in ("python3", "python"):
        (tmp_path / name).chmod(0o755)
    command = ["/bin/sh", REPOSITORY / "deploy/lib/job-install.sh", tmp_path, ""]
    assert subprocess.check_output(command, env={"PATH": str(tmp_path)}, text=True) == "chosen for job_install.py\n"


@pytest.mark.slow
def test_the_machines_daemon_records_a_job_once(workflows, host):
    host.start_daemon()
    workflows.runner.stop()
    workflows.runner = host.runner("two", probe=False)
    inside = workflows.run(run("true"), container=workflows.container())
    assert "records this job from outside its container" in inside.log and "recording this job" not in inside.log
    job = workflows.run(run("$TESTS -k refused"), status="failure", artifact="true")
    assert "the machine's daemon is recording this job" in job.log
    assert job.log.count(f"\n{REFUSED}\n") == 1 and job.log.endswith("##[group]completed\n")
    assert workflows.artifact()[0]["job"]["id"] == host.reports(2)[1]["job"]["id"]


def test_actionlint_passes_the_action_and_the_documented_workflow(tmp_path):
    actionlint = CACHE / "engines/bin/actionlint"
    if not actionlint.exists():
        missing("the program actionlint")
    example = re.search(r"```yaml\n(on:.*?)```", (REPOSITORY / "docs/how-to/github.md").read_text(), re.S)[1]
    local = example.replace("OWNER/civitals/deploy/action@REF", "./action")  # it reads only a local one's action.yml
    (tmp_path / ".git").mkdir()
    (tmp_path / ".github/workflows").mkdir(parents=True)
    (tmp_path / "action").symlink_to(ACTION)

    def lint(text):
        (tmp_path / ".github/workflows/ci.yml").write_text(text)
        done = subprocess.run([actionlint, "-oneline"], cwd=tmp_path, capture_output=True, text=True)
        return done.returncode, done.stdout + done.stderr

    assert lint(example) == lint(local) == (0, "")
    assert 'input "artefact" is not defined' in lint(local.replace("artifact:", "artefact:"))[1]
