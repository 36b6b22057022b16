"""Where the time of finished tests went."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from civitals.monitor.model.case_ids import family
from civitals.monitor.timeline.spans import Attempt


@dataclass(slots=True)
class TimeSpent:
    # Of those with an outcome:
    finished: int = 0
    seconds: float = 0.0
    by_family: Counter[str] = field(default_factory=Counter)
    # Of all that ended:
    setup: float = 0.0
    call: float = 0.0
    teardown: float = 0.0
    idle: float = 0.0

    def count(self, attempts: Iterable[Attempt], until: float) -> TimeSpent:
        by_family: dict[str, float] = {}
        for each in attempts:
            start, end, first, last = each.start, each.end, each.first, each.last
            if end is None or end > until:
                continue
            if each.outcome != "unfinished":
                name = family(each.name)
                by_family[name] = by_family.get(name, 0.0) + (each.told_seconds or end - start)
                self.finished += 1
            teardown_at = each.teardown_at or end
            call_at = each.call_at or teardown_at
            self.setup += call_at - start
            self.call += teardown_at - call_at
            self.teardown += end - teardown_at
            if first and last and not each.children:
                own = last.cpu_microseconds - first.cpu_microseconds
                self.idle += end - start - (own + last.reaped_cpu_microseconds - first.reaped_cpu_microseconds) / 1e6
        self.seconds += sum(by_family.values())
        self.by_family.update(by_family)
        return self

    def add(self, other: TimeSpent) -> None:
        for name in self.__dataclass_fields__.keys() - {"by_family"}:
            setattr(self, name, getattr(self, name) + getattr(other, name))
        self.by_family.update(other.by_family)
