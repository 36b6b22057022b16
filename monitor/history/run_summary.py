"""Boils a report down to what later jobs need of it."""

import string
from collections.abc import Iterable
from itertools import accumulate
from operator import attrgetter
from typing import NamedTuple, Protocol, TypeVar

from msgspec.structs import replace

from civitals.monitor.history.packed_runs import by_id, worth_comparing
from civitals.monitor.model.blame import culprit_of
from civitals.monitor.model.history import Figures, Run, Trouble
from civitals.monitor.model.kinds import kind_of
from civitals.monitor.model.report import AttemptResult, Finding, JobSummary, Report

_RUNS = 10


def run_of(report: Report) -> Run:
    blocks = [replace(each, results=b"") for each in report.packed.blocks] if report.packed else []
    victims = [name for each in report.findings for name in (each.victim, *each.later_victims) if name]
    if blocks:
        tests, levels = worth_comparing(blocks, victims), [each.start_level for each in blocks]
        workers = _most_at_once((each.worker, each.at_seconds, each.until_seconds) for each in blocks)
    else:
        tests = by_id(((each.id, figures_of(each)) for each in report.tests), {})
        workers, levels = most_at_once(report.tests), [lowest_start_level(report.tests)]
    short = (each for each in report.findings if each.is_for_lack_of_memory)
    for name in (name for each in short for name in (each.victim, *each.later_victims) if name and name in tests):
        tests[name] = replace(tests[name], was_cut_short=tests[name].outcome != "passed")
    start = min((each for each in levels if each is not None), default=None)
    troubles, ids = [*map(trouble_of, report.findings)], sum(report.packed.outcomes.values()) if report.packed else 0
    return Run(report.job, troubles, tests, report.shared, workers, start, blocks, ids)


def lowest_start_level(tests: list[AttemptResult]) -> int | None:
    measured = map(attrgetter("peak_memory_bytes", "memory_growth_bytes"), tests)
    return min((peak - growth for peak, growth in measured if peak and growth is not None), default=None)


def most_at_once(tests: list[AttemptResult]) -> int:
    known = ((each, each.at_seconds) for each in tests if each.at_seconds is not None)
    return _most_at_once((each.worker, start, start + (each.duration_seconds or 0)) for each, start in known)


def _most_at_once(stretches: Iterable[tuple[str, float, float]]) -> int:
    """By the time from each worker's first test to its last. Many a runner starts a new one for each file."""
    spans: dict[str, tuple[float, float]] = {}
    for worker, start, end in stretches:
        spans[worker] = spans.get(worker, (start,))[0], end
    steps = sorted(each for start, end in spans.values() for each in ((start, 1), (end + 1e-9, -1)))
    return max(accumulate(step for _, step in steps), default=0)


def figures_of(test: AttemptResult) -> Figures:
    seconds, growth = test.duration_seconds, test.memory_growth_bytes
    return Figures(
        test.outcome,
        None if seconds is None else max(0.0, seconds - test.shared_seconds),
        None if growth is None else max(0, growth - test.shared_memory_bytes),
        test.peak_memory_bytes,
        test.peak_exact,
        test.allocator_total("growth_bytes") if test.gpus else None,
        test.gpu_peak_bytes,
        test.gpu_peak_is_exact,
        test.retained_memory_bytes,
        test.gpu_growth_at_most if test.gpus else None,
        test.outcome == "unfinished",
    )


def trouble_of(finding: Finding) -> Trouble:
    if finding.cause == "progressing":  # the limit falls on whichever test is running
        return Trouble(finding.kind, finding.cause, finding.severity, None, None)
    return Trouble(finding.kind, finding.cause, finding.severity, finding.victim, culprit_of(finding))


def is_alike(one: Trouble, other: Trouble) -> bool:
    """A leak's victim changes from run to run, and a victim's largest share may."""
    kind = kind_of(one.kind)
    cause_matters = kind.cause_is_resource or kind.causes_are_unrelated or not one.victim
    if one.kind != other.kind or (one.cause != other.cause and cause_matters):
        return False
    if one.culprit and one.culprit == other.culprit:
        return True
    if one.cause == other.cause == "leak" and not (one.culprit or other.culprit):
        return True  # many tests each leave a little
    return one.victim == other.victim and (one.victim is not None or one.culprit == other.culprit)


def is_on_default_branch(job: JobSummary) -> bool:
    return job.branch in ("main", "master") if job.on_default_branch is None else job.on_default_branch


def have_same_commit(one: JobSummary, other: JobSummary) -> bool:
    """Only a hash says so. A stored run may have a name that moves, such as HEAD."""
    return bool(one.commit and one.commit == other.commit and set(one.commit) <= set(string.hexdigits))


class Standing(NamedTuple):
    """Of an earlier job, as this one's norm."""

    on_default_branch: bool
    same_commit: bool

    @classmethod
    def of(cls, earlier: JobSummary, now: JobSummary) -> "Standing":
        return cls(is_on_default_branch(earlier), have_same_commit(earlier, now))


class _Earlier(Protocol):
    @property
    def standing(self) -> Standing: ...


_E = TypeVar("_E", bound=_Earlier)


def norm_among(earlier: list[_E]) -> list[_E]:
    """Neither a rerun nor another pull request may make a regression the norm."""
    others = [each for each in earlier if not each.standing.same_commit] or earlier
    return ([each for each in others if each.standing.on_default_branch] or others)[:_RUNS]
