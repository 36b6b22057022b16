"""Puts a split of a memory limit into words."""

from civitals.monitor.diagnosis.shares import ARENAS, UNEXPLAINED, Split
from civitals.monitor.model.report import Finding
from civitals.monitor.model.units import count, size
from civitals.monitor.timeline.worker import Activity, Worker

_STANDS_OUT = 0.1  # of its share


def finding(kind: str, what_happened: str, split: Split, activity: Activity, at: float) -> Finding:
    cause = split.cause
    share = UNEXPLAINED if cause == "unknown" else cause
    summary = f"{what_happened} {_sentence(_holds(split, share))}"
    if split.runner_up:
        summary += f" Besides that, {_holds(split, split.runner_up)}."
    if cause != "test" and activity.phase in ("setup", "call", "teardown") and split.runner_up != "test":
        summary += f" The test itself accounts for {size(split.shares.get('test', 0))}."
    return Finding(
        kind=kind,
        cause=cause,
        severity="error",
        victim=activity.victim,
        phase=activity.phase,
        unit="bytes",
        shares=dict(split.shares),
        contributors=split.contributors(share),
        summary=summary,
        advice=" ".join(_advice(split, each) for each in _worth_fixing(split, share)),
        at_seconds=round(at, 3),
    )


def thread_caveat(worker: Worker, t: float) -> list[str]:
    tests = ", ".join(worker.tests_with_live_threads(t))
    return [f"threads left by {tests} were still running; what they use counts against later tests"] if tests else []


def _worth_fixing(split: Split, share: str) -> list[str]:
    """A victim that would fit alone is best helped by giving it the room."""
    other = split.runner_up
    fits_alone = split.shares[share] + split.shares.get("harness", 0) < (split.limit or 0)
    return [other, share] if other and share == "test" and other != UNEXPLAINED and fits_alone else [share]


def _sentence(clause: str) -> str:
    return clause[0].upper() + clause[1:] + "."


def _holds(split: Split, share: str) -> str:
    amount, holders = size(split.shares[share]), split.holders(share)
    top = f"{holders[0].name} ({size(holders[0].amount or 0)})" if holders else ""
    most = f", the largest part by {top}" if top else ""
    match share:
        case "test":
            return f"the test's own demand was at least {amount}"
        case "leak" if _is_spread(split):
            return f"{count(len(holders), 'earlier test')} each left a little behind, {amount} in all"
        case "leak":
            return f"earlier tests still held {amount}{most}"
        case "fixture":
            return f"fixtures held {amount}{most}"
        case "background":
            return f"processes that earlier tests left running held {amount}, the largest started by {top}"
        case "harness":
            return f"imports and the test harness held {amount}{most}"
        case "parallelism":
            return f"other workers held {amount}{most}"
        case "neighbour":
            return f"processes outside this job held {amount}"
    return f"no test can be tied to {amount}" + (f"; the largest holder was {top}" if top else "")


def _is_spread(split: Split) -> bool:
    return (split.holders("leak")[0].amount or 0) < _STANDS_OUT * split.shares["leak"]


def _advice(split: Split, share: str) -> str:
    holders = split.holders(share)
    top, amount = (holders[0].name, size(holders[0].amount or 0)) if holders else ("", "")
    match share:
        case "test":
            return "Make this test use less memory, or run it with a higher limit."
        case "leak" if _is_spread(split):
            return "No one test stands out: look for an autouse fixture, a cache or a plugin that grows with each."
        case "leak" if any(each.failed and each.name == top for each in split.holdings):
            return f"Fix {top} first: it failed, and its traceback keeps its variables, {amount}, alive."
        case "leak":
            return f"Free the {amount} that {top} leaves behind: look for a global, a cache or a class attribute."
        case "harness" if top == ARENAS:
            return "Set MALLOC_ARENA_MAX=1: malloc reserves 64 MiB for each thread, and `ulimit -v` counts it."
        case "fixture":
            return (
                f"Shrink fixture {top}, or narrow its scope so that its {amount} is freed after the tests that use it."
            )
        case "background":
            return f"Make {top} stop the processes it starts before it ends."
        case "harness":
            return f"Reduce the {amount} taken outside any test by {top}, or raise the limit."
        case "parallelism":
            return "Run fewer workers, keep the heavy tests on one of them (xdist's loadgroup), or raise the limit."
        case "neighbour":
            return "Look for another job or a leftover process on this runner, and give each job a limit of its own."
    return f"Start with {top}." if top else "Compare the heaviest tests with the limit, and check what else runs here."
