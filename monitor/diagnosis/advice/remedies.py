"""What to do about a split of a limit, with the recording's own figures."""

from civitals.monitor.diagnosis.accounting.resources import ADDRESS_SPACE, HEAP, MEMORY, SHM, Resource
from civitals.monitor.diagnosis.accounting.shares import UNEXPLAINED, Holding
from civitals.monitor.diagnosis.accounting.shortage import Shortage
from civitals.monitor.diagnosis.advice import heaps, stopgaps
from civitals.monitor.diagnosis.advice.steps import PERHAPS_A_LOOP, alone, led_by, smaller_inputs, today
from civitals.monitor.diagnosis.advice.workers import fewer_workers
from civitals.monitor.frameworks.framework import Framework
from civitals.monitor.model.case_ids import family
from civitals.monitor.model.report import AdviceStep
from civitals.monitor.model.units import count
from civitals.monitor.timeline.worker import Worker

ONE_ALONE = "A test that still runs out then is too large by itself."
SPREAD = AdviceStep(
    "Look in what the tests share, since no one of them stands out.",
    "It may be an autouse fixture, a cache or a global. Clear it after each test.",
)
_WITH_NO_OWNER = alone("If it passes, run it after the tests before it, and check what else runs on this machine.")
_WITH_NO_TEST = AdviceStep("Check the limit, and what else runs on this machine.")


def advice(shortage: Shortage) -> list[AdviceStep]:
    """A victim that would fit alone is best helped by giving it the room, and the harness is hard to shrink."""
    split = shortage.split
    share, other = split.leading, split.runner_up
    fits_alone = split.shares[share] + split.fixed_harness < (split.limit or 0)
    is_second_best = share in ("harness", "cap") or (share == "test" and fits_alone)
    stopgap, steps = _for_today(shortage, share), _cures(shortage, share)
    if is_second_best and other and other not in (UNEXPLAINED, "harness", "test"):
        stopgap = stopgap or _for_today(shortage, other)
        steps = [*_cures(shortage, other), led_by("Or", steps[0]), *steps[1:]]
    if stopgap:
        steps = [stopgap, led_by("To fix it,", steps[0]), *steps[1:]]
    return [
        *steps,
        *(each for each in stopgaps.settings(shortage) if all(each.text[1:] not in it.text for it in steps)),
    ]


def for_a_leak(resource: Resource, amount: str, holder: str, framework: Framework) -> AdviceStep:
    may_be_a_cycle = resource.hint == MEMORY.hint and framework.runtime == "python"
    hint = resource.hint + " A reference cycle stays until gc.collect()." * may_be_a_cycle
    return AdviceStep(resource.remedy.format(amount=amount, holder=holder), hint)


def _is_in_a_heap(shortage: Shortage) -> bool:
    return bool(shortage.worker and shortage.worker.framework.has_a_heap and shortage.resource in (HEAP, MEMORY))


def _for_today(shortage: Shortage, share: str) -> AdviceStep | None:
    how = _is_in_a_heap(shortage) and heaps.stopgap(shortage, share)
    return today(how) if how else stopgaps.for_share(shortage, share)


def _cures(shortage: Shortage, share: str) -> list[AdviceStep]:
    split, framework = shortage.split, (shortage.worker or shortage.job).framework
    if _is_in_a_heap(shortage) and (cures := heaps.cures(shortage, share)):
        return cures
    if not (holders := split.contributors(share)):
        return [_WITH_NO_OWNER if shortage.activity.victim else _WITH_NO_TEST]
    top, amount = split.largest_of(share), shortage.resource.show(holders[0].amount or 0)
    match share:
        case "leak" if top.process and top.process.starter:
            words = f"Make {top.process} free what it takes for {top.name}, or have that test undo it when it ends."
        case "leak" if split.is_spread("leak"):
            return [SPREAD]
        case _ if top.remedy:
            return [AdviceStep(top.remedy) if isinstance(top.remedy, str) else top.remedy]
        case "test":
            return [_about_the_victim(shortage, top)]
        case "leak":
            return _about_a_leak(shortage, top, amount, framework)
        case "fixture":
            words = _about_fixture(shortage, top, amount)
        case "background":
            what = f"its child {top.process}" if top.process else "the threads that it starts"
            words = f"Make {top.name} stop {what} before it ends."
        case "harness":
            return [_about_harness(shortage, top, amount)]
        case "parallelism" if top.span:
            return [AdviceStep(f"{framework.fewer_threads}, or keep the heavy ones apart.", ONE_ALONE)]
        case "parallelism" if top.process:
            return [stopgaps.fewer_processes(shortage)]
        case "parallelism":
            return fewer_workers(shortage, framework)
        case "neighbour" if shortage.resource is MEMORY:
            words = f"Find the other job or leftover process that holds {amount}, and give each job a limit of its own."
        case "neighbour":
            words = f"Clear out the {amount} that are not this job's, or {shortage.resource.more}."
        case _:
            words = f"Start with {top.name}."
    return [AdviceStep(words)]


