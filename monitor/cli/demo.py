"""`civitals demo`."""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from civitals.monitor.errors import UserError

_SUITE = Path(__file__).parents[1] / "demo" / "suite"
_INTRODUCTION = """\
This runs a small pytest suite that limits itself to 300 MiB more than it starts with, so the
machine is in no danger. One test really runs out of memory, and it is not the one at fault.

$ civitals run -- pytest -q --tb=line
"""


def demo(arguments: argparse.Namespace) -> int:
    print(_INTRODUCTION, flush=True)
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
    with tempfile.TemporaryDirectory(prefix="civitals-demo-") as folder:
        suite, report = shutil.copytree(_SUITE, Path(folder, "suite")), Path(folder, "report.json")
        Path(suite, "pytest.ini").touch()
        civitals = [sys.executable, "-m", "civitals.monitor", "run", "--name", "demo", "--json", str(report), "--"]
        pytest = [sys.executable, "-m", "pytest", "-q", "--tb=line"]
        subprocess.run([*civitals, *pytest], cwd=suite, env=environment | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"})
        if not report.exists() or not json.loads(report.read_bytes())["findings"]:
            raise UserError("the demo's suite did not run out of memory under civitals; its output is above")
    print("\nFor your own suite: civitals run -- pytest")
    return 0
