"""Ends one test: with an error that its probe raises, then by ending its children, and at last its process."""

import contextlib
import math
import os
import signal
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from civitals.monitor.diagnosis.advice.guard_words import why_it_was_ended
from civitals.monitor.model.marks import Guarded
from civitals.monitor.model.readings import Member
from civitals.monitor.probe.civitals_probe.guard import SIGNAL
from civitals.monitor.run.guard import children
from civitals.monitor.run.guard.never_ran import with_the_rest
from civitals.monitor.run.guard.pause import paused
from civitals.monitor.run.guard.running_tests import RunningTest, RunningTests, State
from civitals.monitor.run.process_ancestry import send
from civitals.monitor.run.process_sizes import ProcessSizes
from civitals.monitor.sources.process import is_alive, read_stat, signal_set

_LEAST_GRACE, _MOST_GRACE, _GRACE_FOR_MEMORY = 3.0, 30.0, 10.0
_SECONDS_TO_ASK = 0.3  # until then, the error is raised only under the test's own code
_SECONDS_FOR_CHILDREN = 1.0
_SECONDS_TO_STOP, _SECONDS_FOR_OUTPUT = 0.005, 0.3  # one that takes longer is in the kernel, and runs no test there


class Means(NamedTuple):
    tests: RunningTests
    processes: ProcessSizes
    say: Callable[[str], None]
    step_entry: str | None


