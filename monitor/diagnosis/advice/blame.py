"""Says whether the test that was hit is at fault, and who held what ran short."""

from civitals.monitor.diagnosis.accounting.shares import ARENAS
from civitals.monitor.diagnosis.accounting.shortage import Shortage
from civitals.monitor.model.case_ids import family
from civitals.monitor.model.report import TEST_PHASES
from civitals.monitor.model.units import count
from civitals.monitor.timeline.spans import tests_in

_A_LARGE_PART = 0.5  # of the leading share


def lines_about(shortage: Shortage) -> list[str]:
    split = shortage.split
    shares = [split.leading, *filter(None, [split.runner_up])]
    if verdict := _about_the_victim(shortage):
        return [verdict, *(_holds(shortage, each) for each in shares if each != "test")]
    return [_holds(shortage, each) for each in shares]


def _about_the_victim(shortage: Shortage) -> str | None:
    """`None` unless one test was running, and its own part is known."""
    split, activity, show = shortage.split, shortage.activity, shortage.resource.show
    share, own = split.leading, split.shares.get("test", 0)
    first = split.largest_of(share) if split.holders(share) else None
    if activity.phase not in TEST_PHASES or tests_in(activity.span)[1:]:
        return None
    if first and ((share == "parallelism" and first.span) or (share, first.type) == ("test", "process")):
        return None
    part = f"its own part was {show(own)}" if show(own) != show(0) else "next to none of it was its own"
    if split.cause == "unknown":
        return f"It is not known whether this test is at fault: {part}."
    if share == "test":
        return f"This test is the main cause: it needed at least {show(own)}."
    name = family(activity.victim or "")
    earlier = sum(each.amount for each in split.holdings if each.share != "test" and each.name == name)
    if own + earlier < _A_LARGE_PART * split.shares[share]:
        is_only_its_room = own and split.refused and split.total == split.limit  # what it asked for is not known
        why = f"it had room for only {show(own)}" if is_only_its_room else part
        return f"This test is probably not at fault: {why}."
    if earlier > own:  # as what its earlier cases left, or a cap that it set
        return f"This test may be at fault for what it did earlier. This time, {part}."
    return f"This test is probably not the main cause, though it needed at least {show(own)}."


def _holds(shortage: Shortage, share: str) -> str:
    split, show = shortage.split, shortage.resource.show
    amount, holders = show(split.shares[share]), split.contributors(share)
    first = holders[0] if holders else None
    name = "" if first is None else f"{first.type} {first.name}" if first.type in ("fixture", "job") else first.name
    part = show(first.amount or 0) if first else ""
    is_all, never_freed = part == amount, f"never {shortage.resource.freed}"
    if share == "leak" and name and name == family(shortage.activity.victim or ""):
        name, is_all = "earlier cases or attempts of this test", False
    whose = f"{'from' if share in ('leak', 'background', 'cache') else 'in'} {name}"
    most = "." if not name else f", all {whose}." if part == amount else f". The largest part, {part}, was {whose}."
    match share:
        case "test" if first and first.type == "process":
            return f"That one process needed more than {amount}."
        case "test":
            return f"The {'test' if shortage.worker else 'command'} itself needed at least {amount}."
        case "leak" if split.is_spread(share):
            tests = count(len(split.holders(share)), "earlier test")
            tests = tests if split.is_all_named(share) else "Many earlier tests"
            return f"{tests} each left a little behind, {amount} in all."
        case "leak" if is_all:
            return f"{name} ran earlier and {never_freed} {amount}."
        case "leak":
            return f"Earlier tests {never_freed} {amount}{most}"
        case "fixture":
            return f"{_capital(name)} held {amount}." if is_all else f"Fixtures held {amount}{most}"
        case "background":
            what = "processes" if split.largest_of(share).process else "threads"
            if is_all:
                return f"{name} ran earlier and left {what} running, which held {amount}."
            return f"Earlier tests left {what} running, which held {amount}{most}"
        case "harness" if name == ARENAS:
            return f"malloc had set {part} aside for threads, which no test was using."
        case "harness":
            return f"The test runner and imports held {amount}{most}"
        case "parallelism" if first and first.type == "test":
            return f"The tests that ran at the same time needed {amount} between them."
        case "parallelism" if first and first.type == "process":
            return f"Other processes of the job held {amount} at the same time{most}"
        case "parallelism":
            return f"Other workers held {amount} at the same time{most}"
        case "neighbour" if is_all:
            subject = f"The process {name}" if split.largest_of(share).is_one_process else _capital(name)
            return f"{subject} held {amount}."
        case "neighbour":
            return f"Processes outside this job held {amount}{most}"
        case "cache" if first and first.type == "harness":
            return f"{amount} lay unused in {name}."
        case "cache":
            return f"{amount} had been freed but was still in the allocator's cache{most}"
        case "fragmentation":
            pinner = f" What {name} keeps lies between them." if first and first.type != "harness" else ""
            return f"{amount} of the allocator's cache was free, but only in small pieces.{pinner}"
        case "cap":
            return f"The GPU had room, but a cap from {name} withheld {amount}."
    return f"civitals could not see who held {amount}{most}"


def _capital(words: str) -> str:
    return words[:1].upper() + words[1:]
