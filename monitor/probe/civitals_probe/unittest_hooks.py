"""Maps what a unittest suite does to the recorder's boundaries.

As under pytest, a shared fixture is set up in the first test that needs it, and torn down in the last. A test ends
only when the suite moves on, since its attributes live until then.
"""

from __future__ import annotations

import contextlib
import os
import sys
import threading
import unittest
from typing import Any, Callable, Iterator, Optional

from .portable_calls import PortableCalls
from .portable_recorder import PortableRecorder
from .project_settings import project_settings
from .safe_names import text
from .session import close_session, open_session
from .unittest_parts import Parts
from .unpatched import FIRST_THREAD, unpatched

_After = Optional[Callable[[], object]]


def renamed(name: str) -> str:
    """A driver starts each file as `__main__`, which would tell nothing."""
    if name.partition(".")[0] != "__main__":
        return name
    main = sys.modules["__main__"]
    module = getattr(main.__spec__, "name", None) or getattr(main, "__file__", "__main__").rpartition(os.sep)[2]
    return name.replace("__main__", module[:-3] if module.endswith(".py") else module, 1)


def tests_in(suite: Any) -> Iterator[Any]:
    """Not by iterating over it: a suite's own way may be lazy, and be used up by that."""
    if isinstance(suite, unittest.BaseTestSuite):
        for each in suite._tests:
            yield from tests_in(each)
    elif suite is not None:
        yield suite


def import_folder(tests: list[Any]) -> str:
    """Where their modules were imported from, if that is one folder which `python -m unittest` would not look in."""
    folders = set()
    for name in {type(each).__module__ for each in tests}:
        file = getattr(sys.modules.get(name), "__file__", None)
        if isinstance(file, str) and name.partition(".")[0] not in ("unittest", "doctest"):
            depth = renamed(name).count(".") + 1 + (os.path.basename(file) == "__init__.py")
            folders.add(os.path.abspath(os.path.join(file, *[os.pardir] * depth)))
    folders = {each for each in folders if not each.endswith(("site-packages", "dist-packages"))}
    with contextlib.suppress(OSError, ValueError):  # the working folder is gone, or on another drive
        folders = {os.path.relpath(each) for each in folders} - {os.curdir}
        return text(folders.pop()) if len(folders) == 1 else ""
    return ""


def _listed(result: object, name: str) -> int:
    """The result of a Django worker passes them on, and keeps no lists."""
    found = getattr(result, name, None)
    return len(found) if isinstance(found, list) else 0


def _planned() -> list[Any]:
    frame, outermost = sys._getframe(), None
    while frame.f_back:
        frame = frame.f_back
        if frame.f_code is unittest.TestSuite.run.__code__:
            outermost = frame.f_locals["self"]
    return list(tests_in(outermost))


