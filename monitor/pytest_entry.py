"""The `pytest11` entry point: loads the probe where civitals is installed and PYTHONPATH was lost."""

import os
import sys

_IS_WANTED = os.environ.get("CIVITALS_MARKS_DIR") or os.environ.get("CIVITALS_WHY_DIR")
if _IS_WANTED and "civitals_probe.plugin" not in sys.modules:
    from civitals.monitor.probe.civitals_probe.plugin import pytest_load_initial_conftests  # noqa: F401
