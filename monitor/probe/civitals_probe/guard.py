"""The tests' side of --test-timeout and --test-memory.

`run` does the watching. This shows it what is running, in a file, and raises an error in the test when it orders that.
"""

from __future__ import annotations

import json
import os
import signal
import sys
from types import FrameType
from typing import Any, Callable

from . import exceptions
from .debug import log_fault
from .guard_asyncio import Cancellation
from .guard_threads import GrowingThreads
from .linux_calls import KeptFile, Real, read_file

SIGNAL = signal.SIGURG  # harmless, should a test have removed the handler
# What calls a test's own code, by module and function. Anywhere else, an error would break the framework.
_CALLERS = {
    "_pytest.runner": ("pytest_runtest_setup", "pytest_runtest_call", "pytest_runtest_teardown"),
    "unittest.case": ("_callSetUp", "_callTestMethod", "_callTearDown", "_callCleanup"),
    "unittest.async_case": ("_callSetUp", "_callTestMethod", "_callTearDown", "_callCleanup"),
    "unittest.suite": ("_handleClassSetUp", "_tearDownPreviousClass", "_handleModuleFixture", "_handleModuleTearDown"),
}
_MAX_FIXTURES = 50
_HARNESS = ("_pytest", "pluggy", "civitals_probe")
_DEBUGGERS = ("bdb", "pdb", "pydevd", "_pydevd_bundle")
_STANDARD_LIBRARY = (json.__file__.rpartition("/json/")[0] + "/", "<frozen ")


class EndedByGuard(BaseException):
    """`except Exception` doesn't catch it."""


class FixtureEndedByGuard(Exception):
    """unittest would let any other kind of error in setUpClass end the whole run."""


class Guard:
    def __init__(
        self, folder: str, about: dict[str, object], mark: Callable[..., None], threads: GrowingThreads
    ) -> None:
        """`about` has the fields of a `run.guard.running_tests.State` that never change."""
        self.error_class: type[BaseException] = EndedByGuard
        self.error: BaseException | None = None  # the one that was raised in this phase
        self.is_for_memory, self.threads = False, threads
        self._stem, self._mark = f"{folder}/{Real.getpid()}", mark
        self._file = KeptFile(self._stem + ".state", Real.OVERWRITE, tag=54)
        self._state: dict[str, Any] = {**about, "stretch": 0, "attempt": 0, "test": "", "since": 0.0}
        self._set_aside: list[tuple[str, float, int, tuple[float, int]]] = []
        self._cancelling: Cancellation | None = None
        try:
            if signal.getsignal(SIGNAL) == signal.SIG_DFL:
                signal.signal(SIGNAL, self._on_signal)
        except ValueError:  # not the main thread, so `run` will have to end the process
            pass

    def _show(self, **changes: object) -> None:
        self._state.update(changes)
        Real.pwrite(self._file.descriptor(), (Real.encode(self._state) + "\n").encode(), 0)

    def _begin_stretch(self, **changes: object) -> None:
        """An order holds for one stretch, so that it can never hit what comes next."""
        self._show(stretch=self._state["stretch"] + 1, **changes)

    def begin_test(self, test: str, memory: int, last_pid: int) -> None:
        self.error, self._set_aside, now = None, [], Real.now()
        fields = {"since": now, "memory": memory, "shared": "", "is_debugged": False, "began": (now, last_pid)}
        self._state["of_fixtures"], self._cancelling = [], None
        self.threads.begin_test()
        self._begin_stretch(pid=Real.getpid(), attempt=self._state["attempt"] + 1, test=test, **fields)

    def begin_teardown(self, read_memory: Callable[[], int]) -> None:
        """A test that was ended gets its limits anew, to clean up in."""
        if self._state.get("ended") == self._state["attempt"]:
            self.error = None
            self._begin_stretch(since=Real.now(), memory=read_memory())

    def begin_shared(self, name: str, memory: int, last_pid: int) -> None:
        """A shared fixture or a first import has limits of its own, and doesn't count against the test."""
        now, state = Real.now(), self._state
        growth = memory - state.get("memory", 0)
        self._set_aside.append((state.get("shared", ""), now - state["since"], growth, (now, last_pid)))
        self._begin_stretch(shared=name, since=now, memory=memory)

    def end_shared(self, memory: int, last_pid: int | None = None) -> None:
        """With `last_pid`, the processes that were started meanwhile are a fixture's."""
        if self._set_aside:
            (name, seconds, growth, began), now = self._set_aside.pop(), Real.now()
            if last_pid is not None and last_pid != began[1]:
                self._state["of_fixtures"] = [
                    *self._state.get("of_fixtures", ())[-_MAX_FIXTURES:],
                    (began, (now, last_pid)),
                ]
            self._begin_stretch(shared=name, since=now - seconds, memory=memory - growth)

    def end_test(self) -> None:
        self.error = None
        self._begin_stretch(test="")

    def end_session(self) -> None:
        self._begin_stretch(test="", since=Real.now(), is_leaving=True)

    def enter_debugger(self) -> None:
        self._show(is_debugged=True)

    def list_tests(self, tests: list[str], root: str = "") -> None:
        """So that `run` can say which never ran. Their ids start from `root`."""
        with open(self._stem + ".tests", "w", encoding="ascii") as file:
            file.write(Real.encode({"tests": tests, "root": root}))

    def share_orders_as(self, name: str) -> None:
        """For a controller, which knows its workers by name."""
        os.symlink(self._stem + ".order", f"{os.path.dirname(self._stem)}/{name}.order")

    def error_again(self) -> BaseException | None:
        """For a subtest, after which the test would go on."""
        return self.error and type(self.error)(*self.error.args)

    def _on_signal(self, number: int, frame: FrameType | None) -> None:
        __tracebackhide__ = True
        try:
            error = self._error_for(list(exceptions.with_callers(frame)))
        except Exception:
            error = None
            log_fault()
        if error:
            raise error

    def _error_for(self, frames: list[FrameType]) -> BaseException | None:
        state = self._state
        if state.get("pid") != Real.getpid():
            return None
        order = read_order(self._stem)
        if order.get("stretch") != [state["pid"], state["stretch"]]:
            return None
        if not state["test"]:  # the threads of a test that was ended may never finish
            awaits_threads = any((_module_of(it), it.f_code.co_name) == ("threading", "_shutdown") for it in frames)
            return EndedByGuard(order["message"]) if awaits_threads else None
        if order["mark"]["measure"] == "time" and any(_package_of(each) in _DEBUGGERS for each in frames):
            self.enter_debugger()
            return None
        callers = [at for at, each in enumerate(frames) if each.f_code.co_name in _CALLERS.get(_module_of(each), ())]
        if not (callers and _may_interrupt(frames[: callers[-1]], order["urgency"])):
            return None
        if any(_package_of(each) == "civitals_probe" for each in frames[: callers[0]]) or self._is_excused(
            order["mark"]
        ):
            return None
        if order["urgency"] < 2 and self._is_cleaning_up():
            return None
        is_in_a_fixture = _module_of(frames[callers[0]]) == "unittest.suite"
        error = (FixtureEndedByGuard if is_in_a_fixture else self.error_class)(order["message"])
        self.error, self.is_for_memory = error, order["mark"]["measure"] == "memory"
        if state.get("raised") != state["stretch"]:
            self._cancelling = Cancellation.of(frames, order["message"])
            stack = self._cancelling.awaiting if self._cancelling else []
            self._mark(**order["mark"], frames=exceptions.described(stack or frames))
            self._show(raised=state["stretch"], ended=state["attempt"], spared=_idle_pool_workers())
        return None if self._cancelling and self._cancelling.may_work(order["urgency"]) else error

    def _is_excused(self, mark: dict[str, Any]) -> bool:
        """What the threads of earlier tests have taken is not this one's growth."""
        theirs = self.threads.taken_by_earlier_tests() if (mark["measure"], mark["basis"]) == ("memory", "fixed") else 0
        if theirs:
            self._begin_stretch(memory=self._state["memory"] + min(theirs, mark["taken"]))
        return bool(theirs)

    def _is_cleaning_up(self) -> bool:
        """A `finally` or an `__exit__` is at work on our error."""
        handled = sys.exc_info()[1]
        return self.error is not None and handled is not None and self.error in (handled, handled.__context__)


