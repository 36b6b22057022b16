"""Gives each finding the command that runs its victim without the other tests."""

import math

from civitals.monitor.model.report import Finding
from civitals.monitor.model.why import SECONDS_BLOCKED
from civitals.monitor.timeline.worker import Worker


def add_reruns(findings: list[Finding], workers: list[Worker]) -> None:
    """A test is looked for only where there are several frameworks."""
    named = [each for each in workers if (each.runs_tests or each.without_figures) and not each.is_superseded]
    is_mixed = len({each.framework.name for each in named}) > 1
    for finding in findings:
        if finding.victim and finding.phase != "collection":
            its = (each for each in named if not is_mixed or each.has_run(finding.victim))
            if (worker := next(its, None)) and (command := command_for(worker, finding.victim)):
                finding.rerun = command + _time_limit(finding, worker)


def _time_limit(finding: Finding, worker: Worker) -> str:
    """Or the rerun of a hang would hang for as long as the framework lets it."""
    if not (worker.framework.time_limit and finding.cause in ("blocked", "busy")):
        return ""
    took = finding.shares.get("stalled", 0) if finding.cause == "busy" else 0
    return " " + worker.framework.time_limit.format(math.ceil(max(took, SECONDS_BLOCKED)))


def command_for(worker: Worker, test: str, in_gdb: bool = False) -> str | None:
    return worker.framework.command_for(test, worker.root, in_gdb)
