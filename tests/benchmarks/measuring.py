"""What the benchmarks share."""

import os
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

sys.path.insert(0, str(Path(__file__).parents[1]))

from rigs import CACHE
from rigs.product import COMMAND
from rigs.pythons import environment

RUN = [COMMAND, "run", "--"]
_PEERS = ("pytest==9.1.1", "pytest-memray==1.11.0", "pytest-monitor==1.6.6", "networkx==3.6.1")


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float  # with its children
    peak_mib: float  # of its largest process


def measured(command, folder, env=None, stdout=subprocess.DEVNULL):
    ours = {"CIVITALS_DATA_DIR": str(folder), "CIVITALS_RUNTIME_DIR": str(folder), "CIVITALS_NO_DISCOVERY": "1"}
    env = os.environ | ours | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"} | (env or {})
    started = time.monotonic()
    process = subprocess.Popen([*map(str, command)], cwd=folder, env=env, stdout=stdout, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    assert process.returncode == 0, f"exit code {process.returncode} from {command}"
    return Cost(time.monotonic() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def peers_python():
    """With the peers and a real suite, and without civitals."""
    folder = CACHE / "peers"
    if not (folder / "ready").exists():
        environment(folder, sys.executable, *_PEERS)
        (folder / "ready").touch()
    return folder / "bin/python"


def trivial_suite(folder, tests):
    suite = f"import pytest\n@pytest.mark.parametrize('n', range({tests}))\ndef test_it(n): pass"
    Path(folder, "test_it.py").write_text(suite)


def against(goal, value):
    return f"{value / goal:.2f} of the goal" + " (missed)" * (value > goal)
