"""What `civitals diff` shows: the rises from one run to another, and those the other way round as falls."""

from civitals.monitor.history.noise import FOR_A_DIFF
from civitals.monitor.history.regressions import Regressions
from civitals.monitor.history.suite_changes import SuiteChanges, are_comparable
from civitals.monitor.model.history import Regression, Run
from civitals.monitor.model.report import Change, Diff

_JOB_SLOWDOWN, _JOB_SECONDS = 2.0, 10.0


def diff_of(base: Run, new: Run) -> Diff:
    changes = [_change(each, None if each.is_new else each.usual, each.now) for each in _rises(base, new)]
    changes += [_change(each, each.now, each.usual) for each in _rises(new, base) if not each.is_new]
    times = base.job.duration_seconds or 0, new.job.duration_seconds or 0
    if (
        are_comparable(base, new)
        and min(times)
        and max(times) > max(_JOB_SLOWDOWN * min(times), min(times) + _JOB_SECONDS)
    ):
        changes.append(Change("job", new.job.name, "time", *times))
    changes.sort(key=lambda each: (each.measure == "time", -abs(each.after - (each.before or 0))))
    return Diff(changes, base.job, new.job, _notes(base, new))


def _rises(then: Run, now: Run) -> list[Regression]:
    tests, suite = Regressions(now, FOR_A_DIFF), SuiteChanges(now, FOR_A_DIFF)
    tests.add(then)
    suite.add(then)
    return [*tests.found(), *suite.of_its_parts(only_the_heaviest=False), *suite.of_the_job()]


def _change(rise: Regression, before: float | None, after: float) -> Change:
    digits = 3 if rise.measure == "time" else None
    return Change(
        rise.type, rise.test, rise.measure, None if before is None else round(before, digits), round(after, digits)
    )


def _notes(base: Run, new: Run) -> list[str]:
    notes = []
    if base.tests and new.tests and base.tests.keys().isdisjoint(new.tests):
        notes.append("The jobs have no test in common, so there is nothing to compare.")
    elif not are_comparable(base, new):
        notes.append(
            "One job was cut short, or they ran mostly different tests. Only those that passed in both are compared."
        )
    elif base.workers != new.workers:
        notes.append(f"The jobs ran {base.workers} and {new.workers} tests at once, so their peaks are not compared.")
    if base.shared is None or new.shared is None:
        notes.append("One report is from a log or an earlier release, so fixtures and imports are not compared.")
    return notes
