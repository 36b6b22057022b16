"""For `civitals why`: calls back after each call, each return and each line of the project's code, on every thread."""

from __future__ import annotations

import sys
import threading
from types import FrameType
from typing import Any, Callable

from .why_sites import Stack, stack_at, whose


class Steps:
    def __init__(self, has_changed: Callable[[], bool], note: Callable[[Stack], None]) -> None:
        """After a step that `has_changed` something, `note` gets its stack."""
        self.is_on = True
        self._has_changed, self._note = has_changed, note
        self._lines: dict[int, int] = {}  # the last that each of the project's frames began
        for module in (threading, sys):
            module.setprofile(self._on_call)
            module.settrace(self._on_frame)

    def stop(self) -> None:
        self.is_on = False
        for module in (sys, threading):
            module.setprofile(None)
            module.settrace(None)

    def _on_call(self, frame: FrameType, event: str, argument: object) -> None:
        if self.is_on and self._has_changed():
            self._note(stack_at(frame.f_back if event == "call" else frame))

    def _on_frame(self, frame: FrameType, event: str, argument: object) -> Any:
        return self._on_line if self.is_on and whose(frame.f_code.co_filename) == "project" else None

    def _on_line(self, frame: FrameType, event: str, argument: object) -> Any:
        """What has changed by the start of a line is the last line's doing."""
        if self.is_on and self._has_changed():
            (file, line), *callers = stack_at(frame)
            self._note(((file, self._lines.get(id(frame), line) if event == "line" else line), *callers))
        if event == "line":
            self._lines[id(frame)] = frame.f_lineno
        elif event == "return":
            self._lines.pop(id(frame), None)
        return self._on_line
