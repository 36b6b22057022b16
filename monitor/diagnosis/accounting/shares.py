"""Splits a limit into shares. The cause follows from them."""

from collections import Counter
from collections.abc import Iterable
from itertools import accumulate, pairwise
from typing import NamedTuple

from msgspec import UNSET

from civitals.monitor.diagnosis.accounting.ledger import ARENA, Ledger
from civitals.monitor.model.case_ids import family, one_of
from civitals.monitor.model.report import AdviceStep, Contributor, HolderType
from civitals.monitor.timeline.spans import Merged, Span, tests_in, tests_in_both
from civitals.monitor.timeline.worker import Process, Worker

UNEXPLAINED = "unexplained"
ARENAS = "malloc's arenas for threads"
FOR_ARENAS = AdviceStep(
    "Set MALLOC_ARENA_MAX=2, or start fewer threads.",
    "malloc gives each thread an arena, which reserves 64 MiB of address space and keeps what that thread frees.",
)
_FOR_MALLOC = AdviceStep(
    "Run this test alone.",
    "If it runs out again, it needs too much. If it passes, malloc's heap was in pieces.",
    purpose="alone",
)
_MAX_CONTRIBUTORS = 10
_SMALLEST_CONTRIBUTOR = 0.01  # of the share
_ALL = 0.97
_CLOSE = 0.5
_STANDS_OUT = 0.1  # of its share


class Holding(NamedTuple):
    share: str  # a cause, or UNEXPLAINED
    type: HolderType
    name: str  # empty where there is nobody to name
    amount: int
    # Which of these is set says what holds it:
    span: Span | None = None  # the worker that was hit, or a child of it
    process: Process | None = None  # that child
    worker: Worker | None = None  # another worker
    running: str | None = None  # that worker's test
    in_files: bool = False
    is_one_process: bool = False  # a neighbour that is known by its name
    note: str = ""  # evidence, should it be large
    remedy: AdviceStep | str = ""  # where the share's usual advice doesn't fit

    @property
    def failed(self) -> bool:
        """pytest keeps a failed test's variables until the next test has run."""
        return getattr(self.span, "outcome", "") == "failed"


def span_holding(span: Span, amount: int, victim: Span | None, earlier_test_share: str = "leak") -> Holding:
    if tests_in_both(span, victim):
        if (running := tests_in(victim))[1:]:
            return Holding("parallelism", "test", one_of(running), amount, span)
        note = "memory that was taken while several tests ran may be any one's"
        is_alone = tests_in(span) == running
        return (
            Holding("test", "test", running[0], amount, span)
            if is_alone
            else Holding(UNEXPLAINED, "test", "", amount, note=note)
        )
    if isinstance(span, Merged) and not span.is_named:
        return Holding(earlier_test_share, "test", "", amount, span)
    if span.type == "test":
        share = "test" if span is victim else "background" if span.in_background else earlier_test_share
        return Holding(share, "test", family(span.name) or "?", amount, span)
    return Holding(span.type, span.type, span.name or "?", amount, span)


def ledger_holdings(ledger: Ledger, victim: Span | None) -> list[Holding]:
    doubt = f"part of what {', '.join(ledger.suspects) or 'earlier tests'} left was freed later, but not known whose"
    # A thread is at work before the test that started it has ended. That part must not count as a rival.
    threads = {span.name: amount for span, amount in ledger.held.items() if span.in_background}
    in_arenas = ledger.kept_by_malloc * (ledger.thread_heaps >= max(ARENA, ledger.kept_by_malloc / 2))
    return [
        *(
            span_holding(span, amount, victim, "background" if amount < threads.get(span.name, 0) else "leak")
            for span, amount in ledger.held.items()
        ),
        Holding(UNEXPLAINED, "test", "", ledger.in_doubt, note=doubt),
        # The victim may have put that to use, or asked for more than any free piece of it.
        Holding(
            UNEXPLAINED,
            "harness",
            "freed memory that malloc keeps",
            ledger.kept_by_malloc - in_arenas,
            remedy=_FOR_MALLOC,
        ),
        Holding("harness", "harness", ARENAS, ledger.reserved + in_arenas, remedy=FOR_ARENAS),
    ]


