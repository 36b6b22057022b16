"""Who holds a runtime's own heap. Garbage looks like a leak, so only what outlived a full collection has a holder."""

from civitals.monitor.diagnosis.accounting.ledger import Ledger
from civitals.monitor.diagnosis.accounting.shares import UNEXPLAINED, Holding, scaled_to, span_holding
from civitals.monitor.model.units import MIB
from civitals.monitor.timeline.spans import Span, tests_in
from civitals.monitor.timeline.worker import Worker

_NOT_COLLECTED = "memory that was not seen to outlive a garbage collection may be garbage, so its owner is unknown"
_NOISE = 0.01  # of the limit


def file_of(worker: Worker, span: Span | None) -> str:
    if span is None or span is worker.harness:
        return ""
    return worker.framework.file_of(next(iter(tests_in(span)), span.name)) if span.type == "test" else span.name


def kept_in_heap(worker: Worker, t: float, with_outside: bool = False) -> tuple[list[Holding], int]:
    """What is known to be kept, and all that was in use at the last boundary."""
    readings = [each for each in worker.heap if each.mark.t <= t]
    ledger = Ledger(max(MIB, int(_NOISE * readings[0].mark.limit)) if readings and not with_outside else MIB)
    level, collected_at, since = 0, 0.0, list[Span]()
    began, before_tests = worker.attempts[0].start if worker.attempts else t, 0
    for mark, owner in readings:
        before, level = level, mark.used + mark.outside * with_outside
        rise = level - ledger.total
        before_tests = level if mark.t <= began else before_tests
        since.append(owner)
        if not before:
            ledger.change(worker.harness, level, mark.t)
        elif rise < 0:
            ledger.change(owner, rise, mark.t)
        elif mark.collected:
            # Even if all that was there before is still in use, this much is new. The rest is anyone's since then.
            own = max(0, min(rise, level - before))
            early = max(0, min(rise - own, before_tests - ledger.total)) if collected_at < began else 0
            ledger.change(worker.harness, early, mark.t)
            ledger.change(_one_of(worker, since), rise - own - early, mark.t)
            ledger.change(owner, own, mark.t)
        if mark.collected:
            collected_at, since = mark.t, []
    victim = worker.activity_at(t).span
    last = next((each.owner for each in reversed(readings) if each.mark.t == collected_at), None)
    # A file's own data may go when it ends, so it takes a later collection to show that it stays.
    unchecked = file_of(worker, last) if file_of(worker, last) != file_of(worker, victim) else ""
    return [_holding(worker, span, amount, victim, unchecked) for span, amount in ledger.held.items()], level


def _one_of(worker: Worker, spans: list[Span]) -> Span:
    """Stands for them all: their file, if they are of one."""
    if not worker.attempts or spans[-1].start < worker.attempts[0].start:
        return worker.harness
    files = {file_of(worker, each) for each in spans}
    return Span("test", files.pop() if len(files) == 1 else "", spans[0].start, spans[-1].end)


def _holding(worker: Worker, span: Span, amount: int, victim: Span | None, unchecked: str) -> Holding:
    file, is_loading = file_of(worker, span), span in worker.collections
    if is_loading and (worker.framework.collects_files or file == file_of(worker, victim)):
        return span_holding(span, amount, victim)
    if file and file == unchecked:
        return Holding(UNEXPLAINED, "test", "", amount, note=_NOT_COLLECTED)
    if span.type == "harness" and file == file_of(worker, victim) != "":
        return Holding("fixture", "fixture", file, amount, span)  # its hooks
    if span.type == "harness" and file:
        return Holding("leak", "test", file, amount, span)
    return span_holding(span, amount, victim) if span.name else Holding("leak", "test", "", amount, span)


def heap_holdings(worker: Worker, t: float, limit: int) -> list[Holding]:
    """Of a heap that is full. It has no garbage left, so what was not there at the last boundary is the victim's."""
    kept, level = kept_in_heap(worker, t)
    doubt = Holding(UNEXPLAINED, "test", "", level - sum(each.amount for each in kept), note=_NOT_COLLECTED)
    victim = worker.activity_at(t).span
    own = span_holding(victim or worker.harness, max(0, limit - level), victim)
    if victim and victim.type == "harness":  # a file that is being loaded, or one of its hooks
        own = own._replace(share="test", type="test")
    return [*kept, doubt, own]


def beside_garbage(worker: Worker, t: float, growth: int) -> list[Holding]:
    """Splits what a process has grown by since its first test."""
    kept = [
        each for each in kept_in_heap(worker, t, with_outside=True)[0] if each.share not in ("harness", UNEXPLAINED)
    ]
    kept = scaled_to(growth, kept)
    rest = growth - sum(each.amount for each in kept)
    return [*kept, Holding(UNEXPLAINED, "test", "", rest, note=_NOT_COLLECTED)]
