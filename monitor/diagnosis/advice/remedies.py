"""What to do about a split of a limit, with the recording's own figures."""

from civitals.monitor.diagnosis.accounting.resources import (
    ADDRESS_SPACE,
    GPU_MEMORY,
    HEAP,
    MEMORY,
    SHM,
)
from civitals.monitor.diagnosis.accounting.shares import UNEXPLAINED, Holding
from civitals.monitor.diagnosis.accounting.shortage import Shortage
from civitals.monitor.diagnosis.advice import heaps, stopgaps
from civitals.monitor.frameworks.framework import Framework
from civitals.monitor.history.demand import Demand
from civitals.monitor.model.case_ids import family
from civitals.monitor.model.units import count
from civitals.monitor.timeline.worker import Worker

ONE_ALONE = "One that still fails is too large by itself."
_MISCOMPUTED = "it may be computed wrongly: look for an overflow or an uninitialised value."
SPREAD = (
    "Look in what the tests share, since no one of them stands out: an autouse fixture, a cache or a global. "
    "Clear it after each test."
)


def advice(shortage: Shortage) -> str:
    """A victim that would fit alone is best helped by giving it the room, and the harness is hard to shrink."""
    split = shortage.split
    share, other = split.leading, split.runner_up
    fits_alone = split.shares[share] + split.fixed_harness < (split.limit or 0)
    both = other not in (None, UNEXPLAINED, "harness") and (
        share in ("harness", "cap") or (share == "test" and fits_alone)
    )
    both &= other != "test"
    last = _about(shortage, share)
    cure = f"{_about(shortage, other)} Or {_lower(last)}" if other and both else last
    today = _for_today(shortage, share) or (_for_today(shortage, other) if other and both else None)
    words = f"To pass today, {today}. To cure it, {_lower(cure)}" if today else cure
    return " ".join([words, *stopgaps.settings(shortage, words)])


def _is_in_a_heap(shortage: Shortage) -> bool:
    return bool(shortage.worker and shortage.worker.framework.has_a_heap and shortage.resource in (HEAP, MEMORY))


def _for_today(shortage: Shortage, share: str) -> str | None:
    return (_is_in_a_heap(shortage) and heaps.stopgap(shortage, share)) or stopgaps.for_share(shortage, share)


def _lower(sentence: str) -> str:
    return sentence[0].lower() + sentence[1:]


def _about(shortage: Shortage, share: str) -> str:
    split, resource = shortage.split, shortage.resource
    holders = split.contributors(share)
    if _is_in_a_heap(shortage) and (cure := heaps.cure(shortage, share)):
        return cure
    if not holders:
        return "Run the victim alone, then with the tests before it, and check what else runs on this machine."
    top, amount = split.largest_of(share), resource.show(holders[0].amount or 0)
    framework = (shortage.worker or shortage.job).framework
    match share:
        case "leak" if top.process and top.process.starter:
            return f"Make {top.process} free what it takes for {top.name}, or have that test undo it when it ends."
        case "leak" if split.is_spread("leak"):
            return SPREAD
        case _ if top.remedy:
            return top.remedy
        case "test":
            room = resource.show(
                max(0, (shortage.capacity or split.limit or split.total) - split.total + split.shares["test"])
            )
            who = top.name if top.type == "process" else "this test" if shortage.worker else "it"
            if resource in (MEMORY, ADDRESS_SPACE):
                at = f" at {shortage.place}" if shortage.place else ""
                how = top.process and stopgaps.for_a_build_tool(top.process.name)
                how = how or f"use smaller inputs{at}, or take them a piece at a time"
                if shortage.is_beyond_the_machine:
                    return f"Check the size that is asked for{at}. It is more than the machine has, so {_MISCOMPUTED}"
                is_gradual = shortage.requested < split.total / 20 and not (top.process or shortage.capacity)
                loop = " If it should need little, look for a loop that doesn't end." * is_gradual
                if not is_gradual and shortage.requested and split.shares["test"] > 1.5 * shortage.requested:
                    held = resource.show(split.shares["test"] - shortage.requested)
                    loop = f" It already held {held} then: free that first, or avoid the copy."
                return f"Bring {who} well under the {room} that it had: {how}.{loop}"
            return f"Bring {who} well under the {room} that it had, or {resource.more}."
        case "leak" if top.in_files:
            return SHM.remedy.format(amount=amount, holder=top.name)
        case "leak" if top.failed and resource in (MEMORY, ADDRESS_SPACE) and framework.keeps_failed_variables:
            return (
                f"Fix {top.name} first: it failed, and a traceback keeps a test's variables alive. "
                f"If its {amount} stay once it passes, look for a global or a cache."
            )
        case "leak" if (
            resource is ADDRESS_SPACE and shortage.worker and _left_threads(shortage.worker, top, shortage.t)
        ):
            return f"Stop the threads that {top.name} leaves running: their stacks and arenas are part of its {amount}."
        case "leak":
            rest, others = split.shares[share] - (holders[0].amount or 0), len(split.holders(share)) - 1
            more = f" {count(others, 'other test')} left {resource.show(rest)} more, so look in what they share."
            is_one_of_many = others and rest > split.shares[share] / 2
            return resource.remedy.format(amount=amount, holder=top.name) + more * bool(is_one_of_many)
        case "fixture":
            return _about_fixture(shortage, top, amount)
        case "background":
            what = f"its child {top.process}" if top.process else "the threads that it starts"
            return f"Make {top.name} stop {what} before it ends."
        case "harness":
            return _about_harness(shortage, top, amount)
        case "parallelism" if top.span:
            return f"{framework.fewer_threads}, or keep the heavy ones apart. {ONE_ALONE}"
        case "parallelism" if top.process:
            return stopgaps.fewer_processes(shortage)
        case "parallelism":
            return _about_workers(shortage, framework)
        case "neighbour" if resource is MEMORY:
            return f"Find the other job or leftover process that holds {amount}, and give each job a limit of its own."
        case "neighbour":
            return f"Clear out the {amount} that are not this job's, or {resource.more}."
    return f"Start with {top.name}."