class Ending:
    """Each step is taken only after a fresh look has shown that the same stretch of the same test is running."""

    def __init__(self, test: RunningTest, mark: Guarded, means: Means) -> None:
        self.test, self.mark, self._means = test, mark, means
        self.may_begin = True  # false while its stacks are taken
        self._grace = _GRACE_FOR_MEMORY
        if mark.measure == "time":
            self._grace = max(_LEAST_GRACE, min(_MOST_GRACE, mark.limit / 2))
        self._began: float | None = None
        self._children: set[Member] = set()
        self._terminated: set[Member] = set()
        self._spared: set[int] = set()
        self._kill_at = math.inf  # whatever is left of the children
        self._is_certain = self._is_over = False
        self._urgency = -1

    @property
    def is_done(self) -> bool:
        return self._is_over and (self._kill_at == math.inf or not self._children)

    def advance(self, is_urgent: bool) -> None:
        now, state = time.monotonic(), self._means.tests.again(self.test)
        is_running = self.test.is_still(state) and is_alive(self.test.state.pid, self.test.start_tick)
        if state and (state.pid, state.raised) == self.test.key:  # not an earlier stretch of the same test
            self._become_certain()
            self._spared = set(state.spared)
            self._children = {each for each in self._children if each.pid not in self._spared}
        if self._is_over or not is_running or (state and state.is_debugged and self.mark.measure == "time"):
            self._wind_up(state, now)
        elif self.may_begin:
            self._escalate(now, is_urgent)

    def abandon(self) -> None:
        """The command has ended."""
        self.advance(False)
        if self._is_certain:
            self._find_orphans()
            children.end(self._children, signal.SIGKILL)

    def _become_certain(self) -> None:
        if not self._is_certain:
            self._is_certain = True
            self._means.say(f"ended {self.test.state.test}: {why_it_was_ended(self.mark)}")

    def _escalate(self, now: float, is_urgent: bool) -> None:
        is_first, self._began = self._began is None, self._began or now
        waited, processes = now - self._began, self._means.processes
        processes.members(afresh=is_first)
        self._children.update(it for it in children.children_of(self.test, processes) if it.pid not in self._spared)
        if self.test.stem is None:
            self._end_its_process()
            return
        urgency = 2 if waited > self._grace * 2 / 3 else int(waited > _SECONDS_TO_ASK or is_urgent)
        if urgency != self._urgency:
            self._urgency = urgency
            self._order()
        if SIGNAL in signal_set(self.test.state.pid, b"SigCgt") and self._means.tests.is_current(self.test):
            send(SIGNAL, [self.test.state.pid])
        own = processes.resident(self.test.state.pid) - self.test.state.memory if is_urgent else 0
        if is_urgent and processes.total(self._children) > own:
            self._end_children(signal.SIGKILL)
        elif waited > self._grace or (is_urgent and not is_first):
            self._end_its_process()
        elif waited > _SECONDS_FOR_CHILDREN:
            self._end_children(signal.SIGKILL if waited > self._grace / 2 else signal.SIGTERM)

    def _order(self, is_killed: bool = False) -> None:
        assert self.test.stem
        fields = {key: value for key, value in msgspec.to_builtins(self.mark).items() if key not in ("k", "t", "r")}
        message = f"civitals ended this test: {why_it_was_ended(self.mark)}"
        order = {"stretch": self.test.key, "urgency": self._urgency, "message": message, "mark": fields}
        scratch = self.test.stem.with_suffix(".new")
        scratch.write_bytes(msgspec.json.encode(order | {"is_killed": is_killed}))
        os.replace(scratch, self.test.stem.with_suffix(".order"))

    def _end_children(self, number: signal.Signals) -> None:
        """While its process stands still, or the test might pass on without them before it has had its error."""
        due = self._children - self._terminated if number == signal.SIGTERM else self._children
        if any(is_alive(each.pid, each.start_tick) for each in due):
            with self._stopped() as is_still:
                if is_still:
                    self._terminated |= due
                    children.end(due, number)

    def _end_its_process(self) -> None:
        pid = self.test.state.pid
        with self._stopped() as is_still:
            if not is_still:
                return
            self._find_orphans()
            self.test.add_mark(with_the_rest(replace(self.mark, t=time.monotonic(), is_killed=True), self.test))
            if self.test.stem:
                self._order(is_killed=True)
            self._become_certain()
            is_deaf = any(signal.SIGTERM in signal_set(pid, each) for each in (b"SigCgt", b"SigIgn", b"SigBlk"))
            children.end(self._children, signal.SIGKILL)
            send(signal.SIGKILL if is_deaf else signal.SIGTERM, [pid])
            self._is_over = True

    @contextlib.contextmanager
    def _stopped(self) -> Iterator[bool]:
        """Says whether it is still at the same place. If it is not, it goes on unharmed."""
        pid, deadline = self.test.state.pid, time.monotonic() + _SECONDS_TO_STOP
        with paused(pid):
            while (stat := read_stat(pid)) and stat.state not in "TtZ" and time.monotonic() < deadline:
                time.sleep(0.001)
            if self.test.framework.guard_ends == "run":  # the line that says it has passed may be on its way
                self._means.tests.wait_for_the_output(_SECONDS_FOR_OUTPUT)
            yield is_alive(pid, self.test.start_tick) and self._means.tests.is_current(self.test)

    def _find_orphans(self) -> None:
        if entry := self._means.step_entry:
            self._children.update(children.orphans_of(self.test, entry))

    def _wind_up(self, state: State | None, now: float) -> None:
        """Its teardown gets a moment to stop the children in its own way."""
        self._is_over = True
        if not self._is_certain:
            self._children = set()
        elif self._kill_at == math.inf:
            self._kill_at = now + 2 * _SECONDS_FOR_CHILDREN
            self._find_orphans()
        its = self.test.state
        is_tearing_down = state and state.test and (state.pid, state.attempt) == (its.pid, its.attempt)
        self._children = {each for each in self._children if is_alive(each.pid, each.start_tick)}
        if now >= self._kill_at:
            children.end(self._children, signal.SIGKILL)
            self._children = set()
        elif not is_tearing_down or now > self._kill_at - _SECONDS_FOR_CHILDREN or self.mark.measure == "memory":
            children.end(self._children - self._terminated, signal.SIGTERM)
            self._terminated |= self._children
