"""The part of civitals that runs inside the tests' interpreter.

That interpreter is not ours: standard library only, Python 3.8 or newer, no threads, no
processes, and no exception ever escapes. Every Python in the job imports this file, so it
imports nothing until pytest appears.
"""

from __future__ import annotations

import sys

OLDEST_PYTEST = 7


class _PytestWatcher:
    """A finder that finds nothing: it only sees imports go by.

    It stays on `sys.meta_path`, because leaving while Python walks that list would skip the
    next finder.
    """

    done = False

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if self.done or not name.startswith("_pytest."):
            return
        config = sys.modules.get("_pytest.config")
        if config is None or not hasattr(config, "default_plugins"):
            return
        self.done = True
        try:
            if int(sys.modules["_pytest"].__version__.split(".")[0]) >= OLDEST_PYTEST:
                from . import plugin

                # Unlike PYTEST_PLUGINS, this is not inherited by a child that can't import us.
                vars(config)["default_plugins"] += (plugin.__name__,)
        except Exception:
            pass


def watch_for_pytest() -> None:
    if not any(isinstance(finder, _PytestWatcher) for finder in sys.meta_path):
        sys.meta_path.insert(0, _PytestWatcher())
