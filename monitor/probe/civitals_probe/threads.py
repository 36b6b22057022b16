"""Remembers who started each thread: one may go on allocating, or keep the process from exiting."""

from __future__ import annotations

from resource import RUSAGE_SELF, getrusage
from threading import Thread
from typing import NamedTuple

from .linux_calls import Real, read_file
from .safe_names import text

MAX_THREADS = 50
_MAX_WATCHED = 16
_STEP_BYTES = 256 << 10
# These run whatever the current test hands them, whichever test started them.
_SERVING_MODULES = ("concurrent.", "multiprocessing.", "asyncio.", "socketserver", "anyio.", "trio.")


class _Origin(NamedTuple):
    starter_type: str
    starter: str
    serves_others: bool


class Threads:
    def __init__(self) -> None:
        self.left_by: list[str] = []  # some of the tests whose threads are still running
        self.watched: dict[int, str] = {}  # those that work for no later test: their starters, by kernel id
        self._origins: dict[tuple[int, int | None], _Origin] = {}
        self._reported_at_memory = 0

    @property
    def any_known(self) -> bool:
        return bool(self._origins)

    def credit_new(self, starter_type: str, starter: str) -> bool:
        """Whether that changed anything."""
        threads, known = Real.threads()[1:], self._origins  # the main thread comes first
        if not threads and not known:
            return False
        self._origins = {
            _key(each): known.get(_key(each)) or _Origin(starter_type, starter, _serves_others(each))
            for each in threads
            if _key(each)[1] != Real.getpid()  # under gevent, a "thread" is a part of the main one
        }
        of_tests = {tid: origin for (_, tid), origin in self._origins.items() if origin.starter_type == "test" and tid}
        before = self.left_by, self.watched
        self.left_by = list(dict.fromkeys(origin.starter for origin in of_tests.values()))[:3]
        independent = [(tid, origin.starter) for tid, origin in of_tests.items() if tid and not origin.serves_others]
        self.watched = dict(independent[-_MAX_WATCHED:])
        return before != (self.left_by, self.watched)

    def faults(self, memory: int, always: bool = False) -> dict[str, object] | None:
        """The fields of a `model.marks.ThreadFaults`, if memory has moved."""
        if abs(memory - self._reported_at_memory) < _STEP_BYTES and not always:
            return None
        self._reported_at_memory = memory
        counted = ((tid, starter, page_faults_of(tid)) for tid, starter in self.watched.items())
        threads = [each for each in counted if each[2] is not None]
        return {"memory": memory, "faults": getrusage(RUSAGE_SELF).ru_minflt, "threads": threads}

    def awaited_at_exit(self) -> list[tuple[int, str, str, str]]:
        return [
            (thread.ident or 0, text(thread.name, 200), *self._origins[_key(thread)][:2])
            for thread in Real.threads()
            if not thread.daemon and _key(thread) in self._origins
        ][:MAX_THREADS]


def page_faults_of(tid: int) -> int | None:
    try:
        return int(read_file(f"/proc/self/task/{tid}/stat").rpartition(b")")[2].split()[7])
    except (OSError, IndexError):
        return None


def _key(thread: Thread) -> tuple[int, int | None]:
    """Holding the thread itself would keep its objects alive, and `ident` is soon reused."""
    return id(thread), getattr(thread, "native_id", None)


def _serves_others(thread: Thread) -> bool:
    code = getattr(thread, "_target", None) or type(thread)
    return str(getattr(code, "__module__", "")).startswith(_SERVING_MODULES)
