"""`civitals demo`."""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from civitals.monitor.errors import UserError

_SUITE = Path(__file__).parents[1] / "demo" / "suite"
_INTRODUCTION = """\
This runs a small test suite that limits itself to 300 MiB more than it starts with, so the
machine is in no danger. One test really runs out of memory, and it is not the one at fault.

$ civitals run -- python -m unittest
"""
_ONWARD = """
That names the test. To get the line of code, and what holds on to the memory:

$ civitals why -- python -m unittest
"""


def demo(arguments: argparse.Namespace) -> int:
    print(_INTRODUCTION, flush=True)
    with tempfile.TemporaryDirectory(prefix="civitals-demo-") as folder:
        suite, report = shutil.copytree(_SUITE, Path(folder, "suite")), Path(folder, "report.json")
        civitals = [sys.executable, "-m", "civitals.monitor", "run", "--name", "demo", "--json", str(report), "--"]
        subprocess.run([*civitals, sys.executable, "-m", "unittest"], cwd=suite)
        if not report.exists() or not json.loads(report.read_bytes())["findings"]:
            raise UserError("the demo's suite did not run out of memory under civitals; its output is above")
        print(_ONWARD, flush=True)
        why = [sys.executable, "-m", "civitals.monitor", "why", str(report), "--", sys.executable, "-m", "unittest"]
        if subprocess.run(why, cwd=suite).returncode != 1:
            raise UserError("`civitals why` did not bring the demo's leak back; its output is above")
    print("\nFor your own suite: civitals run -- pytest")
    return 0
