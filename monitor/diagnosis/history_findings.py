"""Adds to a report what a comparison with earlier runs has shown."""

import shlex
from collections.abc import Callable, Collection

from msgspec import UNSET
from msgspec.structs import replace

from civitals.monitor.diagnosis.ignore_rules import IgnoreRules
from civitals.monitor.diagnosis.project_rules import settings_of
from civitals.monitor.history.run_summary import trouble_of
from civitals.monitor.model.history import FIELD_OF, Regression
from civitals.monitor.model.records import Compared
from civitals.monitor.model.report import AdviceStep, Contributor, Finding, HolderType, Report, shortlist
from civitals.monitor.model.report_tests import tests_reaching
from civitals.monitor.model.units import duration, size
from civitals.monitor.timeline.job import Job
from civitals.monitor.timeline.steps import Step

_SHOWN_OF_A_MEASURE = 3
_WORDS: dict[str, tuple[str, Callable[[float], str]]] = {
    "memory": ("This test took {} of memory", size),
    "gpu_memory": ("This test took {} of GPU memory", size),
    "time": ("This test lasted {}", duration),
}
_OLD_TEST = "See what changed in it, or in the code that it runs."
_NEW_TEST = "It is new, and among the suite's heaviest. Give it a smaller input, unless it has to take that much."
_OF_OTHERS = {
    "fixture": ("Fixture {name} took {now} of memory, {then}.", "See what changed in it. Each worker pays for it."),
    "import": (
        "Importing {name} took {now} of memory, {then}.",
        "See what it now builds or imports as it loads, and put that off until it is needed.",
    ),
    "job": (
        "The job's peak was {now}, {then}. No one test, fixture or import rose by much.",
        "Look for what many tests each keep, such as a cache or a global. `civitals diff` shows smaller changes.",
    ),
}


def with_history(job: Job, step: Step, report: Report, latest: Compared | None = None) -> Report:
    """`latest` need not have been recorded."""
    recorded = (each for each in job.context.comparisons if step in job.steps[each.step].lineage())
    compared = [*recorded, *filter(None, [latest])]
    comparisons = [each.comparison for each in compared]
    if not comparisons:
        return report
    precedents = {trouble: precedent for each in comparisons for trouble, precedent in each.precedents}
    findings = [
        replace(each, history=precedents.get(trouble_of(each))) for each in report.findings if each.kind != "regression"
    ]
    regressions = {
        (each.type, each.test, each.measure): each for it in reversed(comparisons) for each in it.regressions
    }
    if regressions:
        ignored, started = IgnoreRules(settings_of(job, step)), _starts(report, regressions.values())
        heard = [each for each in regressions.values() if not ignored.covers("regression", each.measure, each.test)]
        for measure in _WORDS:
            alike = sorted((each for each in heard if each.measure == measure), key=lambda each: each.usual - each.now)
            shown = [_finding(each, started.get(each.test)) for each in alike[:_SHOWN_OF_A_MEASURE]]
            if rest := alike[_SHOWN_OF_A_MEASURE:]:
                shown[0].evidence.append(f"at least {len(rest):,} more rose too, such as {rest[0].test}")
            findings += shown
    own = (each.comparison.baseline for each in reversed(compared) if each.step == step.started.step)
    return replace(report, findings=shortlist(findings), baseline=next(filter(None, own), UNSET))


def _starts(report: Report, regressions: Collection[Regression]) -> dict[str, float | None]:
    names = {each.test for each in regressions}
    least = {FIELD_OF[each.measure]: each.now for each in sorted(regressions, key=lambda each: -each.now)}
    return {each.id: each.at_seconds for each in tests_reaching(report, least) if each.id in names}


def _finding(regression: Regression, at_seconds: float | None) -> Finding:
    (took, show), excess = _WORDS[regression.measure], regression.now - regression.usual
    runs = "its last run" if regression.runs == 1 else f"its last {regression.runs} runs"
    where = runs + " on the default branch" * regression.on_default_branch if regression.runs else "the baseline"
    is_time, name, now = regression.measure == "time", regression.test, show(regression.now)
    holder: HolderType = "harness" if regression.type == "import" else regression.type
    then = f"and was not in {where}" if regression.is_new else f"against {show(regression.usual)} in {where}"
    summary, advice = f"{took.format(now)}, {then}.", _NEW_TEST if regression.is_new else _OLD_TEST
    if regression.type != "test":
        summary, advice = (each.format(name=name, now=now, then=then) for each in _OF_OTHERS[regression.type])
    since_when = AdviceStep("To see in which run it rose:", command=f"civitals history {shlex.quote(name)}")
    return Finding(
        kind="regression",
        cause=regression.measure,
        severity="warning",
        victim=name if regression.type == "test" else None,
        phase=None,
        unit="seconds" if is_time else "bytes",
        contributors=[Contributor(holder, name, round(excess, 3) if is_time else int(excess))],
        summary=summary,
        advice_steps=[
            AdviceStep(advice),
            *[since_when] * (regression.type == "test" and regression.runs > 1 and not regression.is_new),
        ],
        at_seconds=at_seconds,
    )
