"""Adds up the small changes of a large job's older tests. No amount ever goes to a test of another name."""

from collections import Counter
from dataclasses import dataclass

from civitals.monitor.model.case_ids import family
from civitals.monitor.model.units import MIB
from civitals.monitor.timeline.spans import Attempt, Change, Merged, Span

_SMALL = MIB // 2  # half of what a reading is trusted to
_WORTH_A_NAME = 64 << 10  # of one block; 200,000 tests of that are still no leak


@dataclass(slots=True)
class _Sum:
    owner: Span
    owners: int = 1
    memory: int = 0
    virtual: int = 0
    kept: int = 0

    def as_change(self, t: float, is_named: bool) -> Change:
        owner = self.owner
        if isinstance(owner, Attempt):
            owner = Merged("test", owner.name, owner.start, owner.end, outcome=owner.outcome)
            owner.tests, owner.is_named = self.owners, is_named
        return Change(t, owner, None, self.memory, self.virtual, self.kept)


def merged(changes: list[Change]) -> list[Change]:
    names = _names_worth_keeping(changes)
    found: list[Change] = []
    pending: dict[tuple[str, str], _Sum] = {}
    for change in changes:
        t, owner, fork, memory, virtual, kept, *counts = change
        is_small = abs(memory) < _SMALL and abs(virtual) < _SMALL and abs(kept) < _SMALL
        if is_small and fork and fork.outcome in ("passed", "skipped"):
            continue  # it went with its process
        if fork or any(counts) or not is_small or not _can_be_merged(owner):
            found.append(change)
            continue
        key = (names.get(owner, ""), owner.outcome) if isinstance(owner, Attempt) else (owner.name, owner.role)
        total = pending.get(key) or pending.setdefault(key, _Sum(owner))
        total.owner, total.owners = owner, total.owners + (owner is not total.owner)
        total.memory, total.virtual, total.kept = total.memory + memory, total.virtual + virtual, total.kept + kept
        if abs(total.memory) >= _SMALL or abs(total.virtual) >= _SMALL or abs(total.kept) >= _SMALL:
            found.append(pending.pop(key).as_change(t, bool(key[0])))
    last = {each.owner: each.t for each in changes}
    found += [each.as_change(last[each.owner], bool(name)) for (name, _), each in pending.items()]
    return sorted(found, key=lambda each: each.t)


def _can_be_merged(owner: Span) -> bool:
    if isinstance(owner, Attempt):
        return owner.type == "test" and owner.memory < _SMALL
    return owner.type == "harness" and not owner.module


def _names_worth_keeping(changes: list[Change]) -> dict[Span, str]:
    """The family of each test whose cases kept much between them, or the most."""
    owners = dict.fromkeys(each.owner for each in changes)
    families: dict[Span, str] = {each: family(each.name) for each in owners if isinstance(each, Attempt)}
    memory, virtual = Counter[str](), Counter[str]()
    for each in changes:
        if name := families.get(each.owner):
            memory[name] += each.memory
            virtual[name] += each.virtual
    worthy = {name for totals in (memory, virtual) for name, total in totals.items() if abs(total) >= _WORTH_A_NAME}
    worthy.update(name for name, _ in memory.most_common(1))
    return {owner: name for owner, name in families.items() if name in worthy}
