"""Writes the marks that a probe would have, for a process whose tests are known from its output."""

import time
from collections.abc import Sequence

import msgspec

from civitals.monitor.frameworks.framework import Framework
from civitals.monitor.model import marks
from civitals.monitor.model.gpu_marks import GpuError
from civitals.monitor.model.readings import Member
from civitals.monitor.model.units import MIB
from civitals.monitor.readers.running_tests import Ended, Heard
from civitals.monitor.sources import unprobed_process
from civitals.monitor.sources.process import read_stat
from civitals.monitor.sources.stacks.frames import frame, working_folder

MOST_AT_ONCE = 64
_UNTIMED_SECONDS = 0.0005  # a framework rounds a quick test down to nothing
_NEGLIGIBLE = 0.1  # of the time since the last reading
_LITTLE_MEMORY = 16 * MIB


def concluded(ended: Ended, t: float) -> marks.Concluded:
    return marks.Concluded(t, ended.test, ended.outcome, ended.seconds, ended.status, ended.has_cases)


def printed(heard: Heard, at: float, t: float) -> marks.Printed:
    message, tests = heard.message, list(heard.tests[:MOST_AT_ONCE])
    here = working_folder("self")
    threads = [
        msgspec.structs.replace(each, frames=[frame(it.file, it.line, it.function, here) for it in each.frames])
        for each in (message.dump.stacks if message.dump else ())
    ]
    requested = message.dump and message.kind == "alloc_failure" and message.dump.requested
    figures = {"requested": requested} if requested else message.figures
    error = msgspec.convert({**message.gpu_error, "source": "output"}, GpuError) if message.gpu_error else None
    return marks.Printed(
        t,
        message.kind,
        message.cause,
        message.what,
        tests,
        at,
        figures,
        error,
        message.runtime,
        threads,
        (message.dump or message).at_once,
        message.whole_program,
    )


class MarkWriter:
    """With no `member`, it has the tests whose process is unknown."""

    def __init__(
        self, number: int, name: str, framework: Framework, member: Member | None, may_reset_peak: bool
    ) -> None:
        self.number, self.name, self.member = number, name, member
        self.shown: list[str] = []
        self._framework, self._may_reset_peak = framework, may_reset_peak
        self._read_at = time.monotonic()
        self._first_memory: int | None = None
        self._has_died = False

    def begin(self, test: str | None = None) -> list[marks.Mark]:
        """The process may have been started for that one `test`, and then all that it holds is the test's."""
        if self.member is None:
            return [
                marks.Header(self._read_at, 1, 0, [], framework=self._framework.name),
                marks.Named(self._read_at, self.name),
            ]
        stat = read_stat(self.member.pid)
        t = min(self._read_at, stat.started) if test and stat else self._read_at
        found: list[marks.Mark] = [
            unprobed_process.header_of(self.member.pid, self._framework.name, t),
            marks.Named(t, self.name),
        ]
        if limit := unprobed_process.address_limit_of(self.member.pid):
            found.append(marks.LimitChanged(t, limit))
        if test:
            self.shown = [test]
            found.append(marks.Running(t, unprobed_process.AT_BIRTH, [test], reset=True))
        return found

    def come_late(self, running: list[str], counts_addresses: bool) -> list[marks.Mark]:
        """They began a while before the first reading, so what that shows may be theirs or not."""
        reading = self._read()
        if reading is None or self.member is None:
            return []
        limit = counts_addresses and unprobed_process.address_limit_of(self.member.pid)
        # A block that is still being filled shows only in the address space.
        untouched = reading.virtual - max(limit.exempt, reading.reserved) if limit else 0
        if max(reading.peak_resident - reading.mapped_files, untouched) < _LITTLE_MEMORY:
            return []
        self.shown = [*running, marks.START_UP][:MOST_AT_ONCE]
        return [marks.Running(self._read_at, None, self.shown)]

    def update(self, ended: Sequence[Ended], running: list[str]) -> list[marks.Mark]:
        t, found = time.monotonic(), list[marks.Mark]()
        # While another test runs, the process goes on.
        cut_short = [each for each in ended if each.outcome == "unfinished" and not (running or each.has_cases)]
        wholes = [each for each in ended if each.has_cases]
        finished = [each for each in ended if each not in cut_short and each not in wholes]
        unseen = [each for each in finished if each.test not in self.shown and each.began]
        if self.member and sum((each.seconds or 0) + _UNTIMED_SECONDS for each in unseen) > _NEGLIGIBLE * (
            t - self._read_at
        ):
            # They came and went since the last reading, so what has changed may be any one's doing.
            found.append(marks.Running(t, None, [*self.shown, *(each.test for each in unseen)][:MOST_AT_ONCE]))
        found += [concluded(each, t) for each in finished]
        now = [each.test for each in cut_short] or running
        if finished or now != self.shown:
            reading = None if cut_short else self._read()
            reset = bool(
                self.member
                and reading
                and now
                and self._may_reset_peak
                and unprobed_process.reset_peak(self.member.pid)
            )
            if not (cut_short and now == self.shown):
                found.append(marks.Running(t, reading, now[:MOST_AT_ONCE], reset))
            self._read_at = t
        self.shown, self._has_died = now, bool(cut_short)
        return [*found, *(concluded(each, t) for each in (*cut_short, *wholes))]

    def _read(self) -> marks.Reading | None:
        reading = unprobed_process.reading_of(self.member) if self.member else None
        if reading and not self._framework.retained_memory_is_reliable:
            self._first_memory = self._first_memory or reading.memory
            return msgspec.structs.replace(reading, kept_by_malloc=max(0, reading.memory - self._first_memory))
        return reading

    def end(self) -> list[marks.Mark]:
        return [] if self._has_died else [marks.SessionEnd(time.monotonic(), None, None, [])]
