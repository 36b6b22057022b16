"""The tests that are running now, as their probes show them or the output names them."""

import contextlib
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import msgspec

from civitals.monitor.frameworks import framework_of
from civitals.monitor.frameworks.framework import Framework
from civitals.monitor.model.bounded_fields import Amount, Seconds, Text
from civitals.monitor.model.marks import Guarded
from civitals.monitor.run.output.reader_thread import ReaderThread
from civitals.monitor.run.process_sizes import ProcessSizes
from civitals.monitor.sources.mark_files import open_regular

_MAX_STATE_BYTES = 32 << 10
Moment = tuple[Seconds, Amount]  # with the last pid that had been given out


class State(msgspec.Struct):
    """What the probe's `Guard` writes."""

    pid: Amount
    framework: Text
    stretch: Amount  # a part of a test with limits of its own
    attempt: Amount
    test: Text  # empty between tests
    since: float
    memory: int = 0  # of its process, at that time
    shared: Text = ""  # the fixture, import or report that it is at
    began: Moment = (0.0, 0)
    of_fixtures: list[tuple[Moment, Moment]] = []  # the processes that were started in these times are not the test's
    spared: list[Amount] = []  # nor are these
    raised: Amount | None = None  # the last stretch in which the error was raised
    ended: Amount | None = None  # the attempt of that stretch
    is_debugged: bool = False
    is_leaving: bool = False
    pid_namespace: Text | None = None
    marks: Text = ""  # its mark file, without the ending
    dump_signal: Amount | None = None
    dump_descriptor: Amount | None = None


class RunningTest(NamedTuple):
    state: State
    start_tick: int
    add_mark: Callable[[Guarded], None]
    stem: Path | None = None  # of the files that it shares with its probe

    @property
    def key(self) -> tuple[int, int]:
        return self.state.pid, self.state.stretch

    def is_still(self, state: State | None) -> bool:
        return state is not None and (state.pid, state.stretch) == self.key

    @property
    def framework(self) -> Framework:
        return framework_of(self.state.framework)


class RunningTests:
    def __init__(self, folder: Path, reader: ReaderThread, processes: ProcessSizes) -> None:
        self.has_seen_one = False
        self._folder, self._reader, self._processes = folder, reader, processes
        self._namespace = os.readlink("/proc/self/ns/pid")
        self._finished: set[str] = set()
        self._levels: dict[tuple[int, int], int] = {}

    def now(self) -> list[RunningTest]:
        """With each probe that is between two tests."""
        found = [*self._probed(), *self._from_the_output()]
        self.has_seen_one |= bool(found)
        return found

    def again(self, test: RunningTest) -> State | None:
        """Its process may have moved on to another test, or ended."""
        if test.stem:
            return self._read(f"{test.stem.name}.state")
        return next((each.state for each in self._from_the_output() if each.key == test.key), None)

    def is_current(self, test: RunningTest) -> bool:
        return test.is_still(self.again(test))

    def wait_for_the_output(self, seconds: float) -> None:
        time.sleep(seconds)
        self._reader.catch_up()

    def _read(self, name: str) -> State | None:
        with contextlib.suppress(OSError, ValueError):
            descriptor = open_regular(self._folder, name, {0, os.geteuid()})
            try:
                return msgspec.json.decode(os.read(descriptor, _MAX_STATE_BYTES).partition(b"\n")[0], type=State)
            finally:
                os.close(descriptor)
        return None

    def _probed(self) -> list[RunningTest]:
        found = []
        for name in {each for each in os.listdir(self._folder) if each.endswith(".state")} - self._finished:
            state, stem = self._read(name), self._folder / name.removesuffix(".state")
            if state is None or state.pid_namespace != self._namespace:
                continue
            self.has_seen_one = True
            if member := self._processes.member(state.pid):
                found.append(RunningTest(state, member.start_tick, _appender(state.marks), stem))
            elif not os.path.exists(f"/proc/{stem.name}"):
                self._finished.add(name)
        return found

    def _from_the_output(self) -> list[RunningTest]:
        found, before = [], self._levels
        self._levels = {}
        for each in self._reader.guardable():
            pid, key = each.member.pid, (each.member.pid, each.number)
            is_its_own = framework_of(each.framework).guard_ends == "test"
            level = self._levels[key] = 0 if is_its_own else before.get(key) or self._processes.resident(pid)
            state = State(pid, each.framework, each.number, each.number, each.test, each.since, level)
            state.began = (0.0 if is_its_own else each.since, 0)
            found.append(RunningTest(state, each.member.start_tick, each.add_mark))
        return found


def _appender(stem: str) -> Callable[[Guarded], None]:
    """For a process that has been stopped, and can't write the mark itself."""

    def append(mark: Guarded) -> None:
        with contextlib.suppress(OSError):
            descriptor = os.open(stem + ".marks", os.O_WRONLY | os.O_APPEND | os.O_NOFOLLOW | os.O_NONBLOCK)
            with open(descriptor, "wb") as file:
                file.write(msgspec.json.encode(mark) + b"\n")

    return append
