"""How `run` describes its step to whatever records it."""

import argparse
import contextlib
import os
import time
from collections.abc import Callable

from civitals.monitor import ci
from civitals.monitor.model.marks import Settings
from civitals.monitor.model.protocol import PROTOCOL, Begin, new_id
from civitals.monitor.probe.civitals_probe.portable_calls import PortableCalls
from civitals.monitor.probe.civitals_probe.project_settings import project_settings


def describe_step(arguments: argparse.Namespace, say: Callable[[str], None]) -> Begin:
    job = ci.identify(os.environ, arguments.name, os.path.basename(arguments.command[0]) or "job")
    if job.problem:
        say(job.problem)
    step, now = new_id(), PortableCalls.now()
    begin = Begin(
        PROTOCOL, step, step, now, time.time(), job.identity, not arguments.no_probe, False, arguments.timeout
    )
    begin.named, begin.ci_time_limit, begin.wants_curves = job.named, job.time_limit, bool(arguments.html)
    begin.settings, begin.takes_packed = settings_here(), True
    return begin


def settings_here() -> Settings | None:
    with contextlib.suppress(OSError):  # the working folder has been removed
        if found := project_settings(os.getcwd()):
            return Settings(0.0, **found)
    return None
