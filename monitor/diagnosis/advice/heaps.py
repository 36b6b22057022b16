"""Advice on memory in the terms of a runtime that has a heap of its own."""

from civitals.monitor.diagnosis.accounting.heap_holdings import file_of
from civitals.monitor.diagnosis.accounting.resources import HEAP
from civitals.monitor.diagnosis.accounting.shortage import Shortage
from civitals.monitor.diagnosis.advice.steps import PERHAPS_A_LOOP, PERHAPS_TOO_LARGE, smaller_inputs
from civitals.monitor.model.report import AdviceStep
from civitals.monitor.model.units import MIB, size

_PLACES = {
    "node": "a global, a module's variable, a listener or a timer, and clear it in afterEach or afterAll",
    "jvm": "a static field, a cache or a ThreadLocal, and clear it in @AfterEach or @AfterAll",
}


def adds_up_over_files(shortage: Shortage) -> bool:
    worker, split = shortage.worker, shortage.split
    assert worker
    own = file_of(worker, shortage.activity.span)
    earlier = sum(each.amount for each in split.holdings if each.share == "leak" and file_of(worker, each.span) != own)
    return earlier > split.shares.get("leak", 0) / 2


def stopgap(shortage: Shortage, share: str) -> str | None:
    """A worker has to be replaced while it still has room for one more file."""
    assert shortage.worker
    framework, limit = shortage.worker.framework, (shortage.split.limit or 0) // MIB
    if share == "leak" and limit and framework.fresh_heap and adds_up_over_files(shortage):
        return framework.fresh_heap.format(limit // 3)
    return framework.larger_heap.format(2 * limit) if shortage.resource is HEAP and share != "parallelism" else None


def cures(shortage: Shortage, share: str) -> list[AdviceStep]:
    """None where the usual advice fits."""
    assert shortage.worker
    split, places = shortage.split, f"Look for {_PLACES[shortage.worker.framework.runtime]}."
    if share == "leak" and split.is_spread(share):
        return [AdviceStep("Look in what the tests share, such as a setup file or a library.", places)]
    if not split.contributors(share) or (top := split.largest_of(share)).process or top.in_files or top.worker:
        return []
    amount = size(split.contributors(share)[0].amount or 0)
    match share:
        case "leak":
            others = AdviceStep("Other tests left more, so look in what they share.")
            return [
                AdviceStep(HEAP.remedy.format(amount=amount, holder=top.name), places),
                *[others] * (top.amount < split.shares[share] / 2),
                PERHAPS_TOO_LARGE,
            ]
        case "fixture":
            less = "set it up only where it is needed"
            return [AdviceStep(f"Shrink the {amount} that the hooks of {top.name} set up, or {less}.")]
        case "test" if shortage.resource is HEAP:
            who = "this test" if getattr(shortage.activity.span, "type", "") == "test" else "this file"
            how = f"{smaller_inputs(shortage.place)} {PERHAPS_A_LOOP}"
            return [AdviceStep(f"Bring {who} well under the {amount} that it had.", how)]
        case "harness" if top.span in shortage.worker.collections:
            how = "Import less, or build its data later."
            return [AdviceStep(f"Shrink the {amount} that {top.name} takes as it loads.", how)]
    return []
