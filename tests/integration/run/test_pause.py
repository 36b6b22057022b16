"""A guard stops a test's process to look at it."""

import os
import signal
import subprocess
import sys

import pytest

from civitals.monitor.sources.process import read_stat
from rigs import wait_for

PAUSES = """
import sys
from civitals.monitor.run.guard.pause import paused
with paused(int(sys.argv[1])):
    sys.stdin.read()
"""


@pytest.mark.parametrize("is_killed", [False, True])
def test_it_goes_on_however_the_pause_ends(civitals, is_killed):
    test = civitals.spawn(["sleep", "600"])
    run = civitals.spawn([sys.executable, "-c", PAUSES, str(test.pid)], stdin=subprocess.PIPE)
    wait_for(lambda: read_stat(test.pid).state == "T", "the stop")
    os.killpg(run.pid, signal.SIGKILL) if is_killed else run.stdin.close()
    assert wait_for(lambda: read_stat(test.pid).state == "S", "it to go on")
