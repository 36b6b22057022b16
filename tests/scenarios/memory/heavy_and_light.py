"""No two of the heavy tests fit together."""

import os
import time

import pytest
from props import block

LIGHT, SECONDS = int(os.environ.get("SCENARIO_LIGHT_TESTS", "1")), float(os.environ.get("SCENARIO_SECONDS", "0.5"))
HEAVY = int(os.environ.get("SCENARIO_HEAVY_TESTS", "2"))


@pytest.mark.parametrize("case", range(HEAVY * (LIGHT + 1)))
def test_model(case):
    weights = block(1 if case in range(0, 2 * HEAVY, 2) else 0.002)
    time.sleep(SECONDS)
    assert weights
