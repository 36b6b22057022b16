"""Splits a limit into shares. The cause follows from them."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from civitals.monitor.diagnosis.ledger import Ledger
from civitals.monitor.model.report import Contributor, HolderType
from civitals.monitor.timeline.spans import Span, family

UNEXPLAINED = "unexplained"
ARENAS = "address space reserved for threads"
_MAX_CONTRIBUTORS = 10
_SMALLEST_CONTRIBUTOR = 0.01  # of the share
_ALL = 0.97
_CLOSE = 0.5


class Holding(NamedTuple):
    share: str  # a cause, or UNEXPLAINED
    type: HolderType
    name: str  # empty where there is nobody to name
    amount: int
    failed: bool = False  # pytest keeps a failed test's variables until the next test has run


def span_holding(span: Span, amount: int, victim: Span | None, earlier_test_share: str = "leak") -> Holding:
    if span.type == "test":
        share, failed = "test" if span is victim else earlier_test_share, getattr(span, "outcome", "") == "failed"
        return Holding(share, "test", family(span.name), amount, failed)
    return Holding(span.type, span.type, span.name, amount)


def ledger_holdings(ledger: Ledger, victim: Span | None) -> list[Holding]:
    holdings = [span_holding(span, amount, victim) for span, amount in ledger.held.items()]
    holdings.append(Holding("harness", "harness", "freed memory that malloc keeps", ledger.kept_by_malloc))
    return [*holdings, Holding("harness", "harness", ARENAS, ledger.reserved)]


class Split:
    def __init__(self, holdings: Iterable[Holding], limit: int | None, refused: int = 0) -> None:
        """The shares add up to the limit, or to more by the part of a `refused` request beyond it."""
        self.holdings = [holding for holding in holdings if holding.amount > 0]
        self.limit, self._refused = limit, refused
        total = sum(holding.amount for holding in self.holdings)
        if limit is not None and total > limit and not refused:  # readings from slightly different moments
            self.holdings = [each._replace(amount=each.amount * limit // total) for each in self.holdings]
        shares: Counter[str] = Counter()
        for holding in self.holdings:
            shares[holding.share] += holding.amount
        shares[UNEXPLAINED] += max(0, (limit or 0) - shares.total())
        self.shares = dict(shares.most_common())

    @property
    def cause(self) -> str:
        own, siblings = self.shares.get("test", 0), self.shares.get("parallelism", 0)
        harness = self.shares.get("harness", 0)
        if self._refused and self.limit and own + harness >= _ALL * self.limit and own >= harness / 2:
            return "test"  # it can't fit even alone, and not merely because the harness leaves no room
        largest = next(iter(self.shares))
        if largest == "test" and siblings >= own / 2:
            return "parallelism"  # the kernel kills the largest of like workers: that doesn't single it out
        return "unknown" if largest == UNEXPLAINED else largest

    @property
    def runner_up(self) -> str | None:
        """Another share that is at least half of the cause's."""
        cause = UNEXPLAINED if self.cause == "unknown" else self.cause
        others = (share for share in self.shares if share != cause)
        return next((share for share in others if self.shares[share] >= _CLOSE * self.shares[cause]), None)

    def holders(self, share: str) -> list[Contributor]:
        amounts: Counter[tuple[HolderType, str]] = Counter()
        for holding in self.holdings:
            if holding.share == share and holding.name:
                amounts[holding.type, holding.name] += holding.amount
        return [Contributor(kind, name, amount) for (kind, name), amount in amounts.most_common()]

    def contributors(self, share: str) -> list[Contributor]:
        holders, floor = self.holders(share), _SMALLEST_CONTRIBUTOR * self.shares.get(share, 0)
        return [each for each in holders if (each.amount or 0) >= floor][:_MAX_CONTRIBUTORS] or holders[:3]
