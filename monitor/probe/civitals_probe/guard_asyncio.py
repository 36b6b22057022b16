"""A guard ends an asyncio test by cancelling its task. An error might hit another task, and leave this one running."""

from __future__ import annotations

import sys
from types import FrameType
from typing import Any


class Cancellation:
    def __init__(self, task: Any, message: str) -> None:
        self.awaiting: list[FrameType] = []  # innermost first
        self._has_had_its_turn = False
        waiting = task.get_coro()
        while getattr(waiting, "cr_frame", None):
            self.awaiting.insert(0, waiting.cr_frame)
            waiting = waiting.cr_await

        def cancel() -> None:
            self._has_had_its_turn = True
            task.cancel(*[message] * (sys.version_info >= (3, 9)))

        task.get_loop().call_soon_threadsafe(cancel)

    @classmethod
    def of(cls, frames: list[FrameType], message: str) -> Cancellation | None:
        """Unless there is no event loop, or the test's own task is what is running."""
        runs = next((each for each in frames if each.f_code.co_name == "run_until_complete"), None)
        cases = (
            each.f_locals.get("self") for each in frames if each.f_globals.get("__name__") == "unittest.async_case"
        )
        before_3_11 = next((vars(each).get("_asyncioCallsTask") for each in cases), None)
        task: Any = before_3_11 or (runs and runs.f_locals.get("future"))
        if not hasattr(task, "get_coro") or task.done() or getattr(task.get_coro(), "cr_running", True):
            return None
        return cls(task, message)

    def may_work(self, urgency: int) -> bool:
        """Not if another task keeps the loop from turning."""
        return urgency == 0 or (urgency == 1 and self._has_had_its_turn)
