"""All that one log says of its tests and its troubles, in bounded room."""

import heapq
from collections import Counter
from datetime import datetime, timezone
from typing import NamedTuple

from civitals.monitor.explain.log_files import DAMAGE, Log
from civitals.monitor.model.report import AttemptResult
from civitals.monitor.readers import messages
from civitals.monitor.readers.ci_log import CiLog
from civitals.monitor.readers.pytest_log import LANE as PYTEST
from civitals.monitor.readers.pytest_log import heading_of
from civitals.monitor.readers.roster import Ended, Heard
from civitals.monitor.readers.scanner import Line, undecorated, without_escapes
from civitals.monitor.readers.transcript import Transcript

MAX_TESTS = 100_000  # that passed, and as many that didn't
_MAX_OF_A_KIND = 200


class Trouble(NamedTuple):
    heard: Heard
    passed_before: int  # tests
    failed_before: int


def seconds_between(first: Line | None, last: Line | None) -> float | None:
    start, end = time_of(first), time_of(last)
    return round(max(0.0, (end - start).total_seconds()), 3) if start and end else None


def time_of(line: Line | None) -> datetime | None:
    if line is None or line.stamp is None:
        return None
    whole, _, part = line.stamp.partition(".")
    try:
        return datetime.fromisoformat(f"{whole}.{part:0<6.6}").replace(tzinfo=timezone.utc)
    except ValueError:
        return None


class Story:
    def __init__(self, log: Log) -> None:
        self.name = log.name
        self.tests: list[AttemptResult] = []
        self.outcomes: Counter[str] = Counter()
        self.troubles: list[Trouble] = []
        self.slowest: list[tuple[float, str]] = []
        self.first: Line | None = None
        self.last: Line | None = None
        self.is_cut_off = False
        self._kinds: Counter[tuple[str, bool]] = Counter()
        self._by_heading: dict[str, list[str]] = {}
        transcript = Transcript(live=False)
        ci = transcript.readers[CiLog.RUNNER]
        assert isinstance(ci, CiLog)
        self.ci, self.roster = ci, transcript.roster
        self._read(log, transcript)
        self.troubles = [each._replace(heard=self._with_full_ids(each.heard)) for each in self.troubles]

    def _read(self, log: Log, transcript: Transcript) -> None:
        try:
            for chunk in log.chunks:
                self._note_times(chunk)
                transcript.feed(chunk)
                self._take_events()
        except DAMAGE:
            if self.first is None:
                raise
            self.is_cut_off = True
        transcript.finish()
        self._take_events()

    def _note_times(self, chunk: bytes) -> None:
        if self.first is None:
            lines = [undecorated(each) for each in without_escapes(chunk[:4096]).split(b"\n")]
            self.first = next((each for each in lines if each.stamp), lines[0])
        if self.first.stamp:
            lines = [undecorated(each) for each in without_escapes(chunk[-1024:]).rstrip().splitlines()[-3:]]
            self.last = next((each for each in reversed(lines) if each.stamp), self.last)

    def _take_events(self) -> None:
        events, self.roster.events = self.roster.events, []
        self.roster.stirred.clear()
        for event in events:
            if isinstance(event, Ended):
                self._add_test(event)
            elif isinstance(event, Heard):
                self._add_trouble(event)

    def _add_test(self, ended: Ended) -> None:
        seconds, outcome = ended.seconds, ended.outcome
        if seconds is None and ended.began and ended.began is not ended.line and outcome != "unfinished":
            seconds = seconds_between(ended.began, ended.line)
        self.outcomes[outcome] += 1
        if self.outcomes[outcome] <= MAX_TESTS // (1 if outcome == "passed" else 4):
            self.tests.append(
                AttemptResult(ended.test, outcome, seconds, None, None, None, None, False, None, ended.lane.runner)
            )
            if ended.lane == PYTEST and outcome != "passed":
                self._by_heading.setdefault(heading_of(ended.test), []).append(ended.test)
        if seconds:
            (heapq.heappush if len(self.slowest) < 5 else heapq.heappushpop)(self.slowest, (seconds, ended.test))
        if ended.status:
            self._add_trouble(
                Heard(messages.of_signal(-ended.status), ended.line, ended.lane, (ended.test,), ended.began)
            )

    def _add_trouble(self, heard: Heard) -> None:
        key = heard.message.kind, bool(heard.tests)
        self._kinds[key] += 1
        line = heard.line._replace(text=heard.line.text[:600])
        trouble = Trouble(heard._replace(line=line), self.outcomes["passed"], self.outcomes["failed"])
        if self._kinds[key] > _MAX_OF_A_KIND:  # the first ones and the last tell the story
            self.troubles.remove(
                next(
                    each for each in reversed(self.troubles) if (each.heard.message.kind, bool(each.heard.tests)) == key
                )
            )
        self.troubles.append(trouble)

    def _with_full_ids(self, heard: Heard) -> Heard:
        """pytest heads a traceback with less than the id, which may come only in the summary."""
        ids = self._by_heading.get(heard.tests[0]) if heard.lane == PYTEST and len(heard.tests) == 1 else None
        return heard._replace(tests=tuple(dict.fromkeys(ids))) if ids else heard
