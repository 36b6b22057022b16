"""Who holds a worker's memory: each span's growth, less what has since been freed."""

from typing import Literal, NamedTuple

from civitals.monitor.model.units import MIB
from civitals.monitor.timeline.spans import Span
from civitals.monitor.timeline.worker import Worker

_MATCH_TOLERANCE = 0.1


class Ledger(NamedTuple):
    held: dict[Span, int]  # oldest first
    kept_by_malloc: int
    as_of: float

    @property
    def total(self) -> int:
        return sum(self.held.values()) + self.kept_by_malloc

    def change(self, owner: Span, amount: int, t: float) -> None:
        if amount > 0:
            self.held[owner] = self.held.get(owner, 0) + amount
        elif amount < 0:
            self._free(owner, -amount, t)

    def _free(self, owner: Span, amount: int, t: float) -> None:
        """A reading says how much was freed, not whose it was: take it from the likeliest holders."""
        held, likeliest = self.held, [owner]
        if amount >= MIB:
            likeliest += [span for span in held if span.released is not None and span.released <= t]
            rest = amount - sum(held.get(span, 0) for span in likeliest)
            likeliest += [span for span in reversed(held) if abs(held[span] - rest) <= _MATCH_TOLERANCE * rest]
        for span in likeliest:
            amount -= self._take(span, amount)
        while amount and held:
            amount -= self._take(next(reversed(held)), amount)

    def _take(self, span: Span, most: int) -> int:
        has = self.held.get(span, 0)
        if has > most:
            self.held[span] = has - most
        elif has:
            del self.held[span]
        return min(has, most)


def ledger_at(worker: Worker, t: float, measure: Literal["memory", "virtual"]) -> Ledger:
    books, kept, as_of = Ledger({}, 0, t), 0, worker.header.t
    running = worker.activity_at(t).span
    for change in worker.changes:
        if change.t > t:
            break
        if change.fork is None or change.fork is running:
            books.change(change.owner, getattr(change, measure), change.t)
            kept, as_of = kept + change.kept, change.t
    return Ledger(books.held, kept, as_of)
