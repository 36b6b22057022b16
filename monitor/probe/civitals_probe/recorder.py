"""The recorder on Linux, whose marks carry readings of the process."""

from __future__ import annotations

import os
import sys
from resource import RLIMIT_NOFILE, RLIMIT_NPROC, getrlimit
from typing import Any

from . import exceptions, libc
from .allocators import Allocators
from .debug import log_fault
from .disk_space import Space
from .gauges import NO_LIMITS, Gauges, address_space_limit, descriptor_kinds, map_limit_reached, raw_limits
from .heavy_imports import HeavyImports
from .imports import FirstImports
from .linux_calls import Real
from .mark_file import MarkFile, header
from .portable_recorder import PortableRecorder
from .safe_names import text
from .threads import Threads

_BACK_TO_BACK = 0.001  # a test that starts this soon after the last one shares its reading
_GROWING = 16 << 10  # bytes a test, on average; pytest's own reports take about a quarter of that


class Recorder(PortableRecorder):
    def _begin(self, folder: str, runner: str) -> None:
        self.growing = True
        self.space = Space()
        self._file = MarkFile(folder)
        self._may_reset_peak = not os.environ.get("CIVITALS_NO_PEAK_RESET")
        self._gauges = Gauges(self._may_reset_peak)
        self._last_reading, self._last_test_ended = "null", 0.0
        self._tracer = int(os.environ.get("CIVITALS_RUN_PID") or 0)
        self._limits = NO_LIMITS
        self._threads = Threads()
        self._heavy = HeavyImports(lambda: self.is_loading and not (self.forked or self.in_test), self._gauges)
        self.allocators = Allocators(self.mark, self._file.hold)
        self._aside: str | None = None
        self._trend, self._memory_at_start = 2.0 * _GROWING, 0
        libc.allow_tracing_by(self._tracer)
        self._header: dict[str, Any] = {**header(), **(self._offer_stack_dumps() if self._tracer else {})}
        self.mark("header", **self._header, runner=runner)
        imports = FirstImports(
            self._is_tests_turn,
            lambda name: self.begin_aside("import", text(name)),
            lambda: self.end_aside("import"),
            self._heavy,
        )
        sys.meta_path.insert(0, imports)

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
            log_fault()
            return {}
        return {"dump_signal": number, "dump_descriptor": descriptor}

    def _after_fork(self) -> None:
        super()._after_fork()
        self._file.forget_unwritten()
        self._gauges, self._last_test_ended = Gauges(self._may_reset_peak), 0.0
        if not self.silenced:
            self._threads, self.allocators = Threads(), Allocators(self.mark, self._file.hold)
            self.space.start_counting()
        libc.allow_tracing_by(self._tracer)

    def _write(self, line: str) -> None:
        self._file.write(line)

    def measured_mark(self, kind: str, **fields: object) -> None:
        if self.is_loading and (modules := self._heavy.take()):
            self._mark_with_reading("imported", modules=modules)
        self._mark_if("space", self.space.change(test_is_over=False))
        self._mark_with_reading(kind, **fields)

    def tear_down_fixture(self, name: str, scope: str) -> None:
        self._mark_if("space", self.space.change(test_is_over=True))
        self._mark_with_reading("fixture_teardown", name=name, scope=scope)

    def _mark_with_reading(self, kind: str, **fields: object) -> None:
        self._gauges.limited = raw_limits() != NO_LIMITS
        reading = self._read()
        rest = Real.encode({"k": kind, "t": Real.now(), **fields})[:-1]
        self._file.write(f'{rest},"r":{reading}}}\n')

    def _read(self) -> str:
        self.allocators.read()
        reading = self._gauges.read()
        if self._threads.watched:
            self._mark_if("thread_faults", self._threads.faults(self._gauges.memory))
        return reading

    def _mark_if(self, kind: str, fields: dict[str, object] | None) -> None:
        if fields:
            self.mark(kind, **fields)

    # Every test pays for the next three, so they spell their JSON out.

    def start_test(self, test_id: str, time_limit: float | None) -> None:
        if self.in_test:
            self.end_test()
        self.in_test, self._outcome, self._test = True, "passed", text(test_id)
        if raw_limits() != self._limits:  # in advance: once it is reached, pytest itself may not survive
            self._limits = raw_limits()
            self._gauges.limited = self._limits != NO_LIMITS
            self.mark("limit", limit=address_space_limit())
        reading = self._last_reading
        if Real.now() - self._last_test_ended >= _BACK_TO_BACK:
            self._mark_if("space", self.space.change(test_is_over=False))
            reading = self._read()
        now, self._memory_at_start = Real.now(), self._gauges.in_use
        extras = ',"reset":true' if self._gauges.reset_peak() else ',"reset":false'
        if self.forked:
            extras += f',"pid":{Real.getpid()}'
        if time_limit:
            extras += f',"time_limit":{time_limit}'
        self._file.write(f'{{"k":"test","t":{now:.6f},"id":{Real.quote(self._test)},"r":{reading}{extras}}}\n')

    def start_phase(self, phase: str) -> None:
        if self._aside:
            self.end_aside("report")
        self._file.write(f'{{"k":"{phase}","t":{Real.now():.6f}}}\n')

    def end_test(self, captured: int = 0) -> None:
        if self.in_test:
            self.in_test, self._aside, self._raised_at = False, None, None
            self._mark_if("space", self.space.change(test_is_over=True))
            self._last_reading = reading = self._read()
            self._last_test_ended = now = Real.now()
            extras = f',"captured":{captured}' if captured else ""
            self._file.write(f'{{"k":"end","t":{now:.6f},"outcome":"{self._outcome}","r":{reading}{extras}}}\n')
            growth = min(self._gauges.in_use - self._memory_at_start, 32 * _GROWING)
            self._trend = max(0.0, self._trend + (growth - self._trend) / 8)
            self.growing = self._trend >= _GROWING
            self.space.end_test()
            if self._gauges.threads != 1 or self._threads.any_known:
                self.credit_threads_to_test()

    def _is_tests_turn(self) -> bool:
        return self.in_test and not (self.silenced or self._aside)

    def begin_aside(self, what: str, name: str) -> None:
        if self._is_tests_turn():
            self._aside = what
            self._mark_with_reading("aside", what=what, name=name)

    def end_aside(self, what: str) -> None:
        if self._aside == what and not self.silenced:
            self._aside = None
            self._mark_with_reading("aside_end")

    def give_folder(self, folder: str) -> None:
        self.space.give_folder(folder)

    def _note_shortage(self, error: BaseException) -> bool:
        refusal = exceptions.refused_allocation(error, limited=raw_limits() != NO_LIMITS)
        if refusal is not None:
            refusal["map_limit"] = map_limit_reached()
            self.measured_mark("refused", **refusal, limit=address_space_limit(), raised_at=self._raised_at)
            return True
        shortage = exceptions.shortage(error)
        if shortage:
            self._ran_short(*shortage)
        return bool(shortage)

    def _ran_short(self, resource: str, from_kernel: bool, file: str) -> None:
        mount = self.space.watch(file) if file and resource == "space" else ""
        self._mark_if("space", self.space.change(test_is_over=True, always=True))
        limit = getrlimit(RLIMIT_NOFILE if resource == "descriptors" else RLIMIT_NPROC)[0]
        if resource == "descriptors" and self._gauges.descriptor_slots() < limit:
            limit = -1  # it was never reached, so the test had a lower one for a while
        self._mark_with_reading(
            "short",
            resource=resource,
            from_kernel=from_kernel,
            raised_at=self._raised_at,
            mount=text(mount, 300),
            rlimit=limit if limit >= 0 else None,
            kinds=descriptor_kinds(limit) if resource == "descriptors" else {},
        )

    def credit_new_threads(self, owner_type: str, owner: str) -> None:
        if self._threads.credit_new(owner_type, owner):
            self.mark("threads", left_by=self._threads.left_by)
            self._mark_if("thread_faults", self._threads.faults(self._gauges.memory, always=True))

    def _threads_awaited_at_exit(self) -> list[tuple[int, str, str, str]]:
        return self._threads.awaited_at_exit()
