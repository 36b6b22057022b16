"""The pytest plugin."""

from __future__ import annotations

import os
import sys
from typing import Any, Generator

from .debug import log_fault
from .portable_recorder import PortableRecorder
from .pytest_hooks import SessionHooks, hook
from .session import close_session, open_session


@hook(hookwrapper=True, trylast=True)  # before the first conftest.py, whose imports may be what stalls
def pytest_load_initial_conftests(early_config: Any) -> Generator[None, Any, None]:
    recorder = _begin(early_config)
    outcome = yield
    try:
        if recorder and outcome.excinfo:
            recorder.failed_with(outcome.excinfo[1])
    except Exception:
        log_fault()


def _begin(early_config: Any) -> PortableRecorder | None:
    try:
        if sys.platform == "linux" and os.environ.get("CIVITALS_WHY_DIR"):
            from .why_pytest import WhyHooks
            from .why_session import rerun

            early_config.pluginmanager.register((it := rerun()) and WhyHooks(it), "civitals-why")
            return None
        recorder = open_session("pytest")
        if recorder is None:
            return None
        hooks, recorder.is_loading = SessionHooks(recorder), True

        def close() -> None:
            close_session()
            hooks.pytest_sessionfinish(None)

        early_config.add_cleanup(close)
        early_config.pluginmanager.register(hooks, "civitals-session")
        _add_what_was_asked_for(early_config.pluginmanager, recorder)
    except Exception:
        log_fault()
        return None
    return recorder


def _add_what_was_asked_for(plugins: Any, recorder: PortableRecorder) -> None:
    if sys.platform == "linux" and recorder.guard:
        from .guard_hooks import GuardHooks

        plugins.register(GuardHooks(recorder, recorder.guard), "civitals-guard")
    if sys.platform == "linux" and (folder := os.environ.get("CIVITALS_FIT_DIR")):
        from .fit_hooks import FitHooks

        plugins.register(FitHooks(recorder, folder), "civitals-fit")
