"""Runs suites under `civitals run` with the real PyTorch and JAX, on a fake GPU or a real one."""

import re
from pathlib import Path

from rigs import SCENARIOS
from rigs.gpu import gpu_python

FIXED = {"SCENARIO_FIXED": "1"}


def has_real_gpu():
    return Path("/dev/nvidiactl").exists() or Path("/dev/kfd").exists()


def setting_in(advice):
    """The first environment variable that it says to set."""
    return dict([re.search(r"\b([A-Z_]+)=([\w:.]+)", advice).groups()])


class GpuBench:
    def __init__(self, civitals, update_recordings):
        self.civitals = civitals
        self.python = gpu_python()
        self.wrapper = []  # goes before `civitals run`
        self._update_recordings = update_recordings

    def start(self, *arguments, cwd=SCENARIOS, env=None, flags=()):
        line = self.civitals.run_line(self.python, "-m", "pytest", "-q", "--tb=line", *arguments, flags=flags)
        return self.civitals.spawn([*self.wrapper, *line], cwd=cwd, env=env)

    def run(self, *arguments, recording=None, **options):
        result = self.civitals.finish(self.start(*arguments, **options))
        assert result.report, result.err
        if recording and self._update_recordings:
            self.civitals.save_recording(result.report, recording)
        return result.report

    def write(self, suite):
        """A suite that can use the scenarios' props."""
        self.civitals.write("pytest.ini", f"[pytest]\npythonpath = {SCENARIOS}")
        self.civitals.write("test_it.py", suite)

    def suite(self, suite, *arguments, **options):
        self.write(suite)
        return self.run(*arguments, cwd=self.civitals.folder, **options)

    def is_cured(self, *arguments, env=FIXED):
        report = self.run(*arguments, env=env)
        return (report["job"]["status"], report.verdicts) == ("passed", [])
