"""Turns a test's exception into figures. Its message may hold secrets, so it is never passed on."""

from __future__ import annotations

import errno
import opcode
import re
from types import TracebackType

from .system import text

MAX_FRAMES = 60
_MAX_CHAINED = 20
_NATIVE_REFUSAL = re.compile(r"std::bad_alloc\s*$|DefaultCPUAllocator: (can't allocate|not enough) memory")
_REQUEST = re.compile(r"allocate (\d{1,20}\.?\d{0,6}) (bytes|[KMGTPE]iB)")
_UNITS = ("bytes", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB")


def refused_allocation(error: BaseException, limited: bool) -> dict[str, object] | None:
    """Describes the failed allocation of host memory behind this exception, if there is one."""
    pending = [error]
    for _ in range(_MAX_CHAINED):
        if not pending:
            break
        error = pending.pop()
        if _is_refusal(error) or (limited and _is_unmappable_library(error)):
            request = _REQUEST.search(str(error)[:2000])
            requested = int(float(request[1]) * 1024 ** _UNITS.index(request[2])) if request else None
            return {"requested": requested, "raised_by_code": _came_from_raise(error.__traceback__)}
        # Not __context__: an error that was handled is not why the test failed.
        if error.__cause__ is not None:
            pending.append(error.__cause__)
        if type(error).__name__.endswith("ExceptionGroup"):
            pending.extend(getattr(error, "exceptions", ()))
    return None


def _is_refusal(error: BaseException) -> bool:
    if isinstance(error, MemoryError):
        return not type(error).__module__.startswith("cupy")  # its error is about the GPU
    if isinstance(error, OSError):
        return error.errno == errno.ENOMEM
    return isinstance(error, RuntimeError) and bool(_NATIVE_REFUSAL.search(str(error)[:2000]))


def _is_unmappable_library(error: BaseException) -> bool:
    """A `noexec` mount gives the same words, so they count only under an address-space limit."""
    return isinstance(error, (ImportError, OSError)) and "failed to map segment" in str(error)[-2000:]


def _entries(traceback: TracebackType | None) -> list[TracebackType]:
    entries = []
    while traceback is not None:
        entries.append(traceback)
        traceback = traceback.tb_next
    return entries


def _came_from_raise(traceback: TracebackType | None) -> bool:
    """A `raise MemoryError` may be a mock's; only the interpreter's own proves a refusal."""
    return any(
        last.tb_frame.f_code.co_code[last.tb_lasti] == opcode.opmap["RAISE_VARARGS"]
        for last in _entries(traceback)[-1:]
    )


def is_pytest_timeout(error: BaseException) -> bool:
    modules = (entry.tb_frame.f_globals.get("__name__") for entry in _entries(error.__traceback__)[-4:])
    return type(error).__name__ == "Failed" and str(error).startswith("Timeout") and "pytest_timeout" in modules


def frames(error: BaseException) -> list[tuple[str, int, str]]:
    """Where it was raised, innermost first."""
    return [
        (text(entry.tb_frame.f_code.co_filename, 300), entry.tb_lineno or 0, text(entry.tb_frame.f_code.co_name, 200))
        for entry in _entries(error.__traceback__)[: -MAX_FRAMES - 1 : -1]
    ]
