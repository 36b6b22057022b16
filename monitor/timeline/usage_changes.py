"""Turns a worker's readings into changes, each with the span that answers for it."""

from __future__ import annotations

from bisect import bisect_right
from typing import NamedTuple

from civitals.monitor.model import marks
from civitals.monitor.model.case_ids import family
from civitals.monitor.model.units import MIB
from civitals.monitor.timeline import small_changes
from civitals.monitor.timeline.background_threads import BackgroundThreads
from civitals.monitor.timeline.spans import Attempt, Change, Span

_NOTHING = marks.Reading(0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0)


class SpaceChange(NamedTuple):
    owner: Span
    mark: marks.Space


class UsageChanges:
    def __init__(self) -> None:
        self.changes: list[Change] = []
        self.merged = 0  # how many of those `merge_small` has been through
        self.space: list[SpaceChange] = []
        self.background = BackgroundThreads()
        self.level: marks.Reading | None = None
        self.read_at = 0.0
        self.thread_heaps: list[tuple[float, int]] = []
        self.widest: tuple[float, Span] | None = None  # when the address space last set a record, and by whom

    def measure(
        self,
        reading: marks.Reading,
        t: float,
        owner: Span,
        attempt: Attempt | None,
        imported: marks.Imported | None = None,
    ) -> None:
        base, since = self.level or _NOTHING, self.read_at
        self.level, self.read_at = reading, t
        kept, reserved = reading.kept_by_malloc - base.kept_by_malloc, reading.reserved - base.reserved
        if (reading.peak_virtual or 0) > (base.peak_virtual or 0):
            # A new thread's arena briefly takes twice its size if it can, so such a peak says little.
            self.widest = (t, owner) if reserved < MIB else None
        if reading.thread_heaps != base.thread_heaps:
            self.thread_heaps.append((t, reading.thread_heaps))
        rise = reading.memory - base.memory
        memory, virtual = rise - kept, reading.virtual - base.virtual - kept - reserved
        threads, descriptors = _rise(base.threads, reading.threads), _rise(base.descriptors, reading.descriptors)
        if not (memory or virtual or kept or reserved or threads or descriptors):
            return
        for module in imported.modules if imported else ():
            part = max(0, min(memory, module.memory)), max(0, min(virtual, module.virtual))
            memory, virtual = memory - part[0], virtual - part[1]
            name, by = (each + ".py" * each.endswith("conftest") for each in (module.name, module.by))
            self._add(
                Change(
                    t,
                    Span(
                        "harness",
                        f"the import of {name}" + f" by {by}" * bool(by),
                        t,
                        t,
                        role="loading",
                        module=module.name,
                    ),
                    None,
                    *part,
                )
            )
        fork = attempt if attempt and attempt.forked_pid else None
        if attempt and owner.type == "harness" and min(memory, threads, descriptors) < 0:
            # An import or a plugin set off a collection of the test's garbage, or a joined thread has only now gone.
            self._add(Change(t, attempt, fork, 0, 0, 0, 0, min(0, threads), min(0, descriptors)))
            owner, threads, descriptors = attempt if memory < 0 else owner, max(0, threads), max(0, descriptors)
        for starter, fresh in self.background.between(since, t, memory).items() if self.background.latest else ():
            # What came out of malloc's pool took no faults. It is shared out like the rest.
            amount = min(memory, fresh * (rise - min(0, kept)) // max(rise, fresh))
            addresses = max(0, min(amount, virtual))
            memory, virtual = memory - amount, virtual - addresses
            self._add(Change(t, starter, fork, amount, addresses))
        self._add(Change(t, owner, fork, memory, virtual, kept, reserved, threads, descriptors))

    def hand_over_output(self, attempt: Attempt, captured: int, t: float) -> None:
        """pytest keeps what each test printed or logged until the session ends."""
        amount = min(captured, attempt.memory)
        if amount > 0 and not attempt.forked_pid:
            output = Span("harness", f"output captured from {family(attempt.name)}", t, t, role="output")
            self._add(Change(t, attempt, None, -amount, -amount))
            self._add(Change(t, output, None, amount, amount))

    def merge_small(self, until: float) -> None:
        end = bisect_right(self.changes, until, self.merged, key=lambda each: each.t)
        self.changes[self.merged : end] = fewer = small_changes.merged(self.changes[self.merged : end])
        self.merged += len(fewer)

    def _add(self, change: Change) -> None:
        change.owner.memory += change.memory
        self.changes.append(change)


def _rise(before: int | None, now: int | None) -> int:
    return 0 if before is None or now is None else now - before
