"""Reruns the suspects, and if they don't show the finding, looks among the tests that ran before them."""

import time
from collections.abc import Callable
from typing import NamedTuple

from msgspec.structs import replace

from civitals.monitor.errors import UserError
from civitals.monitor.model.case_ids import family
from civitals.monitor.model.report import JobSummary, Report, SharedUse
from civitals.monitor.model.units import MIB, count
from civitals.monitor.model.why import Request, Trial
from civitals.monitor.why.targets import Target
from civitals.monitor.why.trials import Trials

_FEW_FRAMES, _MANY_FRAMES = 16, 200  # each costs time at every allocation
_MAX_STEPS = 40
_PART_OF_ALL = 0.6  # of what all the earlier tests leave


class Found(NamedTuple):
    target: Target
    helpers: list[str]  # the earlier tests that it takes
    trial: Trial
    came_back: bool


class Search:
    def __init__(self, trials: Trials, report: Report, say: Callable[[str], None]) -> None:
        self._trials, self._job, self._say = trials, report.job, say
        shared = report.shared  # what it took off its tests' figures, if it says
        self._imports = [each.name for each in shared or () if each.type == "import" and each.scope]
        self._fixtures = None if shared is None else [each for each in shared if each.type == "fixture"]
        self._steps = 0

    def with_helpers(self, target: Target, helpers: list[str], saying: str = "") -> Found:
        """One traced run, and more only for what that leaves open."""
        tracer = "tracemalloc" if target.measure == "memory" else ""
        trial = self._run(target, helpers, saying, tracer=tracer, frames=_FEW_FRAMES)
        came_back = _shows(target, trial)
        if tracer and not came_back and _amount(target, trial) > target.threshold / 2 and not trial.was_stopped:
            came_back = _shows(target, untraced := self._run(target, helpers))  # objects take more than their size
            trial.amount = untraced.amount
        if came_back and tracer and trial.unplaced > trial.amount / 2 and not trial.was_stopped:
            trial = self._better(trial, self._run(target, helpers, tracer=tracer, frames=_MANY_FRAMES))
        if came_back and trial.has_memray and trial.unseen > trial.amount / 4:
            self._say("much of it is taken by C code, so once more, under memray")
            native = self._run(target, helpers, tracer="memray")
            if native.amount - native.unplaced > trial.amount - trial.unseen - trial.unplaced:
                trial = replace(trial, sites=native.sites, unseen=0, unplaced=native.unplaced)
        return Found(target, helpers, trial, came_back)

    def again(self, target: Target, helpers: list[str], saying: str) -> Found:
        """It is probably a check of the fix, which needs no tracing if it passes by far."""
        if target.measure == "memory" and not (target.counts_addresses and target.moment == "peak"):
            trial, saying = self._run(target, helpers, saying), ""
            if not _shows(target._replace(threshold=target.threshold / 2), trial):
                return Found(target, helpers, trial, False)
        return self.with_helpers(target, helpers, saying)

    @staticmethod
    def _better(first: Trial, second: Trial) -> Trial:
        return second if second.amount - second.unplaced > first.amount - first.unplaced else first

    def among_the_earlier(self, target: Target) -> Found:
        earlier = target.earlier
        trial = self._run(target, earlier, f"rerunning the {count(len(earlier), 'test')} that ran before too")
        if not _shows(target, trial):
            return Found(target, earlier, trial, False)
        narrowing = target
        if target.moment == "retained" and not target.suspects:
            narrowing = target._replace(threshold=_PART_OF_ALL * _amount(target, trial))
        self._say("it comes back with them, so looking for the ones that it takes")
        helpers = self._narrowed(narrowing, [each for each in earlier if each in trial.outcomes], [])
        found = self.with_helpers(target, helpers)
        return found if found.came_back else Found(target, earlier, trial, True)

    def tests_before(self, target: Target) -> list[str]:
        """For a report that doesn't list them."""
        collected = self._run(target, [], lists_tests=True, collects_all=True).collected
        return collected[: collected.index(target.victim)] if target.victim in collected else []

    def _narrowed(self, target: Target, candidates: list[str], kept: list[str]) -> list[str]:
        """Those of them that it takes, besides `kept`. When the time is short, more than that."""
        took = 0.0
        while candidates[1:] and self._steps < _MAX_STEPS and time.monotonic() + 4 * took < self._trials.deadline:
            began, middle = time.monotonic(), len(candidates) // 2
            halves = candidates[:middle], candidates[middle:]
            half = next((each for each in halves if self._try(target, [*each, *kept])), None)
            took = time.monotonic() - began
            if half is None:
                first = self._narrowed(target, halves[0], [*halves[1], *kept])
                return first + self._narrowed(target, halves[1], [*first, *kept])
            candidates = half
        return candidates

    def _try(self, target: Target, helpers: list[str]) -> bool:
        self._steps, wanted = self._steps + 1, set(helpers)
        shows = _shows(target, self._run(target, [each for each in target.earlier if each in wanted]))
        self._say(f"  with {len(helpers):,} of them: {'it comes back' if shows else 'it does not'}")
        return shows

    def _run(self, target: Target, helpers: list[str], saying: str = "", **more: object) -> Trial:
        tests = [*helpers, *target.tests]
        cases: dict[str, list[str]] = {}
        for each in (*target.suspects, *(helpers if helpers is not target.earlier else ())):
            cases.setdefault(family(each), []).append(each)
        is_a_peak = target.moment == "peak" and target.measure == "memory"
        request = Request(
            tests,
            [*cases.values(), *([[target.victim]] if target.victim else [])],
            _measured(target, helpers),
            target.victim,
            target.measure,
            target.moment,
            target.threshold,
            int(max(1.5 * target.expected, target.expected + 256 * MIB)) if is_a_peak else 1 << 60,
            int(_PART_OF_ALL * target.expected) * target.counts_addresses,
            target.subject,
            target.is_before_tests,
            [each for each in self._imports if target.moment != "import" and not target.is_a_hang],
            target.is_before_tests and not target.subject.endswith(".py"),
            _left_out(target, self._fixtures),
            target.is_a_hang,
        )
        trial = self._trials.run(replace(request, **more), saying)
        _check(trial, self._job, str(self._trials.log))
        return trial


