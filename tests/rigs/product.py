"""Runs the installed `civitals` command as a user would, in folders of its own."""

import contextlib
import json
import os
import re
import signal
import subprocess
import sys
import textwrap
import urllib.request
from dataclasses import dataclass
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from rigs import SCENARIOS, program, stored, wait_for

COMMAND = str(Path(sys.executable).with_name("civitals"))
PYTEST = [sys.executable, "-m", "pytest", "-q"]


def as_typed(line):
    """A command that civitals has printed, for a shell that has this environment's python and pytest."""
    return "sh", "-c", f'PATH="$0:$PATH"; {line}', os.path.dirname(sys.executable)


class Report(dict):
    @property
    def verdicts(self):
        """The errors, as (kind, cause, victim) with the victim's file left out."""
        errors = (each for each in self["findings"] if each["severity"] == "error")
        return [(each["kind"], each["cause"], short(each["victim"])) for each in errors]

    @property
    def warnings(self):
        warnings = (each for each in self["findings"] if each["severity"] == "warning")
        return [(each["kind"], each["cause"], short(each["victim"])) for each in warnings]

    @property
    def finding(self):
        return self["findings"][0]

    @property
    def contributors(self):
        return [short(each["name"]) for each in self.finding["contributors"]]

    @property
    def tests(self):
        return {short(test["id"]): test for test in self["tests"]}


def short(name):
    return name and name.split("::", 1)[-1]


@dataclass
class Result:
    code: int
    out: bytes
    err: str
    report: Report | None


@dataclass
class Daemon:
    process: subprocess.Popen
    address: str

    def text(self):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        return opener.open(f"http://{self.address}/metrics", timeout=60).read().decode()

    def promtool_complaints(self):
        command = [program("promtool"), "check", "metrics"]
        checked = subprocess.run(command, input=self.text(), text=True, capture_output=True)
        return checked.stdout + checked.stderr + "failed" * bool(checked.returncode)

    def series(self, name, **labels):
        return series(self.text(), name, **labels)


def series(text, name, **labels):
    samples = (sample for family in text_string_to_metric_families(text) for sample in family.samples)
    return [each for each in samples if each.name == name and labels.items() <= each.labels.items()]


class Product:
    def __init__(self, folder):
        self.folder = folder
        self.report_file = folder / "report.json"
        self.ready_file = folder / "ready"
        inherited = ("CIVITALS_", "PYTEST_", "GITHUB_", "PYTHON")
        self.env = {name: value for name, value in os.environ.items() if not name.startswith(inherited)} | {
            "CIVITALS_DATA_DIR": str(folder / "data"),
            "CIVITALS_RUNTIME_DIR": str(folder / "run"),
            "CIVITALS_NO_DISCOVERY": "1",  # outside the guest, other processes' environments are not ours to read
            "SCENARIO_READY": str(self.ready_file),
        }
        self._started = []

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text))
        return path

    def spawn(self, command, env=None, **options):
        """In a process group of its own, which is ended with the test."""
        defaults = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        options = defaults | {"cwd": self.folder, "start_new_session": True, "preexec_fn": _default_signals} | options
        self._started.append(subprocess.Popen([str(word) for word in command], env=self.env | (env or {}), **options))
        return self._started[-1]

    def finish(self, process, input=None):
        out, err = process.communicate(input, timeout=180)
        return Result(process.returncode, out, (err or b"").decode(errors="replace"), self.report())

    def report(self):
        with contextlib.suppress(OSError, ValueError):
            return Report(json.loads(self.report_file.read_bytes()))
        return None

    def bare(self, *command, **options):
        return self.finish(self.spawn(command, **options))

    def cli(self, *words, **options):
        return self.bare(COMMAND, *words, **options)

    def with_a_fault(self, fault):
        """The command line of a `civitals` that has something of its own broken."""
        source = f"import sys\n{textwrap.dedent(fault)}\nfrom civitals.monitor.cli.main import main\nmain()"
        return [sys.executable, "-c", source]

    def run_with_a_fault(self, fault, *command, flags=(), **options):
        return self.bare(*self.with_a_fault(fault), *self.run_line(*command, flags=flags)[1:], **options)

    def run_line(self, *command, flags=()):
        self.report_file.unlink(missing_ok=True)
        return [COMMAND, "run", "--json", str(self.report_file), *flags, "--", *command]

    def start(self, *command, flags=(), **options):
        return self.spawn(self.run_line(*command, flags=flags), **options)

    def run(self, *command, **options):
        return self.finish(self.start(*command, **options))

    def start_scenario(self, *arguments, **options):
        return self.start(*PYTEST, *arguments, cwd=SCENARIOS, **options)

    def scenario(self, *arguments, **options):
        return self.finish(self.start_scenario(*arguments, **options))

    def wait_until_ready(self):
        """The pid of the scenario's process."""
        return int(wait_for(lambda: self.ready_file.exists() and self.ready_file.read_text(), "the scenario"))

    def save_recording(self, report, name):
        """For the fast tests to replay."""
        file = self.folder / "recording"
        assert self.cli("export", report["job"]["id"], file).code == 0
        stored.anonymise(file, self.folder)
        stored.store(name, file.read_bytes())

    def json(self, *words, **options):
        result = self.cli(*words, "--format", "json", **options)
        assert result.code == 0, result.err
        found = json.loads(result.out)
        return Report(found) if isinstance(found, dict) else found

    def daemon(self, *flags, fault=None, **options):
        log, command = self.folder / "daemon.log", self.with_a_fault(fault) if fault else [COMMAND]
        with log.open("wb") as file:
            process = self.spawn([*command, "agent", "--listen", "127.0.0.1:0", *flags], stderr=file, **options)
        return Daemon(process, wait_for(lambda: re.search(r"://(\S+)/metrics", log.read_text()), "the daemon")[1])

    def close(self):
        for process in self._started:
            with contextlib.suppress(ProcessLookupError), process:
                os.killpg(process.pid, signal.SIGKILL)


def _default_signals():
    """A shell ignores these for a background job, and the tests may be one."""
    for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)
