"""The `pytest11` entry point: loads the probe where civitals is installed and PYTHONPATH was lost."""

import os
import sys

if os.environ.get("CIVITALS_MARKS_DIR") and "civitals_probe.plugin" not in sys.modules:
    from civitals.monitor.probe.civitals_probe.plugin import pytest_load_initial_conftests  # noqa: F401
