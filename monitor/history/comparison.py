"""Compares a step's report with earlier runs."""

from collections.abc import Iterable

from msgspec.structs import replace

from civitals.monitor.history.differences import diff_of
from civitals.monitor.history.packed_runs import line_up
from civitals.monitor.history.recurrence import Look, look_at, precedent_of
from civitals.monitor.history.regressions import Regressions
from civitals.monitor.history.suite_changes import SuiteChanges
from civitals.monitor.model.history import Comparison, Run


def compare(now: Run, earlier: Iterable[Run], baseline: Run | None = None) -> Comparison:
    """`earlier` comes newest first. A `baseline` takes its place for regressions."""
    tests, suite = Regressions(now), SuiteChanges(now)
    looks: list[list[Look]] = [[] for _ in now.troubles]

    def look(run: Run) -> None:
        for trouble, found in zip(now.troubles, looks, strict=True):
            found += filter(None, [look_at(run, trouble)])

    has_baseline_been_seen = False
    for run in earlier if now.troubles or not baseline else ():
        if not line_up(run, now):
            continue
        look(run)
        if baseline is None:
            tests.add(run)
            suite.add(run)
        elif run.job.id == baseline.job.id:
            has_baseline_been_seen = True
    if baseline:
        line_up(baseline, now)
        tests.add(baseline)
        suite.add(baseline)
        if not has_baseline_been_seen:
            look(baseline)
    found = [*tests.found(), *suite.of_its_parts(only_the_heaviest=True)]
    found += [] if any(each.measure == "memory" for each in found) else suite.of_the_job()
    pairs = ((each, precedent_of(each, now.job, seen)) for each, seen in zip(now.troubles, looks, strict=True))
    return Comparison(
        [replace(each, runs=0) if baseline else each for each in found],
        [(each, it) for each, it in pairs if it],
        diff_of(baseline, now) if baseline else None,
    )