def read_order(stem: str) -> dict[str, Any]:
    try:
        return dict(Real.decode(read_file(stem + ".order").decode()))
    except (FileNotFoundError, ValueError):
        return {}


def is_inside_a_test(folder: str, ancestors: list[int]) -> bool:
    """A session that a test starts is part of that test."""
    for pid in ancestors:
        try:
            if b'"test":""' not in read_file(f"{folder}/{pid}.state").partition(b"\n")[0]:
                return True
        except OSError:
            pass
    return False


def _module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def _package_of(frame: FrameType) -> str:
    return _module_of(frame).partition(".")[0]


def _is_not_the_harness(frame: FrameType) -> bool:
    return _package_of(frame) not in _HARNESS and _module_of(frame) != "unittest.case"


def _is_the_tests(frame: FrameType) -> bool:
    """The harness calls the standard library too."""
    file = frame.f_code.co_filename
    return _is_not_the_harness(frame) and (not file.startswith(_STANDARD_LIBRARY) or "-packages/" in file)


def _may_interrupt(inside: list[FrameType], urgency: int) -> bool:
    """At first only under the test's own code: anywhere else, it may be about to end by itself."""
    return urgency > 1 or any(map(_is_not_the_harness if urgency else _is_the_tests, inside))


def _idle_pool_workers() -> list[int]:
    """An executor starts its processes in whichever test first uses it, though a fixture may own it."""
    managers = list(getattr(sys.modules.get("concurrent.futures.process"), "_threads_wakeups", ()))
    found: list[int] = []
    for manager in managers:
        before_3_9: Any = getattr(manager, "_args", ())[1:3] or ({}, True)
        processes, work = (
            (manager.processes, manager.pending_work_items) if hasattr(manager, "processes") else before_3_9
        )
        found += [] if work else list(processes or ())
    return found[:500]
