"""What to do about a finding: its advice, with the commands that take it further."""

import shlex

from msgspec.structs import replace

from civitals.monitor.model.case_ids import family
from civitals.monitor.model.kinds import kind_of
from civitals.monitor.model.report import AdviceStep, Finding, Report
from civitals.monitor.model.why import Measure, measure_of

_TRACED = {"pytest": "pytest", "unittest": "python -m unittest"}  # arguments are never stored
_NOT_HERE = "REPORT.json is the file that --json writes. Download it from the job first."


def steps_of(report: Report, finding: Finding) -> list[AdviceStep]:
    """What gets the job passing, then what finds the line, then what mends it."""
    steps = [
        replace(each, text=f"{each.text.rstrip('.')}:", command=finding.rerun)
        if finding.rerun and each.purpose == "alone"
        else each
        for each in finding.advice_steps
    ]
    measure, further = _measure(finding), _why(report, finding)
    is_its_own = finding.kind == "over_budget"  # so the other tests don't matter
    if measure and finding.rerun and not (further or is_its_own) and all(each.purpose != "alone" for each in steps):
        further = AdviceStep("To see whether it happens without the other tests, run:", command=finding.rerun)
    # A hang's stack has the line already.
    at = len(steps) if measure == "time" else sum(each.purpose == "today" for each in steps)
    return [*steps[:at], *filter(None, [further]), *steps[at:]]


def _why(report: Report, finding: Finding) -> AdviceStep | None:
    """A job's id means nothing on another machine than its own."""
    command, measure = _TRACED.get(report.framework or ""), _measure(finding)
    if not (command and measure) or (choice := _flags_that_choose(finding, report.findings)) is None:
        return None
    goal = "To find out which tests take the memory" if finding.cause == "unknown" else "To find the line"
    goal = "To see it again, or to check a fix" if measure == "time" else goal
    job, detail = ("REPORT.json", _NOT_HERE) if report.job.run_url else (report.job.id, "")
    line = f"civitals why {shlex.join([job, *choice])} -- {command}"
    return AdviceStep(f"{goal}, run this with your usual options:", detail, line)


def _measure(finding: Finding) -> Measure | None:
    """A machine that went down with memory to spare is no reason to rerun a test."""
    return None if (kind_of(finding.kind).status, finding.cause) == ("lost", "unknown") else measure_of(finding)


def _flags_that_choose(finding: Finding, findings: list[Finding]) -> list[str] | None:
    """`why` takes the first finding that it can, of those that name the test that it is given."""
    earlier = [each for each in findings[: findings.index(finding)] if measure_of(each)]
    taken = {family(name) for each in earlier for name in _names_in(each)}
    names = (["--test", name] for name in _names_in(finding) if family(name) not in taken)
    return next(names, None) if earlier else []


def _names_in(finding: Finding) -> list[str]:
    names = (finding.victim, *(each.name for each in finding.contributors), *finding.suspects, *finding.later_victims)
    return [each for each in names if each]
