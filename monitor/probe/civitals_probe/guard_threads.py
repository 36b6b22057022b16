"""Which threads make a process grow, by their page faults. No test may be ended for another's thread."""

from __future__ import annotations

import ctypes
from typing import Callable, Iterable

from .linux_calls import Real
from .threads import page_faults_of

_PAGE = 4096
_LEAST = 1 << 20


class GrowingThreads:
    def __init__(self, of_earlier_tests: Callable[[], Iterable[int]]) -> None:
        self._of_earlier_tests = of_earlier_tests
        self._faults: dict[int, int] = {}
        self._older: set[int | None] = set()

    def begin_test(self) -> None:
        self._faults = {each: page_faults_of(each) or 0 for each in self._of_earlier_tests()}
        self._older = {each.ident for each in Real.threads()}

    def taken_by_earlier_tests(self) -> int:
        """Since this was last asked, if that was much."""
        now = {tid: page_faults_of(tid) or before for tid, before in self._faults.items()}
        taken = (sum(now.values()) - sum(self._faults.values())) * _PAGE
        if taken < _LEAST:
            return 0
        self._faults = now
        return taken

    def end_the_greedy(self) -> None:
        """This test's threads that took much of the memory would go on doing so."""
        new = {it: page_faults_of(it.native_id or 0) or 0 for it in Real.threads() if it.ident not in self._older}
        for thread, faults in new.items():
            if faults * _PAGE >= 16 * _LEAST and faults >= max(new.values()) / 4:
                ctypes.pythonapi.PyThreadState_SetAsyncExc(
                    ctypes.c_ulong(thread.ident or 0), ctypes.py_object(SystemExit)
                )
