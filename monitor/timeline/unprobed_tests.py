"""The tests of a process with no probe in it. Its time is cut into stretches, in each of which the same ones ran."""

from civitals.monitor.model import marks
from civitals.monitor.timeline.attempt_list import AttemptList
from civitals.monitor.timeline.spans import Attempt

_MAX_STRETCHES = 200


class UnprobedTests:
    """A test that had exactly one stretch, and had it to itself, is that stretch. Any other has no figures."""

    def __init__(self) -> None:
        self.without_figures = AttemptList()
        self.have_begun = False
        self.told_status: int | None = None  # of the process, by its framework
        self._shared: dict[str, list[Attempt]] = {}  # those of running tests that have had company

    def end(self, stretch: Attempt, mark: marks.Running) -> None:
        stretch.last = mark.r
        if stretch.outcome == "unfinished":
            if not stretch.sharers and stretch.name not in mark.ids:  # it gave way: to its cases, or to wait its turn
                stretch.type = "harness"
            stretch.sharers = stretch.sharers or (stretch.name,)
            for name in stretch.sharers:
                self._shared[name] = [*self._shared.get(name, ())[-_MAX_STRETCHES:], stretch]
        self._shared = {name: each for name, each in self._shared.items() if name in mark.ids}

    def begin(self, stretch: Attempt, mark: marks.Running) -> None:
        stretch.call_at, self.have_begun = stretch.start, True
        if mark.ids[1:] or stretch.name in self._shared or stretch.name.endswith(marks.CUT):
            stretch.sharers = tuple(mark.ids)

    def conclude(self, mark: marks.Concluded, t: float, current: Attempt | None, so_far: AttemptList) -> Attempt:
        """Returns the test, which is either the current stretch or a new one without figures."""
        names = (current.sharers or (current.name,)) if current else ()
        name = next((each for each in names if marks.stands_for(each, mark.id)), mark.id)
        was_running = name in names and not mark.whole_process
        test = current
        if test is None or test.sharers or not was_running or test.outcome != "unfinished":
            stretches = [*self._shared.pop(name, ()), current] if current and was_running else []
            # Those whose ends are heard of together keep their order.
            start = max(
                t - (mark.seconds or 0),
                *(each.start for each in self.without_figures.part(len(self.without_figures) - 1)),
                0,
            )
            test = Attempt("test", mark.id, start, is_whole=mark.whole_process)
            test.call_at, test.forked_status = start, None if was_running else mark.status
            test.stretches = list(so_far) if mark.whole_process else stretches
            self.without_figures.recent.append(test)
            if was_running and current and current.name == mark.id:
                current.outcome = mark.outcome
        test.outcome, test.told_seconds = mark.outcome, mark.seconds
        if was_running and mark.status and mark.outcome == "failed":  # a child died, and the worker goes on
            test.forked_status = mark.status
        elif was_running and mark.status:
            self.told_status = mark.status
        return test
