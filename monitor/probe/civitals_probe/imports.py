"""Tells when a test's first import of a module begins and ends, without taking any part in it."""

from __future__ import annotations

import sys
import weakref
from typing import Callable

from .system import Real

_MAX_IMPORTS = 2000


class FirstImports:
    """A finder that finds nothing. importlib keeps a module's lock just while it is loading, which shows the end."""

    def __init__(self, begin: Callable[[str], bool], end: Callable[[], None]) -> None:
        """`begin` says whether it wants to hear of the end."""
        self._begin, self._end = begin, end
        self._locks = getattr(sys.modules.get("_frozen_importlib"), "_module_locks", {})
        self._thread = Real.thread_id()
        self._seen: set[str] = set()
        self._open: object = None

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        try:
            if self._open or name in self._seen or name not in self._locks or Real.thread_id() != self._thread:
                return
            if len(self._seen) < _MAX_IMPORTS and self._begin(name):
                self._seen.add(name)  # one that fails may be tried a million times
                self._open = weakref.ref(self._locks[name](), self._loaded)
        except Exception:
            pass

    def _loaded(self, _: object) -> None:
        self._open = None
        try:
            self._end()
        except Exception:
            pass