def _left_threads(worker: Worker, holding: Holding, t: float) -> bool:
    return holding.name in map(family, worker.tests_with_live_threads(t))


def _about_fixture(shortage: Shortage, top: Holding, amount: str) -> str:
    span, worker = top.span, shortage.worker
    assert span and worker
    facts = f"{span.scope} scope, {amount}"
    if span.released is not None and span.released < shortage.t and not span.failed:
        return f"Give fixture `{top.name}` ({facts}) a teardown that releases what it set up: its scope has ended."
    since = worker.fixtures.unused_since(span.name, shortage.t)
    if since is None and shortage.split.contributors("fixture")[1:]:
        return (
            f"Keep fewer fixtures alive at once: give `{top.name}` ({facts}) a narrower scope, "
            "and don't use it, or make it autouse, for tests that don't need it. Or shrink it."
        )
    if since is None or span.failed:
        return f"Shrink fixture `{top.name}` ({facts}), load only what each test needs, or {shortage.resource.more}."
    users = worker.attempts_before(since)[-2:-1]  # the last one is the first that didn't use it
    last = f", last used by {users[0].name}" if users else ""
    return f"Narrow fixture `{top.name}` ({facts}{last}), so that it is freed after the tests that use it."


def _about_harness(shortage: Shortage, top: Holding, amount: str) -> str:
    role, resource = top.span.role if top.span else "", shortage.resource
    if role == "loading":
        return (
            f"Put off {top.name}, which takes {amount} before any test runs. Import it inside the tests or fixtures "
            "that need it, or make it load its data lazily."
        )
    if shortage.worker and top.span in shortage.worker.collections:
        return (
            f"Move the {amount} that {top.name} builds at import time into its tests or fixtures: module-level data "
            "and parametrize's values stay for the whole session."
        )
    if role == "report":
        return f"Trim the {amount} of {top.name}, or turn that report off: logs and attachments are the usual bulk."
    if role == "output":
        return f"pytest keeps {amount} of {top.name} until the end: print or log less, or raise --log-level."
    if role == "import":
        return f"Shrink the {amount} that {top.name} takes, or run the tests that need it in a job of their own."
    return f"Reduce the {amount} taken outside any test by {top.name}, or {resource.more}."


def _about_workers(shortage: Shortage, framework: Framework) -> str:
    split, show = shortage.split, shortage.resource.show
    siblings = {each.worker: each.amount for each in split.holdings if each.worker}
    own = sum(each.amount for each in split.holdings if each.span)
    rest, limit = split.total - own - sum(siblings.values()), split.limit or split.total
    sizes = {**siblings, shortage.worker: own} if shortage.worker else siblings
    needs = sorted((max(now, _peak(worker, shortage)) for worker, now in sizes.items()), reverse=True)
    if (
        shortage.resource is GPU_MEMORY
        and len(needs) > 2
        and not any(_went_on_to_pass(each, shortage.t) for each in sizes)
    ):
        return (
            f"{count(len(needs), 'worker')} need more than the {show(limit)} there is, and none of their tests got to "
            f"its peak. {framework.fewer_workers.format(1)}, "
            "and size the workers by the heaviest tests of that run."
        )
    fit = Demand(needs, rest).most_workers(limit, at_most=len(needs) - 1)
    need = f"need {'at least ' * (shortage.resource is MEMORY)}{show(rest + sum(needs))} of {show(limit)}"
    if show(rest + sum(needs)) == show(limit):
        need = f"need more than the {show(limit)} there is"
    if not fit:
        return f"{count(len(needs), 'worker')} {need}, and the largest doesn't fit alone: {shortage.resource.more}."
    fewer = ", ".join(filter(None, (framework.fewer_workers.format(fit), framework.heavy_tests)))
    return (
        f"{count(len(needs), 'worker')} {need}; {fit} {'fits' if fit == 1 else 'fit'}, at the size seen so far. "
        f"{fewer}, or {shortage.resource.more}."
    )


def _went_on_to_pass(worker: Worker | None, t: float) -> bool:
    return worker is not None and getattr(worker.activity_at(t).span, "outcome", "") == "passed"


def _peak(worker: Worker, shortage: Shortage) -> int:
    if shortage.resource is GPU_MEMORY:
        # A worker that ran another case of the same test shows where this one was heading.
        test = family(worker.activity_at(shortage.t).victim or "")
        alike = (each for each in shortage.job.workers if family(each.activity_at(shortage.t).victim or "") == test)
        return max((shortage.job.gpus.peaks.get(each.process, 0) for each in alike if each.process), default=0)
    attempts = worker.attempts_before(shortage.t) if shortage.resource is MEMORY else []
    return max((max(each.own_peak or 0, each.sampled_peak) for each in attempts), default=0)
