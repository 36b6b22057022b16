"""Ties the tests that the output names to their processes, and writes their marks."""

import contextlib
import itertools
import math
import time
from collections import defaultdict, deque
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from civitals.monitor.frameworks import FRAMEWORKS, framework_of
from civitals.monitor.frameworks.framework import UNPROBED, UNTIED
from civitals.monitor.frameworks.output_dispatch import OutputDispatch
from civitals.monitor.model import marks
from civitals.monitor.model.kinds import kind_of
from civitals.monitor.model.readings import Member
from civitals.monitor.readers.build_targets import source_of
from civitals.monitor.readers.running_tests import Closed, Ended, Heard, Lane
from civitals.monitor.run.output.child_processes import ChildProcesses
from civitals.monitor.run.output.mark_writer import MarkWriter, printed
from civitals.monitor.run.output.untied_tests import UntiedTests
from civitals.monitor.sources.process import read_stat
from civitals.monitor.timeline.worker import START_TIME_RESOLUTION

_LATE_SECONDS = 0.02
_MAX_TIED = 20_000
_MAX_IN_PASSING = 200
_NEAR_THE_END = 32 << 10  # bytes


class Guardable(NamedTuple):
    """A running test whose process is known."""

    framework: str
    test: str
    number: int  # the next test of that process has another
    member: Member
    since: float
    add_mark: Callable[[marks.Guarded], None]


