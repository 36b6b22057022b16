"""Finds growth that no old test answers for: a new test, a shared fixture, an import, or the job as a whole."""

from collections.abc import Iterator
from math import isclose
from statistics import median
from typing import NamedTuple, get_args

from civitals.monitor.history.lazy_loads import LazyLoads
from civitals.monitor.history.noise import FOR_A_WARNING, Noise, usual
from civitals.monitor.history.packed_runs import size_of, tests_in_both
from civitals.monitor.history.run_summary import Standing, norm_among
from civitals.monitor.model.history import FIELD_OF, Regression, Run
from civitals.monitor.model.report import MAX_SHARED, JobSummary, Measure, SharedUse

_FIELDS: dict[Measure, str] = {each: FIELD_OF[each] for each in get_args(Measure)}
_OF_THE_HEAVIEST = 0.25  # what a new test has to take, to be worth a warning
_MOST_NEW = 50
_RUNS_WITHOUT_TESTS = 3


class _Before(NamedTuple):
    """As little of a run as will do: each may be large."""

    job: JobSummary
    standing: Standing
    shared: list[SharedUse] | None
    has_as_many_workers: bool
    known: set[tuple[str, Measure]]  # of today's heavy figures, those that it had too, under whatever name
    heaviest: dict[Measure, float]
    rise_of_a_test: float  # the median, of the process's peak


class SuiteChanges:
    def __init__(self, now: Run, noise: Noise = FOR_A_WARNING) -> None:
        self._now, self._noise, self._before = now, noise, list[_Before]()
        self._heavy = {
            (test, measure): amount
            for test, each in now.tests.items()
            for measure, field in _FIELDS.items()
            if each.outcome == "passed" and (amount := getattr(each, field)) and self._is_above(measure, amount, 0)
        }

    def _is_above(self, measure: Measure, now: float, before: float) -> bool:
        return (self._noise.more_seconds if measure == "time" else self._noise.more_bytes)(now, before)

    def add(self, run: Run) -> None:
        if not are_comparable(run, self._now):
            return
        now = self._now.tests
        moved = LazyLoads(run.tests, now)
        known = {each for each in self._heavy if each[0] in run.tests}
        unknown = sorted(self._heavy.keys() - known, key=lambda each: -self._heavy[each])
        known |= {each for each in unknown[:_MOST_NEW] if moved.was_anothers(each[0], _FIELDS[each[1]])}
        known |= set(unknown[_MOST_NEW:])
        heaviest = {
            measure: max((getattr(each, field) or 0 for each in run.tests.values()), default=0)
            for measure, field in _FIELDS.items()
        }
        rises = [(now[test].peak or 0) - (run.tests[test].peak or 0) for test in run.tests if test in now] or [0]
        standing, is_as_wide = Standing.of(run.job, self._now.job), run.workers == self._now.workers
        self._before.append(_Before(run.job, standing, run.shared, is_as_wide, known, heaviest, median(rises)))

    def of_its_parts(self, only_the_heaviest: bool) -> list[Regression]:
        before = norm_among(self._before)
        return [*self._new_tests(before, only_the_heaviest), *self._shared_work(before)] if before else []

    def _new_tests(self, before: list[_Before], only_the_heaviest: bool) -> Iterator[Regression]:
        for (test, measure), amount in self._heavy.items():
            heaviest = max(each.heaviest[measure] for each in before)
            stands_out = (
                self._is_above("time", amount, heaviest) if measure == "time" else amount > _OF_THE_HEAVIEST * heaviest
            )
            if (stands_out or not only_the_heaviest) and not any((test, measure) in each.known for each in before):
                yield Regression(
                    test, measure, amount, 0, len(before), before[0].standing.on_default_branch, is_new=True
                )

    def _shared_work(self, before: list[_Before]) -> Iterator[Regression]:
        lists = [each.shared for each in before if each.shared is not None]
        now = {(each.type, each.name): each.memory_growth_bytes for each in self._now.shared or ()}
        earlier = [{(each.type, each.name): each.memory_growth_bytes for each in uses} for uses in lists]
        for key, amount in now.items() if earlier else ():
            # What a full list leaves out is no larger than its last.
            was = usual([each.get(key, min(each.values()) if len(each) >= MAX_SHARED else 0) for each in earlier])
            falls = (old - now.get(other, 0) for each in earlier for other, old in each.items())
            if self._noise.more_bytes(amount, was) and not any(isclose(it, amount - was, rel_tol=0.1) for it in falls):
                where, is_new = before[0].standing.on_default_branch, not any(key in each for each in earlier)
                yield Regression(key[1], "memory", amount, was, len(earlier), where, key[0], is_new)

    def of_the_job(self) -> list[Regression]:
        """Side by side, heavy tests may meet by chance. So there the typical test's process has to be larger too."""
        now, noise = self._now, self._noise
        before = [each for each in norm_among(self._before) if each.has_as_many_workers and each.job.peak_memory_bytes]
        if not (before and now.job.peak_memory_bytes and _is_whole(now)):
            return []
        peak, was = now.job.peak_memory_bytes, usual([each.job.peak_memory_bytes or 0 for each in before])
        is_above = peak > max(was * noise.job_factor, was + noise.least_bytes)
        if now.workers > 1:
            is_above &= min(each.rise_of_a_test for each in before) > (peak - was) / now.workers / 8
        elif not now.tests:  # a build's peak is as much a matter of chance
            is_above &= len(before) >= _RUNS_WITHOUT_TESTS or noise is not FOR_A_WARNING
        where = before[0].standing.on_default_branch
        return [Regression(now.job.name, "memory", peak, was, len(before), where, "job")] * is_above


def are_comparable(earlier: Run, now: Run) -> bool:
    """A run that was cut short, or that ran other tests, says nothing of what is new."""
    return _is_whole(earlier) and 2 * tests_in_both(earlier, now) >= max(size_of(earlier), size_of(now) / 2)


def _is_whole(run: Run) -> bool:
    has_ended = run.job.status in ("passed", "finished") or (run.job.status == "failed" and bool(run.tests))
    return has_ended and all(each.outcome != "unfinished" for each in run.tests.values())
