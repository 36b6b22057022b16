"""Follows the parts of one unittest test: setUp, the method, its subtests, tearDown and the clean-ups."""

from __future__ import annotations

import unittest
import weakref
from typing import Any, Callable

from .debug import log_fault
from .portable_recorder import PortableRecorder
from .safe_names import subtest_name


class Parts:
    def __init__(self, recorder: PortableRecorder, test: object, interrupted: Callable[[BaseException], None]) -> None:
        self.has_run = False
        self._recorder, self._interrupted = recorder, interrupted
        self._test = id(test)  # holding it would keep its attributes alive
        self._phase = "setup"
        self._outcome: Callable[[], object] | None = None  # unittest makes one each time that it runs a test

    def is_of(self, test: object) -> bool:
        return id(test) == self._test

    def is_rerun(self, outcome: Any, case: object) -> bool:
        """Its class has a `run` that tries again."""
        is_another = self._outcome is not None and self._outcome() is not outcome
        return is_another and self.is_of(case) and outcome.result is not None and not self._recorder.silenced

    def enter(self, phase: str) -> None:
        if phase != self._phase:
            self._phase = phase
            self._recorder.start_phase(phase)

    def watch(self, original: Any, outcome: Any, case: Any) -> _Part | _GuardedPart | None:
        """What to use in place of unittest's own context manager."""
        is_subtest = type(case).__name__ == "_SubTest"
        if not self.is_of(case.test_case if is_subtest else case) or self._recorder.silenced:
            return None
        if not is_subtest:
            if self.has_run:
                self.enter("call" if self._phase == "setup" and outcome.success else "teardown")
            self.has_run, self._outcome = True, self._outcome or weakref.ref(outcome)
        part = _Part(original, lambda error: self._ended(error, outcome, case if is_subtest else None))
        return _GuardedPart(part, self._recorder, outcome, is_subtest) if self._recorder.guard else part

    def _ended(self, error: BaseException | None, outcome: Any, subtest: Any) -> None:
        recorder = self._recorder
        if recorder.silenced:  # it has forked
            return
        if isinstance(error, KeyboardInterrupt):
            self._interrupted(error)
        elif outcome.expecting_failure and (error or subtest is None):
            recorder.set_outcome("skipped" if error or outcome.expectedFailure else "failed")
        elif error and type(error).__name__ != "_ShouldStop":
            self.raised(error, subtest)
        if subtest is not None:
            recorder.allocators.end_subtest(lambda: _name_of(subtest))

    def raised(self, error: BaseException, subtest: Any = None) -> None:
        recorder = self._recorder
        if not isinstance(error, unittest.SkipTest):
            recorder.set_outcome("failed")
            recorder.note_exception(None)
            recorder.failed_with(error, subtest="" if subtest is None else _name_of(subtest))
        elif subtest is None:
            recorder.set_outcome("skipped")
            if isinstance(error.__context__, RuntimeError):
                recorder.note_gpu_error(error.__context__)


def _name_of(subtest: Any) -> str:
    return subtest_name(subtest._message, subtest.params)


class _Part:
    def __init__(self, original: Any, ended: Callable[[BaseException | None], None]) -> None:
        self._original, self._ended = original, ended

    def __enter__(self) -> object:
        return self._original.__enter__()

    def __exit__(self, *raised: Any) -> object:
        try:
            self._ended(raised[1])
        except Exception:
            log_fault()
        return self._original.__exit__(*raised)


class _GuardedPart:
    """Once the guard has raised its error, the test fails whatever it does with that, and no later subtest runs."""

    def __init__(self, part: _Part, recorder: PortableRecorder, outcome: Any, is_subtest: bool) -> None:
        self._part, self._recorder, self._outcome, self._is_subtest = part, recorder, outcome, is_subtest

    def __enter__(self) -> object:
        return self._part.__enter__()

    def __exit__(self, *raised: Any) -> object:
        guard = self._recorder.guard
        if not (guard and guard.error) or isinstance(raised[1], KeyboardInterrupt):
            return self._part.__exit__(*raised)
        if self._is_subtest:
            self._part.__exit__(unittest.case._ShouldStop, unittest.case._ShouldStop(), None)  # type: ignore[attr-defined]
            raise guard.error
        self._recorder.free_what_was_taken(raised[1])
        error, guard.error, self._outcome.expecting_failure = guard.error, None, False
        self._part.__exit__(type(error), error, error.__traceback__ or raised[2])
        return True
