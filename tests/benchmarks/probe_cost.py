"""How the CPU time that the probe adds to a test is measured.

A shared machine's speed drifts by more than that time between two runs, so one pytest process takes turns:
a block of tests with the probe's hooks registered, then a block without.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

BLOCK, BLOCKS = 50, 400
CONFTEST = f"""
import json, time

def pytest_runtestloop(session):
    plugins, items, seconds = session.config.pluginmanager, session.items, []
    probe = plugins.get_plugin("civitals-session")
    for start in range(0, len(items) - 1, {BLOCK}):
        before = time.process_time()
        for index in range(start, start + {BLOCK}):
            session.config.hook.pytest_runtest_protocol(item=items[index], nextitem=items[index + 1])
        seconds.append((time.process_time() - before) / {BLOCK})
TOGGLE
    with open("seconds.json", "w") as file:
        json.dump(seconds, file)
    return True
"""
SUITE = f"import pytest\n@pytest.mark.parametrize('n', range({BLOCK * BLOCKS + 1}))\ndef test_it(n): "
TOGGLE = "        plugins.unregister(probe) if plugins.is_registered(probe) else plugins.register(probe)"


def added_and_base(python, toggle, preamble="", body="pass", env=None):
    """Seconds a test. `toggle` is the code that switches what is measured off and on."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "conftest.py").write_text(preamble + CONFTEST.replace("TOGGLE", toggle))
        Path(folder, "test_it.py").write_text(preamble + SUITE + body)
        ours = {"CIVITALS_DATA_DIR": folder, "CIVITALS_RUNTIME_DIR": folder, "CIVITALS_NO_DISCOVERY": "1"}
        command = [sys.executable, "-m", "civitals.monitor", "run", "--", python, "-m", "pytest", "-q"]
        env = os.environ | (env or {}) | ours | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
        subprocess.run(command, cwd=folder, env=env, check=True, capture_output=True)
        seconds = json.loads(Path(folder, "seconds.json").read_text())
    probed, bare = seconds[0::2], seconds[1::2]
    return statistics.median(one - other for one, other in zip(probed, bare, strict=True)), statistics.median(bare)
