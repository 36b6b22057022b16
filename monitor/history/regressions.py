"""Finds the tests that take far more than they did."""

import heapq
from statistics import median
from typing import NamedTuple

from civitals.monitor.history.lazy_loads import LazyLoads
from civitals.monitor.history.noise import FOR_A_WARNING, Noise, usual
from civitals.monitor.history.run_summary import Standing, norm_among
from civitals.monitor.model.history import Figures, Regression, Run
from civitals.monitor.model.report import Measure

_WELL_SAMPLED = 0.5  # seconds
_PACE_SECONDS, _PACE_TESTS = 0.02, 5
_MOST_OF_A_MEASURE = 50


class _Before(NamedTuple):
    figures: Figures
    slowdown: float  # of the machine, from that run to this one
    standing: Standing


class Regressions:
    """Takes the earlier runs one at a time, newest first: each may be large."""

    def __init__(self, now: Run, noise: Noise = FOR_A_WARNING) -> None:
        passed = _passed_in(now)
        self._job, self._run, self._now, self._noise = now.job, now, passed, noise
        self._timed = {
            test: each.seconds for test, each in passed.items() if each.seconds and each.seconds > _PACE_SECONDS
        }
        self._before: dict[str, list[_Before]] = {
            test: []
            for test, each in passed.items()
            if noise.more_bytes(max(each.growth or 0, each.gpu_growth or 0), 0)
            or noise.more_seconds(each.seconds or 0, 0)
        }

    def add(self, run: Run) -> None:
        pairs = ((seconds, run.tests.get(test)) for test, seconds in self._timed.items())
        ratios = [now / then.seconds for now, then in pairs if then and then.seconds and then.outcome == "passed"]
        slowdown = max(1.0, median(ratios)) if len(ratios) >= _PACE_TESTS else 1.0
        today = _passed_in(self._run) if self._run.packed else self._now  # more have been unpacked by now
        standing, moved = Standing.of(run.job, self._job), LazyLoads(run.tests, today)
        for test, before in self._before.items():
            if (figures := run.tests.get(test)) and figures.outcome == "passed":
                before.append(_Before(moved.allowed_for(test), slowdown, standing))

    def found(self) -> list[Regression]:
        by_measure: dict[Measure, list[Regression]] = {"memory": [], "gpu_memory": [], "time": []}
        for test, everything in self._before.items():
            before = norm_among(everything)
            for measure, found in by_measure.items():
                if excess := _EXCESSES[measure](self._noise, self._now[test], before):
                    found.append(Regression(test, measure, *excess, before[0].standing.on_default_branch))
        worst = (
            heapq.nlargest(_MOST_OF_A_MEASURE, each, key=lambda it: it.now - it.usual) for each in by_measure.values()
        )
        return [each for many in worst for each in many]


def _passed_in(run: Run) -> dict[str, Figures]:
    return {test: each for test, each in run.tests.items() if each.outcome == "passed"}


def _in_bytes(
    noise: Noise, growth: int | None, peak: int | None, before: list[tuple[int | None, int | None]]
) -> tuple[float, float, int] | None:
    """The peak has to rise too: a model that is loaded once adds to the growth of whichever test comes first."""
    known = [(float(grew), float(held)) for grew, held in before if grew is not None and held is not None]
    if not (known and growth and peak):
        return None
    grew, held = usual([each for each, _ in known]), usual([each for _, each in known])
    is_above = noise.more_bytes(growth, grew) and peak > held + noise.least_bytes / 2
    return (growth, grew, len(known)) if is_above else None


def _in_memory(noise: Noise, now: Figures, before: list[_Before]) -> tuple[float, float, int] | None:
    trusted = (each for each, *_ in before if each.is_exact or (each.seconds or 0) >= _WELL_SAMPLED)
    return _in_bytes(noise, now.growth, now.peak, [(each.growth, each.peak) for each in trusted])


def _on_gpus(noise: Noise, now: Figures, before: list[_Before]) -> tuple[float, float, int] | None:
    """A lower bound may be far below the truth, so it is compared only with another."""
    trusted = (each for each, *_ in before if each.gpu_is_exact or not now.gpu_is_exact)
    return _in_bytes(noise, now.gpu_growth, now.gpu_peak, [(each.gpu_growth, each.gpu_peak) for each in trusted])


def _in_time(noise: Noise, now: Figures, before: list[_Before]) -> tuple[float, float, int] | None:
    known = [(each.figures.seconds, each.slowdown) for each in before if each.figures.seconds is not None]
    if not (known and now.seconds):
        return None
    is_above = noise.more_seconds(now.seconds, usual([seconds * slowdown for seconds, slowdown in known]))
    return (now.seconds, usual([seconds for seconds, _ in known]), len(known)) if is_above else None


_EXCESSES = {"memory": _in_memory, "gpu_memory": _on_gpus, "time": _in_time}
