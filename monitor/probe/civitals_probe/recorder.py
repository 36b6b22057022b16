"""Writes a mark at each boundary of a test session. It knows nothing of any one framework."""

from __future__ import annotations

import os
from threading import Thread

from . import exceptions, libc
from .gauges import NO_LIMITS, Gauges, address_space_limit, raw_limits
from .mark_file import MarkFile, header
from .system import Real, text

MAX_THREADS = 50
_BACK_TO_BACK = 0.001  # a test that starts this soon after the last one shares its reading


class Recorder:
    """One per process. A child forked between tests (`pytest --forked`) goes on writing to its file."""

    def __init__(self, folder: str) -> None:
        self.silenced = False
        self.forked = False
        self.in_test = False
        self._file = MarkFile(folder)
        self._may_reset_peak = not os.environ.get("CIVITALS_NO_PEAK_RESET")
        self._gauges = Gauges(self._may_reset_peak)
        self._last_reading, self._last_test_ended = "null", 0.0
        self._tracer = int(os.environ.get("CIVITALS_RUN_PID") or 0)
        self._limits = NO_LIMITS
        self._outcome = "passed"
        self._test = ""
        self._tests_with_threads: list[str] = []
        self._thread_starters: dict[tuple[int, int | None], tuple[str, str]] = {}
        libc.allow_tracing_by(self._tracer)
        self.mark("header", **header(), **self._offer_stack_dumps())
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
        self._gauges, self._last_test_ended = Gauges(self._may_reset_peak), 0.0
        libc.allow_tracing_by(self._tracer)

    def mark(self, kind: str, **fields: object) -> None:
        self._file.write(Real.encode({"k": kind, "t": Real.now(), **fields}) + "\n")

    def measured_mark(self, kind: str, **fields: object) -> None:
        rest = Real.encode({"k": kind, "t": Real.now(), **fields})[:-1]
        self._file.write(f'{rest},"r":{self._gauges.read()}}}\n')

    # Every test pays for the next three, so they spell their JSON out.

    def start_test(self, test_id: str, time_limit: float | None) -> None:
        self.end_test()
        self.in_test, self._outcome, self._test = True, "passed", text(test_id)
        if raw_limits() != self._limits:  # in advance: once it is reached, pytest itself may not survive
            self._limits = raw_limits()
            self.mark("limit", limit=address_space_limit())
        now = Real.now()
        reading = self._last_reading if now - self._last_test_ended < _BACK_TO_BACK else self._gauges.read()
        extras = ',"reset":true' if self._gauges.reset_peak() else ',"reset":false'
        if self.forked:
            extras += f',"pid":{Real.getpid()}'
        if time_limit:
            extras += f',"time_limit":{time_limit}'
        self._file.write(f'{{"k":"test","t":{now:.6f},"id":{Real.quote(self._test)},"r":{reading}{extras}}}\n')

    def start_phase(self, phase: str) -> None:
        self._file.write(f'{{"k":"{phase}","t":{Real.now():.6f}}}\n')

    def end_test(self) -> None:
        if self.in_test:
            self.in_test = False
            self._last_test_ended = now = Real.now()
            self._last_reading = reading = self._gauges.read()
            self._file.write(f'{{"k":"end","t":{now:.6f},"outcome":"{self._outcome}","r":{reading}}}\n')
            self.credit_threads_to_test()

    def set_outcome(self, outcome: str) -> None:
        if self._outcome != "failed":
            self._outcome = outcome

    def failed_with(self, error: BaseException) -> None:
        refusal = exceptions.refused_allocation(error, limited=raw_limits() != NO_LIMITS)
        if refusal is not None:
            self.measured_mark("refused", **refusal, limit=address_space_limit())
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
            tests = list(dict.fromkeys(name for kind, name in self._thread_starters.values() if kind == "test"))[:3]
            if tests != self._tests_with_threads:
                self._tests_with_threads = tests
                self.mark("threads", left_by=tests)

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