class SuiteHooks:
    def __init__(self) -> None:
        self.events: dict[str, Callable[..., object]] = {
            "_tearDownPreviousClass": self._leave_class,
            "_handleModuleFixture": self._change_module,
            "_handleModuleTearDown": self._leave_module,
            "_handleClassSetUp": self._enter_class,
            "_createClassOrModuleLevelException": self._fixture_raised,
            "startTestRun": self._start_run,
            "stopTestRun": self._stop_run,
            "part": self._part,
            "finish": lambda after: after(),
            "escaped": self._escaped,
        }
        self._recorder: PortableRecorder | None = None
        self._result: Any = None  # of the suite that is recorded; one that a test runs has another
        self._main_thread = {FIRST_THREAD, threading.main_thread().ident}  # gevent changes the second
        self._parts: Parts | None = None
        self._troubles = self._skips = 0  # in the result, when the test began
        self._awaited: Any = None  # the test for whose module the suite is preparing
        self._fixtures: dict[str, str] = {}  # names by scope
        self._has_raised = False
        self._run: Any = None  # the result of the outermost run, whose suite need not be a TestSuite
        self._is_suiteless = False

    def _start_run(self, result: Any) -> None:
        if self._run is None and self._result is None and PortableCalls.thread_id() in self._main_thread:
            self._run = result

    def _stop_run(self, result: Any) -> None:
        if result is self._run:
            self._run, recorder = None, self._recorder_of(result)
            if recorder:
                self._end_test(recorder)
                self._close(recorder, int(self._count_troubles() > 0))

    def _recorder_of(self, result: Any) -> PortableRecorder | None:
        return self._recorder if result is self._result and self._recorder and not self._recorder.silenced else None

    def _open(self, result: Any) -> None:
        self._recorder = recorder = open_session("unittest")
        if recorder:
            self._result = result
            recorder.credit_new_threads("harness", "the tests' imports")
            planned = _planned()
            recorder.mark("plan", tests=len(planned), root=import_folder(planned))
            if recorder.guard:
                recorder.guard.list_tests([text(renamed(each.id())) for each in planned if hasattr(each, "id")])
            settings = project_settings(os.getcwd())
            if settings:
                recorder.mark("settings", **settings)

    def _close(self, recorder: PortableRecorder, status: int | None) -> None:
        self._recorder = self._result = self._awaited = self._parts = None
        self._fixtures, self._is_suiteless = {}, False
        close_session()
        recorder.end_session(status)

    def _escaped(self, error: BaseException) -> None:
        if self._recorder:
            if isinstance(error, KeyboardInterrupt):
                self._recorder.interrupted_by(error)
            self._recorder.set_outcome("failed")
            self._close(self._recorder, None)

    def _begin_test(self, recorder: PortableRecorder, test: Any) -> None:
        if not (self._parts and self._parts.is_of(test) and not self._parts.has_run):
            self._end_test(recorder)
            self._parts, self._troubles = Parts(recorder, test, self._escaped), self._count_troubles()
            self._skips = self._count_skips()
            recorder.start_test(renamed(test.id()), None)

    def _count_troubles(self) -> int:
        return _listed(self._result, "errors") + _listed(self._result, "failures")

    def _count_skips(self) -> int:
        return _listed(self._result, "skipped")

    def _end_test(self, recorder: PortableRecorder) -> None:
        if self._parts and not self._parts.has_run:  # its class runs it in a way of its own
            if self._count_troubles() > self._troubles:
                recorder.set_outcome("failed")
            elif self._count_skips() > self._skips:
                recorder.set_outcome("skipped")
        self._parts = None
        recorder.end_test()

    def _part(self, original: object, outcome: Any, case: Any) -> object:
        is_of_the_run = (
            self._run is not None and outcome.result is self._run and PortableCalls.thread_id() in self._main_thread
        )
        if is_of_the_run and self._result is None:
            with unpatched():
                self._open(self._run)
            self._is_suiteless, self._run = True, self._result
        is_new = not (self._parts and self._parts.is_of(case)) and type(case).__name__ != "_SubTest"
        if is_of_the_run and self._is_suiteless and is_new and self._recorder and not self._recorder.silenced:
            self._begin_test(self._recorder, case)
        if self._recorder and self._parts and self._parts.is_rerun(outcome, case):
            self._begin_test(self._recorder, case)
        return self._parts and self._parts.watch(original, outcome, case)

    def _leave_class(self, test: Any, result: Any) -> _After:
        is_alone = PortableCalls.thread_id() in self._main_thread  # tests on other threads would share the process
        if self._result is None and test is not None and is_alone and hasattr(result, "errors"):
            with unpatched():
                self._open(result)
        recorder = self._recorder_of(result)
        if recorder is None or type(test) is getattr(result, "_previousTestClass", None):
            return None
        return self._tear_down(recorder, "class")

    def _change_module(self, test: Any, result: Any) -> _After:
        recorder, before = self._recorder_of(result), getattr(result, "_previousTestClass", None)
        if recorder is None or type(test).__module__ == getattr(before, "__module__", None):
            return None
        self._awaited = test
        return lambda: self._be_ready(recorder, "module")

    def _leave_module(self, result: Any) -> _After:
        """On the way to another module, or as the very last thing."""
        recorder = self._recorder_of(result)
        if recorder is None:
            return None
        test, self._awaited, torn_down = self._awaited, None, self._tear_down(recorder, "module")

        def after() -> None:
            torn_down()
            self._end_test(recorder)
            if test is None:
                self._close(recorder, int(self._count_troubles() > 0))
                return
            module = sys.modules.get(type(test).__module__)
            if _has_own(module, "setUpModule") or _has_own(module, "tearDownModule"):
                self._set_up(recorder, test, f"{type(test).__module__}.setUpModule", "module")

        return after

    def _enter_class(self, test: Any, result: Any) -> _After:
        recorder, kind = self._recorder_of(result), type(test)
        if recorder is None or getattr(result, "_moduleSetUpFailed", False):
            return None
        is_new, is_skipped = kind is not result._previousTestClass, getattr(kind, "__unittest_skip__", False)
        if is_new and not is_skipped and (_has_own(kind, "setUpClass") or _has_own(kind, "tearDownClass")):
            self._set_up(recorder, test, f"{kind.__module__}.{kind.__qualname__}.setUpClass", "class")
            return lambda: self._be_ready(recorder, "class", test)
        if is_new or not getattr(kind, "_classSetupFailed", False):
            self._begin_test(recorder, test)
            self._note_skip(recorder, test)
        return None

    def _note_skip(self, recorder: PortableRecorder, test: Any) -> None:
        method = getattr(type(test), getattr(test, "_testMethodName", ""), None)
        if any(getattr(each, "__unittest_skip__", False) for each in (type(test), method)):
            recorder.set_outcome("skipped")

    def _set_up(self, recorder: PortableRecorder, test: Any, name: str, scope: str) -> None:
        self._begin_test(recorder, test)
        self._fixtures[scope], self._has_raised = text(renamed(name)), False
        recorder.credit_threads_to_test()
        recorder.measured_mark("fixture", name=self._fixtures[scope], scope=scope)

    def _be_ready(self, recorder: PortableRecorder, scope: str, test: Any = None) -> None:
        if scope in self._fixtures:
            recorder.measured_mark("fixture_ready", failed=self._has_raised)
            recorder.credit_new_threads("fixture", self._fixtures[scope])
            if test is not None:
                self._note_skip(recorder, test)

    def _tear_down(self, recorder: PortableRecorder, scope: str) -> Callable[[], object]:
        name = self._fixtures.pop(scope, None)
        if name is None:
            return lambda: None
        if self._parts:
            self._parts.enter("teardown")
        recorder.tear_down_fixture(name, scope)
        return lambda: recorder.mark("fixture_done", name=name, scope=scope)

    def _fixture_raised(self, result: Any, error: BaseException, *_: object) -> None:
        recorder = self._recorder_of(result)
        if recorder and recorder.guard and recorder.guard.error:
            recorder.free_what_was_taken(error)
            recorder.guard.error = None
        if recorder and self._parts:
            self._has_raised = True
            self._parts.raised(error)


def _has_own(holder: object, method: str) -> bool:
    found = getattr(holder, method, None)
    return found is not None and getattr(found, "__module__", None) != "unittest.case"
