"""Writes a mark at each boundary of a test session, on any platform. It knows nothing of any one framework."""

from __future__ import annotations

import os
import sys
from typing import TYPE_CHECKING, Any

from . import exceptions, memory_messages
from .allocators import Allocators
from .portable_calls import PortableCalls
from .safe_names import text

if TYPE_CHECKING and sys.platform == "linux":
    from .guard import Guard
else:
    Guard = Any

FORMAT = 1
_OUTPUT_TAIL = 30_000  # characters
MODE_WHILE_BEHIND = 0o645  # of a file that lacks its latest marks; saying so this way takes no room


def file_stem(folder: str) -> str:
    return os.path.join(folder, f"{PortableCalls.getpid()}-{os.urandom(12).hex()}")


class PortableRecorder:
    """One per process. It measures no memory, which is left to the samples; Linux's `Recorder` adds that."""

    guard: Guard | None = None

    def __init__(self, folder: str, runner: str) -> None:
        self.silenced = self.forked = self.in_test = False
        self.is_loading = False  # conftest.py and the test files
        self.growing = False  # whether recent tests have each left memory behind
        self._outcome, self._test = "passed", ""
        self._raised_at: float | None = None
        self._begin(folder, runner)
        if sys.platform != "win32":
            os.register_at_fork(after_in_child=self._after_fork)

    def _begin(self, folder: str, runner: str) -> None:
        self._path = file_stem(folder) + ".marks"
        self.allocators = Allocators(self.mark, self._write)
        pid = PortableCalls.getpid()
        self.mark("header", format=FORMAT, pid=pid, lineage=[(pid, 0), (os.getppid(), 0)], runner=runner)

    def _after_fork(self) -> None:
        """A child forked between tests (`pytest --forked`) goes on writing to its parent's file."""
        self.forked = True
        self.silenced = self.silenced or self.in_test  # a test's child is part of that test

    def _write(self, line: str) -> None:
        descriptor = PortableCalls.open(self._path, PortableCalls.APPEND, 0o600)
        try:
            PortableCalls.write(descriptor, line.encode())
        finally:
            PortableCalls.close(descriptor)

    def mark(self, kind: str, /, **fields: object) -> None:
        self._write(PortableCalls.encode({"k": kind, "t": PortableCalls.now(), **fields}) + "\n")

    def measured_mark(self, kind: str, **fields: object) -> None:
        self.allocators.read()
        self.mark(kind, **fields, r=None)

    def start_test(self, test_id: str, time_limit: float | None) -> None:
        self.end_test()
        self.in_test, self._outcome, self._test = True, "passed", text(test_id)
        pid = PortableCalls.getpid() if self.forked else None
        self.measured_mark("test", id=self._test, reset=False, pid=pid, time_limit=time_limit)

    def start_phase(self, phase: str) -> None:
        self.mark(phase)

    def tear_down_fixture(self, name: str, scope: str) -> None:
        """The reading parts what the test has kept from what the fixture is about to free."""
        self.measured_mark("fixture_teardown", name=name, scope=scope)

    def end_test(self, captured: int = 0) -> None:
        if self.in_test:
            self.in_test, self._raised_at = False, None
            self.measured_mark("end", outcome=self._outcome)

    def set_outcome(self, outcome: str) -> None:
        if self._outcome != "failed":
            self._outcome = outcome

    def note_exception(self, holder: object) -> None:
        """Before the runner builds its report, which often sets off a collection of the garbage that took the room."""
        self.allocators.watch_traceback(holder, self._test)
        self._raised_at = PortableCalls.now() + 1e-6 if self.in_test else None  # some marks round their time

    def note_gpu_error(self, error: BaseException, output: str = "", subtest: str = "") -> bool:
        found = exceptions.gpu_error(error, output)
        if found is not None:
            self.allocators.read()
            self.mark("gpu_error", error=found, subtest=subtest, raised_at=self._raised_at)
        return found is not None

    def failed_with(self, error: BaseException, output: str = "", subtest: str = "", stdout: str = "") -> None:
        """`output` is what the test and its children wrote to stderr."""
        on_a_gpu = self.note_gpu_error(error, output, subtest)
        if self._note_shortage(error):
            return
        if exceptions.is_pytest_timeout(error):
            self.mark("timed_out", frames=exceptions.frames(error))
        quoted = memory_messages.first_in(exceptions.quoted_output(error))
        said = quoted or memory_messages.first_in("\n".join(each[-_OUTPUT_TAIL:] for each in (output, stdout)))
        if said and self.in_test and not on_a_gpu:
            what, at = memory_messages.what_happened(said[0]), self._raised_at or PortableCalls.now()
            fields = {"cause": "unknown", "what": what, "ids": [self._test], "runtime": said[0], "figures": said[1]}
            self.mark(
                "printed", kind="alloc_failure", at=at, of_a_failed_child=bool(quoted) or "cmd" in vars(error), **fields
            )

    def _note_shortage(self, error: BaseException) -> bool:
        refusal = exceptions.refused_allocation(error, limited=False)
        if refusal is not None:
            self.measured_mark("refused", **refusal, limit=None, raised_at=self._raised_at)
        return refusal is not None

    def interrupted_by(self, error: BaseException) -> None:
        self.mark("interrupted", frames=exceptions.frames(error), by_sigint=type(error) is KeyboardInterrupt)
        self.set_outcome("unfinished")
        self.end_test()

    def end_session(self, status: int | None) -> None:
        self.set_outcome("unfinished")  # a test that is still open was cut short
        self.end_test()
        self.measured_mark("exit", status=status, threads=self._threads_awaited_at_exit())

    def credit_threads_to_test(self) -> None:
        self.credit_new_threads("test", self._test)

    # These only refine readings, and there are none here.

    def begin_aside(self, what: str, name: str) -> None:
        """Work in the middle of a test that is not the test's own."""

    def end_aside(self, what: str) -> None:
        pass

    def free_what_was_taken(self, error: BaseException | None) -> None:
        """By a test that the guard has ended."""

    def give_folder(self, folder: str) -> None:
        """What appears in it is the running test's."""

    def credit_new_threads(self, owner_type: str, owner: str) -> None:
        pass

    def _threads_awaited_at_exit(self) -> list[tuple[int, str, str, str]]:
        return []
