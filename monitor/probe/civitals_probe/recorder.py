"""Writes a mark at each boundary of a test session. It knows nothing of any one framework."""

from __future__ import annotations

import os
from threading import Thread

from . import exceptions, libc
from .gauges import Gauges, address_space_limit
from .mark_file import MarkFile, header
from .system import Real, text

MAX_THREADS = 50


class Recorder:
    """One per process. A child forked between tests (`pytest --forked`) goes on writing to its file."""

    def __init__(self, folder: str) -> None:
        self.silenced = False
        self.forked = False
        self.in_test = False
        self._file = MarkFile(folder)
        self._gauges = Gauges(may_reset_peak=not os.environ.get("CIVITALS_NO_PEAK_RESET"))
        self._tracer = int(os.environ.get("CIVITALS_RUN_PID") or 0)
        self._outcome = "passed"
        self._test = ""
        self._thread_starters: dict[tuple[int, int | None], tuple[str, str]] = {}
        libc.allow_tracing_by(self._tracer)
        self._file.write({**header(), **self._offer_stack_dumps()})
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._after_fork)

    def _offer_stack_dumps(self) -> dict[str, object]:
        """For where py-spy is not allowed. The sender checks the descriptor before it signals."""
        try:
            import faulthandler
            import signal

            number = signal.SIGRTMAX - 3
            if signal.getsignal(number) != signal.SIG_DFL:
                return {}
            descriptor = Real.open(self._file.stem + ".stacks", Real.APPEND, 0o600)
            faulthandler.register(number, descriptor, all_threads=True)
        except Exception:
            return {}
        return {"dump_signal": number, "dump_descriptor": descriptor}

    def _after_fork(self) -> None:
        self.forked = True
        self.silenced = self.silenced or self.in_test  # a test's child is part of that test
        self._file.forget_unwritten()
        libc.allow_tracing_by(self._tracer)

    def mark(self, kind: str, **fields: object) -> None:
        self._file.write({"k": kind, "t": Real.now(), **fields})

    def measured_mark(self, kind: str, **fields: object) -> None:
        self._file.write({"k": kind, "t": Real.now(), "r": self._gauges.read(), **fields})

    def start_test(self, test_id: str, time_limit: float | None) -> None:
        self.end_test()
        self.in_test, self._outcome, self._test = True, "passed", text(test_id)
        fields: dict[str, object] = {"id": self._test, "reset": self._gauges.reset_peak()}
        if self.forked:
            fields["pid"] = Real.getpid()
        if time_limit:
            fields["time_limit"] = time_limit
        self.measured_mark("test", **fields)

    def set_outcome(self, outcome: str) -> None:
        if self._outcome != "failed":
            self._outcome = outcome

    def end_test(self) -> None:
        if self.in_test:
            self.in_test = False
            self.measured_mark("end", outcome=self._outcome)
            self.credit_threads_to_test()

    def failed_with(self, error: BaseException) -> None:
        refusal = exceptions.refused_allocation(error)
        if refusal is not None:
            self.measured_mark("refused", **refusal, **address_space_limit())
        elif exceptions.is_pytest_timeout(error):
            self.mark("timed_out", frames=exceptions.frames(error))

    def interrupted_by(self, error: BaseException) -> None:
        self.mark("interrupted", frames=exceptions.frames(error))
        self.set_outcome("unfinished")
        self.end_test()

    def credit_threads_to_test(self) -> None:
        self.credit_new_threads("test", self._test)

    def credit_new_threads(self, owner_type: str, owner: str) -> None:
        """Remembers who started each thread, in case one keeps the process from exiting."""
        threads = Real.threads()[1:]  # the main thread comes first
        if threads or self._thread_starters:
            known = self._thread_starters
            self._thread_starters = {key: known.get(key, (owner_type, owner)) for key in map(_key, threads)}

    def end_session(self, status: int | None) -> None:
        self.set_outcome("unfinished")  # a test that is still open was cut short
        self.end_test()
        threads = [
            (thread.ident or 0, text(thread.name, 200), *self._thread_starters[_key(thread)])
            for thread in Real.threads()
            if not thread.daemon and _key(thread) in self._thread_starters
        ]
        self.measured_mark("exit", status=status, threads=threads[:MAX_THREADS])


def _key(thread: Thread) -> tuple[int, int | None]:
    """Holding the thread itself would keep its objects alive, and `ident` is soon reused."""
    return id(thread), getattr(thread, "native_id", None)