def _left_out(target: Target, fixtures: list[SharedUse] | None) -> list[str] | None:
    """Memory that a change has only moved into a fixture still counts."""
    if fixtures is None or (target.measure != "memory" and target.moment != "fixture"):
        return None
    return [each.name for each in fixtures if target.measure != "memory" or each.memory_growth_bytes >= MIB]


def _measured(target: Target, helpers: list[str]) -> list[str]:
    if target.moment == "peak":
        return [target.victim or ""]
    return {"retained": target.suspects or helpers, "fixture": target.tests}.get(target.moment, [])


def _amount(target: Target, trial: Trial) -> float:
    if trial.resident is None or target.counts_addresses or trial.was_refused:
        return trial.amount + trial.in_children
    return min(trial.amount, trial.resident) + trial.in_children


def _shows(target: Target, trial: Trial) -> bool:
    return trial.was_refused or _amount(target, trial) >= target.threshold


def _check(trial: Trial, job: JobSummary, log: str) -> None:
    """Raises UserError if the command didn't get as far as the tests."""
    if trial.problem:
        raise UserError(trial.problem)
    if (trial.ran_out_of_time or trial.was_stopped or trial.measured_at) and not trial.missing:
        return
    if not trial.framework:
        raise UserError(
            f"the command started neither pytest nor unittest, or not with the probe; its output is in {log}"
        )
    if trial.missing and trial.uncollected:
        raise UserError(f"pytest could not import {trial.uncollected}; its output is in {log}")
    if trial.missing:
        raise UserError(
            f"the command doesn't run {trial.missing[0]}, a test of job {job.id} ({job.name}). It is not selected, "
            "has been renamed, or is another project's: `civitals jobs` lists the jobs"
        )
    if not (trial.tests or trial.collected or trial.is_over):
        raise UserError(f"the command ended before it ran any test; its output is in {log}")
