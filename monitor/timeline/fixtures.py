"""A worker's fixtures of class scope or wider: when each was set up, used and torn down."""

from bisect import bisect_right

from civitals.monitor.model import marks
from civitals.monitor.timeline.spans import Span


class Fixtures:
    def __init__(self) -> None:
        self.spans: list[Span] = []
        self.recent: list[Span] = []  # those that no packed test has seen the last of
        self._live: dict[tuple[str, str], Span] = {}
        self._uses: list[marks.Uses] = []

    def add(self, fixture: Span) -> None:
        self.spans.append(fixture)
        self.recent.append(fixture)

    def settle(self, until: float) -> None:
        self.recent = [each for each in self.recent if each.released is None or each.released >= until]

    def make_ready(self, fixture: Span, mark: marks.FixtureReady, t: float) -> None:
        fixture.end, fixture.failed = t, mark.failed
        fixture.peak = mark.r.peak_resident - mark.r.mapped_files if mark.r else 0
        self._live[fixture.name, fixture.scope] = fixture

    def apply(self, mark: marks.FixtureTeardown | marks.FixtureDone | marks.Uses, t: float) -> None:
        if isinstance(mark, marks.Uses):
            self._uses.append(mark)
        elif fixture := self._live.get((mark.name, mark.scope)):
            if isinstance(mark, marks.FixtureTeardown):
                fixture.teardown_at = t
            else:
                self._live.pop((mark.name, mark.scope)).released = t

    def busy_at(self, t: float) -> Span | None:
        """The one that was being set up or torn down."""
        for fixture in reversed(self.spans):
            if fixture.overlaps(t, t) or (fixture.teardown_at and fixture.teardown_at <= t <= (fixture.released or t)):
                return fixture
        return None

    def failed_at(self, t: float) -> Span | None:
        """pytest raises a fixture's error again for each test that needs it."""
        failed = (each for each in reversed(self.spans) if each.failed and each.start <= t <= (each.released or t))
        return next(failed, None)

    def unused_since(self, name: str, t: float) -> float | None:
        """When the test after its last user began. `None` if the test at `t` uses it, or if nothing is known."""
        since = None
        for uses in reversed(self._uses[: bisect_right(self._uses, t, key=lambda each: each.t)]):
            if name in uses.fixtures:
                return since
            since = uses.t
        return None
