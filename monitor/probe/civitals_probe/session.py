"""Decides whether a test session is one to record, and provides this process's recorder."""

from __future__ import annotations

import os
import sys

from .portable_calls import IS_PORTABLE
from .portable_recorder import PortableRecorder


class _Process:
    recorder: PortableRecorder | None = None
    session_open = False


def open_session(runner: str) -> PortableRecorder | None:
    """A session inside a session, as with pytester, is part of the running test."""
    folder = os.environ.get("CIVITALS_MARKS_DIR")
    if not folder or _Process.session_open or os.environ.get("CIVITALS_DISABLE", "0") not in ("", "0"):
        return None
    if _Process.recorder is None or _Process.recorder.forked:
        if _Process.recorder is not None:
            _Process.recorder.silenced = True
        _Process.recorder = _Recorder(folder, runner)
    _Process.recorder.measured_mark("session")
    _Process.session_open = True
    return _Process.recorder


def close_session() -> None:
    _Process.session_open = False


_Recorder: type[PortableRecorder] = PortableRecorder
if sys.platform == "linux" and not IS_PORTABLE:
    from .recorder import Recorder

    _Recorder = Recorder
    if os.environ.get("CIVITALS_GUARD_DIR"):
        from .guarded_recorder import GuardedRecorder

        _Recorder = GuardedRecorder