class ProcessMatching:
    def __init__(self, path: Path, may_reset_peak: bool) -> None:
        self.dispatch = OutputDispatch(live=True)
        self._tests = self.dispatch.running_tests
        self._path, self._may_reset_peak = path, may_reset_peak
        self._family = ChildProcesses()
        self._numbers, self._guard_numbers = itertools.count(2), itertools.count(1)
        self._tied: dict[Lane, MarkWriter] = {}
        self._untied, self._unprobed = UntiedTests(0, UNTIED, self.dispatch), UntiedTests(1, UNPROBED, self.dispatch)
        self._unwritten: list[marks.Mark] = []
        self._current = -1
        self._planned = self._bytes = self._loose_at = self._in_passing = self._listed_at = 0
        self._is_filtered = False
        self.guardable: dict[Lane, Guardable] = {}  # the guard's thread reads this, and adds to the next
        self._of_the_guard: deque[tuple[MarkWriter, marks.Guarded]] = deque()
        self._unsettled_since = math.inf
        self._loose: tuple[Heard, float] | None = None  # the last message of no test, and when

    def feed(self, chunk: bytes, stream: int, came_at: float) -> None:
        self._unsettled_since = min(self._unsettled_since, came_at)
        self._bytes += len(chunk)
        self._yield_to_a_probe()
        before = len(self._tests.events)
        self.dispatch.feed(chunk, stream)
        for event in self._tests.events[before:]:
            if isinstance(event, Heard) and event.lane is None:
                self._loose_at = self._bytes
                if event.message.kind == "alloc_failure" and self._in_passing < _MAX_IN_PASSING:
                    self._in_passing += 1
                    mark = printed(event, came_at, time.monotonic())
                    self._add_untied(self._untied, [replace(mark, in_passing=True)])

    def _yield_to_a_probe(self) -> None:
        """Surefire names a class before the probe in its JVM has made a mark."""
        if not self._tests.is_probed and self._finds_a_probe():
            self._tests.is_probed = True
            for lane in [each for each in self._tests.lanes if framework_of(each.framework).has_a_heap]:
                self._tests.drop(lane)

    def _finds_a_probe(self) -> bool:
        with contextlib.suppress(OSError):
            changed, before = self._path.parent.stat().st_mtime_ns, self._listed_at
            self._listed_at = changed if time.time_ns() - changed > 50_000_000 else 0  # file times are coarse
            return changed != before and any(self._path.parent.glob("[0-9]*.marks"))
        return False

    @property
    def pause(self) -> float | None:
        """How soon it has to look again, even if nothing is printed."""
        if any(each.is_watching for each in self.dispatch.readers.values()):
            return 0.05
        return min(filter(None, (self._untied.pause, self._unprobed.pause)), default=None)

    def settle(self, is_over: bool = False) -> None:
        """Call it when all the output so far has been fed: the readings are taken now."""
        if self._unprobed.waiting_since:
            self._yield_to_a_probe()
        self.dispatch.pause()
        while self._of_the_guard:
            writer, mark = self._of_the_guard.popleft()
            self._add(writer, [mark])
        self._family.forget()
        ties = {} if is_over else self._look()
        now, events, stirred = time.monotonic(), self._tests.events, self._tests.stirred
        self._tests.events, self._tests.stirred = [], set()
        ended: defaultdict[Lane, list[Ended]] = defaultdict(list)
        heard: defaultdict[Lane, list[Heard]] = defaultdict(list)
        of_nobody: list[Ended] = []
        for event in events:
            if isinstance(event, Ended):
                (ended[event.lane] if event.lane in self._tied else of_nobody).append(event)
                self._loose = None
            elif isinstance(event, Closed):
                if event.lane in self._tied:
                    self._update(event.lane, ended.pop(event.lane, []), heard.pop(event.lane, []), is_closed=True)
            elif isinstance(event, Heard) and event.lane is None and not kind_of(event.message.kind).is_death:
                self._loose = event, now
            elif isinstance(event, Heard) and event.lane:
                heard[event.lane].append(event)
        for lane, member in ties.items():
            self._tie(lane, member)
        for lane in (stirred | ties.keys() | heard.keys()) & self._tied.keys():
            self._update(lane, ended[lane], heard.pop(lane, []), is_closed=False)
        self._update_untied(of_nobody, [each for many in heard.values() for each in many], is_over)
        self._unsettled_since = math.inf
        self._write()
        self.guardable = {lane: it for lane in self._tied if (it := self._guardable(lane, now, bool(ended.get(lane))))}

    def _guardable(self, lane: Lane, now: float, has_ended_one: bool) -> Guardable | None:
        writer, running = self._tied[lane], self._tests.running_in(lane)
        ends, test = framework_of(lane.framework).guard_ends, self._tests.outer_of(lane) or next(iter(running), "")
        if not (ends and test and writer.member):
            return None
        before = self.guardable.get(lane)
        if before and (before.test, before.member) == (test, writer.member) and (ends == "test" or not has_ended_one):
            return before
        stat = read_stat(writer.member.pid) if ends == "test" else None
        since, number = stat.started + START_TIME_RESOLUTION if stat else now, next(self._guard_numbers)
        return Guardable(
            lane.framework, test, number, writer.member, since, lambda mark: self._of_the_guard.append((writer, mark))
        )

    def finish(self) -> None:
        self._yield_to_a_probe()
        self.dispatch.finish()
        self.settle(is_over=True)
        if self._loose and self._bytes - self._loose_at < _NEAR_THE_END:
            target = self.dispatch.failed_target
            mark = replace(printed(*self._loose, time.monotonic()), target=source_of(target) if target else "")
            self._add_untied(self._untied, [mark])
            self._write()

    def _look(self) -> dict[Lane, Member]:
        found: dict[Lane, Member] = {}
        closing = {each.lane for each in self._tests.events if isinstance(each, Closed)}
        free = [each for each, now in self._tests.lanes.items() if now and (each not in self._tied or each in closing)]
        for name, reader in self.dispatch.readers.items():
            untied = [each for each in free if each.framework == name]
            if untied or reader.is_watching:
                self._is_filtered = self._family.is_filtered()
                found |= reader.look(self._family, untied)
        closing = {each.lane for each in self._tests.events if isinstance(each, Closed)}
        taken = {each.member[:2] for lane, each in self._tied.items() if each.member and lane not in closing}
        return {} if self._is_filtered else {lane: member for lane, member in found.items() if member[:2] not in taken}

    def _tie(self, lane: Lane, member: Member) -> None:
        number, running = next(self._numbers), self._tests.running_in(lane)
        if number > _MAX_TIED or lane in self._tied:
            return
        names = {each.name for each in self._tied.values()}
        name = next(each for slot in itertools.count() if (each := f"{lane.framework}{slot}") not in names)
        writer = self._tied[lane] = MarkWriter(number, name, framework_of(lane.framework), member, self._may_reset_peak)
        reader = self.dispatch.readers[lane.framework]
        is_its_own = reader.A_PROCESS_A_TEST and running
        self._add(writer, writer.begin(self._tests.outer_of(lane) or running[0] if is_its_own else None))
        began_at = min(self._unsettled_since, self._untied.waiting_since.get(lane, math.inf))
        if running and not is_its_own and (reader.finds_tests_under_way or time.monotonic() - began_at > _LATE_SECONDS):
            self._add(writer, writer.come_late(running, counts_addresses=reader.finds_tests_under_way))

    def _update(self, lane: Lane, ended: list[Ended], heard: list[Heard], is_closed: bool) -> None:
        writer, t = self._tied.pop(lane) if is_closed else self._tied[lane], time.monotonic()
        self._add(writer, writer.update(ended, [] if is_closed else self._tests.running_in(lane)))
        self._add(writer, [printed(each, t, time.monotonic()) for each in heard])
        if is_closed:
            self._add(writer, writer.end())

    def _update_untied(self, ended: list[Ended], heard: list[Heard], is_over: bool) -> None:
        tests, now = self._tests, time.monotonic()
        free = [lane for lane, running in tests.lanes.items() if running and lane not in self._tied]
        if tests.planned > self._planned:
            self._planned = tests.planned
            self._add_untied(self._untied, [marks.Plan(now, self._planned)])
        for untied in (self._untied, self._unprobed):
            its = {name for name, each in FRAMEWORKS.items() if each.has_probe == (untied is self._unprobed)}
            lanes, its_ended = (
                [each for each in free if each.framework in its],
                [each for each in ended if each.lane.framework in its],
            )
            self._add_untied(untied, untied.update(lanes, its_ended, self._is_filtered, is_over))
            its_heard = [each for each in heard if each.lane and each.lane.framework in its]
            self._add_untied(untied, untied.tell(its_heard, may_wait=untied is self._unprobed and bool(tests.recalled)))
        if tests.told_failures:
            self._add_untied(self._unprobed, [marks.Tally(now, tests.told_failures)])
            tests.told_failures = 0

    def _add_untied(self, untied: UntiedTests, new: list[marks.Mark]) -> None:
        self._add(untied.writer, untied.with_header(new))

    def _add(self, writer: MarkWriter, new: list[marks.Mark]) -> None:
        if new and self._current != writer.number:
            self._current = writer.number
            self._unwritten.append(marks.Switch(new[0].t, writer.number))
        self._unwritten += new

    def _write(self) -> None:
        if self._unwritten:
            lines, self._unwritten = msgspec.json.Encoder().encode_lines(self._unwritten), []
            with self._path.open("ab") as file:
                file.write(lines)
            self._path.chmod(0o644)  # for a daemon of another user
