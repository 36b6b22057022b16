"""Watches the running tests from a thread of `run`'s own, so that the guards need no agent."""

import threading
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

import msgspec

from civitals.monitor import faults
from civitals.monitor.model.protocol import StackTarget
from civitals.monitor.model.records import StacksTaken
from civitals.monitor.probe.civitals_probe.guard import SIGNAL
from civitals.monitor.run.guard.children import children_of
from civitals.monitor.run.guard.ending import Ending, Means
from civitals.monitor.run.guard.limits import PAUSE, Excess, MemoryLimits, TimeLimits
from civitals.monitor.run.guard.running_tests import RunningTest
from civitals.monitor.run.process_ancestry import send
from civitals.monitor.run.stack_dumps import take_stacks
from civitals.monitor.sources.process import read_stat

_SECONDS_FOR_STACKS, _MAX_STACKS = 3.0, 8
_SECONDS_TO_LEAVE = 2.0
_OVERSLEPT = 2.0  # the whole job was stopped, as by Ctrl-Z
_MAX_FAULTS = 20


class GuardThread:
    def __init__(
        self,
        times: TimeLimits | None,
        memory: MemoryLimits | None,
        means: Means,
        step: str,
        add_stacks: Callable[[StacksTaken], None],
    ) -> None:
        self._times, self._memory, self._means = times, memory, means
        self._step, self._add_stacks = step, add_stacks
        self._endings: dict[tuple[int, int], Ending] = {}
        self._unwatched: dict[tuple[int, int], float] = defaultdict(float)
        self._looked_at = time.monotonic()
        self._is_over = threading.Event()
        self._thread = threading.Thread(target=self._run, name="guard", daemon=True)
        self._thread.start()

    def finish(self) -> bool:
        """Whether there was any test to guard."""
        self._is_over.set()
        self._thread.join(_SECONDS_FOR_STACKS)
        return self._means.tests.has_seen_one

    def _run(self) -> None:
        failures = 0
        while not self._is_over.wait(self._memory.pause if self._memory else PAUSE):
            try:
                self._look()
            except Exception:
                reason, failures = faults.report("the guard failed"), failures + 1
                if failures == _MAX_FAULTS:
                    self._means.say(f"the tests are no longer guarded: {reason}")
                    return
        with faults.guard("the guard could not finish"):
            self._means.tests.now()
            for ending in self._endings.values():
                ending.abandon()

    def _look(self) -> None:
        everyone, processes = self._means.tests.now(), self._means.processes
        tests, excesses = [each for each in everyone if each.state.test], list[Excess]()
        if self._memory:
            sizes = (
                processes.resident(each.state.pid) + processes.total(children_of(each, processes)) for each in tests
            )
            growths = [(test, size - test.state.memory) for test, size in zip(tests, sizes, strict=True)]
            # A size that was read after its test had ended is the next one's.
            excesses += (each for each in self._memory.passed_by(growths) if self._means.tests.is_current(each.test))
        if self._times:
            self._leave_out_stops(tests)
            excesses += self._times.passed_by(tests, self._unwatched)
        for test, mark, _ in excesses:
            if test.key not in self._endings:
                ending = self._endings[test.key] = Ending(test, mark, self._means)
                if mark.measure == "time":
                    self._take_stacks(ending)
        urgent = {each.test.key for each in excesses if each.is_urgent}
        for key, ending in list(self._endings.items()):
            ending.advance(key in urgent)
            if ending.is_done and all(each.key != key for each in tests):
                del self._endings[key]
        for each in everyone:
            self._help_to_leave(each)

    def _leave_out_stops(self, tests: list[RunningTest]) -> None:
        """gdb, or Ctrl-Z."""
        before, self._looked_at = self._looked_at, time.monotonic()
        for state in (each.state for each in tests):
            lately = self._looked_at - max(before, state.since)
            if lately > _OVERSLEPT or ((stat := read_stat(state.pid)) and stat.state == "t"):
                self._unwatched[state.pid, state.attempt] += lately

    def _take_stacks(self, ending: Ending) -> None:
        """From outside, which shows the other threads and the children, and works in C code too."""
        test, state = ending.test, ending.test.state
        marks = Path(state.marks)
        targets = [
            StackTarget(state.pid, test.start_tick, f"{marks.name}.stacks", state.dump_signal, state.dump_descriptor)
            if test.stem
            else StackTarget(state.pid, test.start_tick, may_be_python=False, runs_native_tests=True)
        ]
        targets += [
            StackTarget(each.pid, each.start_tick, may_be_python=each.name.startswith(("python", "pytest")))
            for each in children_of(test, self._means.processes)[:_MAX_STACKS]
        ]

        def take() -> None:
            with faults.guard("a guarded test's stacks could not be taken"):
                self._add_stacks(take_stacks(self._step, targets, _SECONDS_FOR_STACKS, marks.parent, "timeout"))
            ending.may_begin = True

        ending.may_begin = False
        try:
            threading.Thread(target=take, name="guard-stacks", daemon=True).start()
        except RuntimeError:  # the test may have used up the threads
            ending.may_begin = True

    def _help_to_leave(self, probe: RunningTest) -> None:
        """Python waits at its exit for the threads that an ended test has left stuck."""
        state = probe.state
        if probe.stem and state.is_leaving and state.ended and time.monotonic() - state.since > _SECONDS_TO_LEAVE:
            message = "civitals stopped waiting for the threads of a test that it had ended"
            order = {"stretch": probe.key, "message": message}
            probe.stem.with_suffix(".order").write_bytes(msgspec.json.encode(order))
            send(SIGNAL, [state.pid])
