"""Boils a report down to what later jobs need of it."""

import string
from itertools import accumulate
from typing import NamedTuple, Protocol, TypeVar

from msgspec.structs import replace

from civitals.monitor.model.blame import culprit_of
from civitals.monitor.model.history import Figures, Run, Trouble
from civitals.monitor.model.kinds import kind_of
from civitals.monitor.model.report import AttemptResult, Finding, JobSummary, Report

_RUNS = 10


def run_of(report: Report) -> Run:
    tests: dict[str, Figures] = {}
    for test in report.tests:
        tests[test.id] = _together(tests[test.id], figures_of(test)) if test.id in tests else figures_of(test)
    short = (each for each in report.findings if each.is_for_lack_of_memory)
    for name in (name for each in short for name in (each.victim, *each.later_victims) if name and name in tests):
        tests[name] = replace(tests[name], was_cut_short=tests[name].outcome != "passed")
    measured = ((each.peak_memory_bytes, each.memory_growth_bytes) for each in report.tests)
    start = min((peak - growth for peak, growth in measured if peak and growth is not None), default=None)
    return Run(report.job, [*map(trouble_of, report.findings)], tests, report.shared, most_at_once(report.tests), start)


def most_at_once(tests: list[AttemptResult]) -> int:
    """By the time from each worker's first test to its last. Many a runner starts a new one for each file."""
    spans: dict[str, tuple[float, float]] = {}
    for test in tests:
        if test.at_seconds is not None:
            spans[test.worker] = (
                spans.get(test.worker, (test.at_seconds,))[0],
                test.at_seconds + (test.duration_seconds or 0),
            )
    steps = sorted(each for start, end in spans.values() for each in ((start, 1), (end + 1e-9, -1)))
    return max(accumulate(step for _, step in steps), default=0)


def _together(first: Figures, later: Figures) -> Figures:
    """A rerun replaces a failure. Two steps may run one test at two sizes, and the smaller must not set the norm."""
    if not first.outcome == later.outcome == "passed":
        return first if later.outcome == "skipped" else later
    longer = max(later, first, key=lambda each: each.seconds or 0)
    larger = max(later, first, key=lambda each: each.growth or 0)
    gpu = max(later, first, key=lambda each: each.gpu_growth or 0)
    on_gpus = {name: getattr(gpu, name) for name in Figures.__struct_fields__ if name.startswith("gpu_")}
    return replace(larger, seconds=longer.seconds, **on_gpus)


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
