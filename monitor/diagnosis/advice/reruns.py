"""Gives each finding the command that runs its victim without the other tests."""

from civitals.monitor.model.report import Finding
from civitals.monitor.timeline.worker import Worker


def add_reruns(findings: list[Finding], workers: list[Worker]) -> None:
    """A test is looked for only where there are several frameworks."""
    named = [each for each in workers if (each.runs_tests or each.without_figures) and not each.is_superseded]
    is_mixed = len({each.framework.name for each in named}) > 1
    for finding in findings:
        if finding.victim and finding.phase != "collection":
            its = (each for each in named if not is_mixed or each.has_run(finding.victim))
            finding.rerun = next((command_for(each, finding.victim) for each in its), None)


def command_for(worker: Worker, test: str) -> str | None:
    return worker.framework.command_for(test, worker.plan.root if worker.plan else "")
