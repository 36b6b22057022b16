"""Says what the reruns have shown. It gives no all-clear where they could not see."""

import math
import shlex
from collections.abc import Callable

from civitals.monitor.frameworks import framework_of
from civitals.monitor.model.case_ids import family
from civitals.monitor.model.report import Report
from civitals.monitor.model.units import count, duration, size
from civitals.monitor.model.why import Answer
from civitals.monitor.why.search import Found
from civitals.monitor.why.targets import Target

_PART_OF_THE_TESTS = 0.8  # that have to pass, for an all-clear
_PAST_THE_JOB = "they had taken more than in the job"
_NOUNS = {"descriptors": "descriptor", "threads": "thread", "processes": "process"}


def amount_in(measure: str) -> Callable[[float], str]:
    if measure in _NOUNS:
        return lambda number: count(round(number), _NOUNS[measure])
    return duration if measure == "time" else size


def answer_to(found: Found, report: Report, log: str) -> Answer:
    target, trial = found.target, found.trial
    answer = Answer(reproduced=found.came_back, summary="", tests=trial.tests, measure=target.measure)
    answer.amount = trial.amount + trial.in_children
    if found.came_back:
        is_alike = trial.tests and not target.is_before_tests  # or it would collect fewer files
        if is_alike and len(trial.command) < 200:
            answer.command = framework_of(trial.framework).in_root(trial.root, shlex.join(trial.command))
        for each in trial.holders:
            each.way = each.way or "import" * (target.moment == "import")
        answer.sites, answer.holders, answer.stacks = trial.sites, trial.holders, trial.stacks
        answer.summary, answer.notes = f"It came back: {_what_happened(found)}.", _notes(found)
    elif doubt := _doubt(found, report, log):
        answer.reproduced, answer.summary = None, doubt
    else:
        answer.summary = _all_clear(found)
    return answer


def _who(found: Found) -> str:
    target = found.target
    if target.subject and target.measure != "time":
        return f"importing {target.subject}" if target.moment == "import" else f"fixture {target.subject}"
    if target.moment == "peak":
        return target.victim or target.subject or "Python's exit"
    names = list(dict.fromkeys(map(family, target.suspects or found.helpers)))
    return names[0] if len(names) == 1 else count(len(target.suspects or found.helpers), "test")


def _of(target: Target, amount: float) -> str:
    return amount_in(target.measure)(amount) + " of GPU memory" * (target.measure == "gpu_memory")


def _what_happened(found: Found) -> str:
    target, trial, who = found.target, found.trial, _who(found)
    amount = _of(target, trial.amount + trial.in_children)
    if target.measure == "time":
        what = f"{who} had not finished after {amount}"
    elif trial.was_refused:
        what = f"{who} asked for more memory than it could get here too"
    elif target.moment == "peak":
        what = f"{who} took {'at least ' * trial.was_stopped}{amount}"
    else:
        what = f"{who} left {amount} behind" if target.moment == "retained" else f"{who} keeps {amount}"
    if found.helpers and (target.suspects or target.moment != "retained"):
        others = found.helpers[0] if len(found.helpers) == 1 else count(len(found.helpers), "earlier test")
        what += f", but only after {others}"
    return what


def _notes(found: Found) -> list[str]:
    trial, notes = found.trial, []
    least = math.inf if trial.was_refused else (trial.amount + trial.in_children) / 10
    if trial.was_stopped:
        why = "so that this machine would not run short" if trial.was_short_of_memory else f"since {_PAST_THE_JOB}"
        notes.append(f"The tests were stopped at that point, {why}.")
    if trial.unseen > least:
        how = "Even memray found no line for it." if trial.has_memray else "To see its lines, `pip install memray` too."
        notes.append(f"{size(trial.unseen)} was taken by C code, which tracemalloc can't see. {how}")
    if trial.unplaced > least:
        notes.append(f"{_of(found.target, trial.unplaced)} came from no line of this project.")
    if trial.in_children > least:
        notes.append(f"{size(trial.in_children)} was in processes that the tests started, which are not traced.")
    return notes


def _doubt(found: Found, report: Report, log: str) -> str | None:
    target, trial = found.target, found.trial
    if trial.ran_out_of_time:
        return "The time ran out before the tests did. Give `why` a longer --timeout."
    if trial.was_stopped:
        why = "this machine was short of memory" if trial.was_short_of_memory else _PAST_THE_JOB
        return f"The tests were stopped before they had shown anything, since {why}."
    if trial.measured_at is None:
        return f"The test process ended early, after {count(len(trial.outcomes), 'test')}. Its output is in {log}"
    if target.measure == "time" and trial.outcomes.get(target.victim or "") == "failed":
        return f"{target.victim} failed here, so it may not have got to where it hung. Its output is in {log}"
    return _beyond_tracing(target, report) or _not_as_in_the_job(found, report, log)


def _not_as_in_the_job(found: Found, report: Report, log: str) -> str | None:
    """A few may be gone, or fail as they did."""
    target, now, then = found.target, found.trial.outcomes, {each.id: each.outcome for each in report.tests}
    tests = target.tests if target.moment == "peak" else target.suspects or found.helpers
    tests = [each for each in tests if then.get(each) != "skipped"]
    are_too_few = sum(now.get(each) == "passed" for each in tests) < _PART_OF_THE_TESTS * len(tests)
    for test in (each for each in tests if now.get(each, "passed") != "passed"):
        if are_too_few or now[test] != then.get(test) or test == target.victim:
            did = "was skipped" if now[test] == "skipped" else "failed"
            return f"{test} {did} here, so it may not have done what it did in the job. Its output is in {log}"
    ran = f"{sum(each in now for each in tests):,} of the {len(tests):,}"
    return f"Only {ran} tests that matter ran: the rest are not selected, or are gone." if are_too_few else None


def _beyond_tracing(target: Target, report: Report) -> str | None:
    """By the job's own figures, what the finding counts was not where `why` looks."""
    wanted = set(target.suspects if target.moment == "retained" else target.tests)
    tests = [each for each in report.tests if each.id in wanted and each.peak_memory_bytes]
    if not tests or target.moment not in ("retained", "peak") or target.subject:
        return None
    if target.measure == "gpu_memory":
        uses = [it for test in tests for gpu in test.gpus for it in gpu.allocators if it.name == "torch"]
        seen = sum((each.retained_bytes or 0) if target.moment == "retained" else each.growth_bytes for each in uses)
        if seen < target.threshold / 2 and not (target.moment == "peak" and any(each.ooms for each in uses)):
            return "That GPU memory was not in the test process's PyTorch allocator, which is all that `why` traces."
    elif (target.measure, target.moment, target.counts_addresses) == ("memory", "retained", False):
        kept = [each.retained_memory_bytes for each in tests]
        if None not in kept and sum(filter(None, kept)) < target.threshold:
            return "That memory was not in the tests' processes. It may be in files on tmpfs, which `why` can't trace."
    return None


def _all_clear(found: Found) -> str:
    target, trial, who = found.target, found.trial, _who(found)
    now, then = _of(target, trial.amount + trial.in_children), amount_in(target.measure)(target.expected)
    if target.measure == "time":
        return f"It did not come back: {who} finished in time."
    if target.moment == "peak":
        return f"It did not come back: {who} took {now}, against {then} in the job."
    what = "They are no longer left behind" if target.measure in _NOUNS else "The memory is no longer left behind"
    did = "left" if target.moment == "retained" else "keeps"
    return f"It did not come back. {what}: {who} {did} {now}, against {then} in the job."
