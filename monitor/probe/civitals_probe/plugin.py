"""The pytest plugin: decides whether this session is one to record."""

from __future__ import annotations

import os
from typing import Any

from .pytest_hooks import SessionHooks, hook
from .recorder import Recorder


class _Process:
    recorder: Recorder | None = None
    session_open = False


@hook(tryfirst=True)  # before the first conftest.py, whose imports may be what stalls
def pytest_load_initial_conftests(early_config: Any) -> None:
    folder = os.environ.get("CIVITALS_MARKS_DIR")
    # A session inside a session (pytester) is part of the running test. This is also what
    # keeps the entry point and sitecustomize from both recording.
    if not folder or _Process.session_open or os.environ.get("CIVITALS_DISABLE", "0") not in ("", "0"):
        return
    try:
        if _Process.recorder is None or _Process.recorder.forked:
            if _Process.recorder is not None:
                _Process.recorder.silenced = True
            _Process.recorder = Recorder(folder)
        hooks = SessionHooks(_Process.recorder)

        def close() -> None:
            _Process.session_open = False
            hooks.pytest_sessionfinish(None)

        early_config.add_cleanup(close)
        early_config.pluginmanager.register(hooks, "civitals-session")
        _Process.session_open = True
    except Exception:
        pass
