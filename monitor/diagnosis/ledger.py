"""Who holds a worker's memory: each span's growth, less what has since been freed."""

from dataclasses import dataclass, field
from typing import Literal

from civitals.monitor.model.units import MIB
from civitals.monitor.timeline.spans import Span
from civitals.monitor.timeline.worker import Worker

_MATCH_TOLERANCE = 0.1
_LARGE = MIB


@dataclass
class Ledger:
    as_of: float
    held: dict[Span, int] = field(default_factory=dict)  # oldest first
    kept_by_malloc: int = 0
    reserved: int = 0  # address space only
    _large: dict[Span, None] = field(default_factory=dict)  # so that a free needn't search 100,000 tests

    @property
    def total(self) -> int:
        return sum(self.held.values()) + self.kept_by_malloc + self.reserved

    def change(self, owner: Span, amount: int, t: float) -> None:
        if amount < 0:
            self._free(owner, -amount, t)
        elif amount:
            self.held[owner] = self.held.get(owner, 0) + amount
            if self.held[owner] >= _LARGE:
                self._large[owner] = None

    def _free(self, owner: Span, amount: int, t: float) -> None:
        """A reading says how much was freed, not whose it was: take it from the likeliest holders."""
        held, likeliest = self.held, [owner]
        if amount - held.get(owner, 0) >= _LARGE:
            likeliest += [span for span in self._large if span.released is not None and span.released <= t]
            rest = amount - sum(held.get(span, 0) for span in likeliest)
            likeliest += [span for span in reversed(self._large) if abs(held[span] - rest) <= _MATCH_TOLERANCE * rest]
        for span in likeliest:
            amount -= self._take(span, held.get(span, 0), amount)
        while amount and held:
            amount -= self._take(*held.popitem(), amount)

    def _take(self, span: Span, has: int, most: int) -> int:
        if has > most:
            self.held[span] = has - most
        else:
            self.held.pop(span, None)
        if has - most < _LARGE:
            self._large.pop(span, None)
        return min(has, most)


def ledger_at(worker: Worker, t: float, measure: Literal["memory", "virtual"]) -> Ledger:
    ledger, running = Ledger(worker.header.t), worker.activity_at(t).span
    for change in worker.changes:
        if change.t > t:
            break
        if change.fork is None or change.fork is running:
            ledger.change(change.owner, getattr(change, measure), change.t)
            ledger.kept_by_malloc += change.kept
            ledger.reserved += change.reserved if measure == "virtual" else 0
            ledger.as_of = change.t
    return ledger