def _about_the_victim(shortage: Shortage, top: Holding) -> AdviceStep:
    split, resource, own = shortage.split, shortage.resource, shortage.split.shares["test"]
    room = resource.show(max(0, (shortage.capacity or split.limit or split.total) - split.total + own))
    who = top.name if top.type == "process" else "this test" if shortage.worker else "it"
    goal = f"Bring {who} well under the {room} that it had"
    if resource not in (MEMORY, ADDRESS_SPACE):
        return AdviceStep(f"{goal}, or {resource.more}.")
    at = f" at {shortage.place}" if shortage.place else ""
    if shortage.is_beyond_the_machine:
        why = "It is more than the machine has. Look for an overflow or an uninitialised value."
        return AdviceStep(f"Check the size that is asked for{at}.", why)
    how = top.process and stopgaps.for_a_build_tool(top.process.name)
    how = how or smaller_inputs(shortage.place)
    if shortage.requested < split.total / 20 and not (top.process or shortage.capacity):
        how += f" {PERHAPS_A_LOOP}"
    elif shortage.requested and own > 1.5 * shortage.requested:
        how += f" It already held {resource.show(own - shortage.requested)} then: free that first, or avoid the copy."
    return AdviceStep(f"{goal}.", how)


def _about_a_leak(shortage: Shortage, top: Holding, amount: str, framework: Framework) -> list[AdviceStep]:
    split, resource = shortage.split, shortage.resource
    if top.in_files:
        return [for_a_leak(SHM, amount, top.name, framework)]
    if top.failed and resource in (MEMORY, ADDRESS_SPACE) and framework.keeps_failed_variables:
        why = "It failed, and a traceback keeps a test's variables alive."
        then = f"If its {amount} stay once it passes, look for a global or a cache."
        return [AdviceStep(f"Make {top.name} pass first.", why), AdviceStep(then)]
    if resource is ADDRESS_SPACE and shortage.worker and _left_threads(shortage.worker, top, shortage.t):
        why = f"Their stacks, and what malloc sets aside for them, are part of its {amount}."
        return [AdviceStep(f"Stop the threads that {top.name} leaves running.", why)]
    first, *others = split.holders("leak")
    steps, rest = [for_a_leak(resource, amount, top.name, framework)], split.shares["leak"] - (first.amount or 0)
    if others and rest > split.shares["leak"] / 2:
        tests = count(len(others), "other test") if split.is_all_named("leak") else "Other tests"
        more = f"{tests} left {resource.show(rest)} more, so look in what they share."
        steps.append(AdviceStep(more))
    return steps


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
    users = worker.attempts.latest_before(since, 2)[:-1]  # the last one is the first that didn't use it
    last = f", last used by {users[0].name}" if users else ""
    files = {each.partition("::")[0] for each in (*(it.name for it in users), shortage.activity.victim or "")}
    scope = "module" if len(files) > 1 and span.scope in ("session", "package") else "function"
    return f'Narrow fixture `{top.name}` ({facts}{last}) to scope="{scope}", so that it is freed before this test.'


def _about_harness(shortage: Shortage, top: Holding, amount: str) -> AdviceStep:
    role = top.span.role if top.span else ""
    if role == "loading":
        return AdviceStep(
            f"Put off {top.name}, which takes {amount} before any test runs.",
            "Import it inside the tests or fixtures that need it, or make it load its data lazily.",
        )
    if shortage.worker and top.span in shortage.worker.collections:
        return AdviceStep(
            f"Move the {amount} that {top.name} builds at import time into its tests or fixtures.",
            "Module-level data and parametrize's values stay for the whole session.",
        )
    if role == "report":
        usual = "Logs and attachments are the usual bulk."
        return AdviceStep(f"Trim the {amount} of {top.name}, or turn that report off.", usual)
    if role == "output":
        why = f"pytest keeps {amount} of {top.name} until the end."
        return AdviceStep("Print or log less, or raise --log-level.", why)
    if role == "import":
        apart = "run the tests that need it in a job of their own"
        return AdviceStep(f"Shrink the {amount} that {top.name} takes, or {apart}.")
    return AdviceStep(f"Reduce the {amount} taken outside any test by {top.name}, or {shortage.resource.more}.")