def scaled_to(most: int, holdings: list[Holding]) -> list[Holding]:
    """Running totals are rounded, not the parts: a hundred holdings of 1 must not all become 0."""
    totals = [0, *accumulate(holding.amount for holding in holdings)]
    if totals[-1] <= most:
        return holdings
    scaled = pairwise(total * most // totals[-1] for total in totals)
    return [each._replace(amount=end - start) for each, (start, end) in zip(holdings, scaled, strict=True)]


def with_request(holdings: list[Holding], limit: int, worker: Worker, t: float, requested: int = 0) -> "Split":
    """For a refusal: whatever was asked for, it was more than was left."""
    holdings = scaled_to(limit, [each for each in holdings if each.amount > 0])
    request = max(requested, limit - sum(each.amount for each in holdings))
    asked = span_holding(worker.requester(t), request, worker.activity_at(t).span)
    if asked.share == "parallelism" and requested >= limit:
        asked = asked._replace(share="test")
    return Split([*holdings, asked], limit, request)


class Split:
    def __init__(
        self, holdings: Iterable[Holding], limit: int | None, refused: int = 0, leading: str | None = None
    ) -> None:
        """The shares add up to the limit, or to more by the part of a `refused` request beyond it."""
        self.holdings = [holding for holding in holdings if holding.amount > 0]
        self.limit, self.refused, self._leading = limit, refused, leading
        if limit is not None and not refused:  # readings from slightly different moments
            self.holdings = scaled_to(limit, sorted(self.holdings, key=lambda each: each[:4]))
        shares: Counter[str] = Counter()
        for holding in self.holdings:
            shares[holding.share] += holding.amount
        shares[UNEXPLAINED] += max(0, (limit or 0) - shares.total())
        self.shares = dict(shares.most_common())

    @property
    def total(self) -> int:
        return sum(self.shares.values())

    @property
    def fixed_harness(self) -> int:
        """The part that the victim would meet if it ran alone."""
        return sum(
            each.amount
            for each in self.holdings
            if each.share == "harness" and not each.remedy and (each.span.role if each.span else "") in ("", "loading")
        )

    @property
    def leading(self) -> str:
        if self._leading:
            return self._leading
        own, siblings = self.shares.get("test", 0), self.shares.get("parallelism", 0)
        harness = self.fixed_harness
        if self.refused and self.limit and own and own + harness >= _ALL * self.limit and own >= harness / 2:
            return "test"  # it can't fit even alone, and not merely because the harness leaves no room
        largest = next(iter(self.shares))
        if largest == "test" and siblings >= own / 2:
            return "parallelism"  # the kernel kills the largest of like workers: that doesn't single it out
        return largest

    @property
    def cause(self) -> str:
        """The victim is not accused where what some earlier test left, though not known which, would tip the scale."""
        of_some_test = sum(each.amount for each in self.holdings if (each.share, each.type) == (UNEXPLAINED, "test"))
        is_close = (self.leading, self.runner_up) == ("test", "leak")
        is_open = is_close and self.shares["leak"] + of_some_test > self.shares["test"]
        return "unknown" if self.leading == UNEXPLAINED or is_open else self.leading

    @property
    def runner_up(self) -> str | None:
        """Another share that is at least half of the leading one."""
        others = [share for share in self.shares if share != self.leading and self.shares[share]]
        least = _CLOSE * self.shares[self.leading]
        if self.leading == "cap":  # what matters is who else took the room under it
            others = [share for share in others if share not in ("test", "harness", "neighbour", UNEXPLAINED)]
            least = _CLOSE * self.shares.get("test", 0)
        return next((share for share in others if self.shares[share] >= least), None)

    def is_spread(self, share: str) -> bool:
        return all((each.amount or 0) < _STANDS_OUT * self.shares[share] for each in self.holders(share)[:1])

    def is_all_named(self, share: str) -> bool:
        return all(each.name for each in self.holdings if each.share == share)

    def largest_of(self, share: str) -> Holding:
        """The largest part of what its first holder has."""
        name = self.holders(share)[0].name
        return max(
            (each for each in self.holdings if (each.share, each.name) == (share, name)), key=lambda each: each.amount
        )

    def notes(self) -> Counter[str]:
        notes: Counter[str] = Counter()
        for holding in self.holdings:
            if holding.note:
                notes[holding.note] += holding.amount
        return notes

    def holders(self, share: str) -> list[Contributor]:
        amounts: Counter[tuple[HolderType, str, str | None]] = Counter()
        for holding in self.holdings:
            if holding.share == share and holding.name:
                amounts[holding.type, holding.name, holding.running] += holding.amount
        return [Contributor(kind, name, amount, test or UNSET) for (kind, name, test), amount in amounts.most_common()]

    def contributors(self, share: str) -> list[Contributor]:
        holders, floor = self.holders(share), _SMALLEST_CONTRIBUTOR * self.shares.get(share, 0)
        found = [each for each in holders if (each.amount or 0) >= floor][:_MAX_CONTRIBUTORS]
        return found if found or share == UNEXPLAINED else holders[:3]
