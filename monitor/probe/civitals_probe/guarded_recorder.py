"""The recorder under --test-timeout or --test-memory. It tells the guard of each boundary too."""

from __future__ import annotations

import gc
import traceback
from functools import partial

from . import libc
from .guard import Guard, is_inside_a_test
from .guard_threads import GrowingThreads
from .linux_calls import Real
from .recorder import Recorder


class GuardedRecorder(Recorder):
    def _begin(self, folder: str, runner: str) -> None:
        super()._begin(folder, runner)
        shared = Real.environment["CIVITALS_GUARD_DIR"]
        header = self._header
        if not is_inside_a_test(shared, [pid for pid, _ in header["lineage"][1:]]):
            about = {key: header.get(key) for key in ("pid_namespace", "dump_signal", "dump_descriptor")}
            about.update(pid=Real.getpid(), framework=runner, marks=self._file.stem)
            self.guard = Guard(
                shared,
                about,
                partial(self._mark_with_reading, "guarded"),
                GrowingThreads(lambda: self._threads.watched),
            )

    def _after_fork(self) -> None:
        super()._after_fork()
        if self.silenced:
            self.guard = None

    def start_test(self, test_id: str, time_limit: float | None) -> None:
        super().start_test(test_id, time_limit)
        if self.guard:
            self.guard.begin_test(self._test, self._gauges.memory or self._memory_now(), self._gauges.last_pid)

    def _memory_now(self) -> int:
        self._gauges.read()
        return self._gauges.memory

    def start_phase(self, phase: str) -> None:
        super().start_phase(phase)
        if self.guard and phase == "teardown":
            self.guard.begin_teardown(self._memory_now)

    def _mark_with_reading(self, kind: str, **fields: object) -> None:
        super()._mark_with_reading(kind, **fields)
        if self.guard and kind in ("fixture", "fixture_teardown", "aside"):
            name = f"{fields.get('what', 'fixture')} {fields['name']}"
            self.guard.begin_shared(name, self._gauges.memory, self._gauges.last_pid)
        elif self.guard and kind in ("fixture_ready", "aside_end"):
            self.guard.end_shared(self._gauges.memory, self._gauges.last_pid if kind == "fixture_ready" else None)

    def mark(self, kind: str, /, **fields: object) -> None:
        super().mark(kind, **fields)
        if self.guard and kind == "fixture_done":
            self.guard.end_shared(self._memory_now())

    def free_what_was_taken(self, error: BaseException | None) -> None:
        """The traceback would keep the ended test's variables, and so the next test would find no room."""
        if self.guard and self.guard.is_for_memory:
            self.guard.threads.end_the_greedy()
            for each in filter(None, (error, self.guard.error)):
                traceback.clear_frames(each.__traceback__)
            gc.collect()
            libc.trim_heap()

    def end_test(self, captured: int = 0) -> None:
        if self.guard and self.in_test:
            self.guard.end_test()
        super().end_test(captured)

    def end_session(self, status: int | None) -> None:
        super().end_session(status)
        if self.guard:
            self.guard.end_session()
