"""Turns a test's exception into figures. Its message may hold secrets, so it is never passed on."""

from __future__ import annotations

import dis
import errno
import opcode
import os
import re
from types import FrameType, TracebackType
from typing import Iterator

from . import gpu_messages, memory_messages
from .safe_names import text

MAX_FRAMES = 60
SHM = "/dev/shm"
_MAX_CHAINED = 20
_GPU_LIBRARIES = ("cuda", "cupy", "cupy_backends", "numba", "numba_cuda", "pycuda", "rmm", "tensorflow")
_GPU_WORDS = 30_000  # characters; a child's error may come after its whole traceback
_NATIVE_REFUSAL = re.compile(r"std::bad_alloc\s*$|DefaultCPUAllocator: (can't allocate|not enough) memory")
_SHORTAGE_NUMBERS = {errno.EMFILE: "descriptors", errno.ENOSPC: "space", errno.EDQUOT: "space"}
_TORCH_SHM = re.compile(r"</torch_\w+>: No space left on device")
_SHORTAGE_WORDS = (
    ("descriptors", re.compile(r"Too many open files(?! in system)")),
    ("space", re.compile(r"No space left on device|database or disk is full|requested and \d+ written")),
    ("tasks", re.compile(r"can't start new thread|Resource temporarily unavailable|[Cc]annot fork")),
    ("shm", re.compile(r"Bus error|SIGBUS")),
)


def _words(error: BaseException) -> str:
    try:
        return str(error)
    except Exception:  # a test's own class may have a broken __str__
        return ""


def _chain(error: BaseException) -> Iterator[BaseException]:
    pending = [error]
    for _ in range(_MAX_CHAINED):
        if not pending:
            break
        error = pending.pop()
        yield error
        # Not __context__: an error that was handled is not why the test failed.
        if error.__cause__ is not None:
            pending.append(error.__cause__)
        if type(error).__name__.endswith("ExceptionGroup"):
            pending.extend(getattr(error, "exceptions", ()))


def _handled(error: BaseException) -> Iterator[BaseException]:
    """Code that cleans up after a refusal often fails too, and its error takes that one's place."""
    for _ in range(_MAX_CHAINED):
        if error.__context__ is None:
            break
        error = error.__context__
        yield error


def refused_allocation(failure: BaseException, limited: bool) -> dict[str, object] | None:
    """Describes the failed allocation of host memory behind this exception, if there is one."""
    errors = list(_chain(failure))
    if limited and not isinstance(failure, AssertionError) and isinstance(failure, Exception):
        errors += [each for each in _handled(failure) if not _came_from_raise(each.__traceback__)]
    for error in errors:
        if _is_refusal(error) or (limited and _is_unmappable_library(error)):
            requested = memory_messages.requested_in(_words(error)[:2000]).get("requested")
            from_a_pool = "RemoteTraceback" in type(error.__cause__).__name__  # its worker's own, raised again here
            return {
                "requested": requested,
                "raised_by_code": _came_from_raise(error.__traceback__) and not (from_a_pool and limited),
                "by_the_kernel": isinstance(error, OSError),
                "frames": frames(error),
            }
    return None


def shortage(failure: BaseException) -> tuple[str, bool, str] | None:
    """What it says ran out, whether that is the kernel's own word, and the file that it concerns."""
    for error in _chain(failure):
        if isinstance(error, OSError) and error.errno in _SHORTAGE_NUMBERS:
            file = error.filename2 or error.filename
            from_kernel = not _came_from_raise(error.__traceback__)
            return _SHORTAGE_NUMBERS[error.errno], from_kernel, file if isinstance(file, str) else ""
        words = _words(error)[:4000] + _childs_output(error, "stderr", 2000)
        if _TORCH_SHM.search(words):
            return "space", True, SHM
        for resource, pattern in _SHORTAGE_WORDS:
            if pattern.search(words):
                return resource, words == "can't start new thread" and not _came_from_raise(error.__traceback__), ""
    return None


def gpu_error(failure: BaseException, output: str) -> dict[str, object] | None:
    """The fields of a `model.gpu_marks.GpuError`. The innermost cause is the one that the GPU library raised."""
    errors = list(_chain(failure))[::-1]
    handled = errors[0].__context__
    if handled is not None and (not isinstance(errors[0], AssertionError) or _words(handled)[:60] in _words(errors[0])):
        errors.insert(0, handled)  # re-raised without `from`, or not what `pytest.raises` was to match
    for error in (each for each in errors if "cmd" not in vars(each)):  # a failed child's names only its arguments
        found = gpu_messages.parse(_words(error)[:_GPU_WORDS])
        if found:
            source = "output" if isinstance(error, AssertionError) else "native" if _is_native(error) else "raised"
            return {**found, "source": source}
    children = (_childs_output(error, stream, _GPU_WORDS) for error in errors for stream in ("stderr", "output"))
    found = gpu_messages.parse("\n".join((*children, output[-_GPU_WORDS:])))
    return found and {**found, "source": "output"}


def _is_native(error: BaseException) -> bool:
    """From compiled code, or from a library that turns the driver's status into an error of its own."""
    library = type(error).__module__.partition(".")[0]
    if not _came_from_raise(error.__traceback__):
        return library != "builtins" or isinstance(error, (RuntimeError, MemoryError))
    raiser = str(_entries(error.__traceback__)[-1].tb_frame.f_globals.get("__name__"))
    return library in _GPU_LIBRARIES and raiser.partition(".")[0] == library


def quoted_output(failure: BaseException) -> str:
    """The ends of whatever may quote a child. A failed child's own message names only its arguments."""
    errors = list(_chain(failure))
    words = (_words(each)[-_GPU_WORDS:] for each in errors if "cmd" not in vars(each))
    children = (_childs_output(each, stream, _GPU_WORDS) for each in errors for stream in ("stderr", "output"))
    return "\n".join((*children, *words))


def _childs_output(error: BaseException, stream: str, most: int) -> str:
    """As `subprocess` attaches it."""
    output = vars(error).get(stream)
    if isinstance(output, bytes):
        return output[-most:].decode(errors="replace")
    return output[-most:] if isinstance(output, str) else ""


def _is_refusal(error: BaseException) -> bool:
    if isinstance(error, OSError):
        return error.errno == errno.ENOMEM
    is_native = isinstance(error, RuntimeError) and _NATIVE_REFUSAL.search(_words(error)[:2000])
    looks_like_one = bool(isinstance(error, MemoryError) or is_native)
    return looks_like_one and not gpu_messages.parse(_words(error)[:_GPU_WORDS])  # CuPy's and RMM's errors do too


def _is_unmappable_library(error: BaseException) -> bool:
    """A `noexec` mount gives the same words, so they count only under an address-space limit."""
    return isinstance(error, (ImportError, OSError)) and "failed to map segment" in _words(error)[-2000:]


def _entries(traceback: TracebackType | None) -> list[TracebackType]:
    entries = []
    while traceback is not None:
        entries.append(traceback)
        traceback = traceback.tb_next
    return entries


def _came_from_raise(traceback: TracebackType | None) -> bool:
    """A `raise MemoryError` may be a mock's; only the interpreter's own proves a refusal."""
    return any(
        last.tb_frame.f_code.co_code[last.tb_lasti :][:1] == bytes([opcode.opmap["RAISE_VARARGS"]])  # Cython has none
        for last in _entries(traceback)[-1:]
    )


def is_pytest_timeout(error: BaseException) -> bool:
    modules = (entry.tb_frame.f_globals.get("__name__") for entry in _entries(error.__traceback__)[-4:])
    return type(error).__name__ == "Failed" and _words(error).startswith("Timeout") and "pytest_timeout" in modules


def _working_folder() -> str:
    try:
        return os.path.join(os.getcwd(), "")
    except OSError:
        return ""


_FOLDER = _working_folder()  # before any test changes it


def _from_here(file: str) -> str:
    return text(file[len(_FOLDER) :] if file.startswith(_FOLDER) else file, 300)


def frames(error: BaseException) -> list[tuple[str, int, str]]:
    """Where it was raised, innermost first. On Ctrl-C, asyncio cancels the coroutine and then raises."""
    cancelled = error.__context__ if type(error.__context__).__name__ == "CancelledError" else None
    entries = _entries(error.__traceback__) + _entries(cancelled.__traceback__ if cancelled else None)
    return [_described(entry.tb_frame, entry.tb_lineno or 0) for entry in entries[: -MAX_FRAMES - 1 : -1]]


def with_callers(frame: FrameType | None) -> Iterator[FrameType]:
    while frame is not None:
        yield frame
        frame = frame.f_back


def described(running: list[FrameType]) -> list[tuple[str, int, str]]:
    return [_described(frame, line_of(frame)) for frame in running[:MAX_FRAMES]]


def _described(frame: FrameType, line: int) -> tuple[str, int, str]:
    return _from_here(frame.f_code.co_filename), line, text(frame.f_code.co_name, 200)


def line_of(frame: FrameType) -> int:
    """The jump back to a loop's start may have no line of its own."""
    earlier = (line for offset, line in dis.findlinestarts(frame.f_code) if line and offset <= frame.f_lasti)
    return frame.f_lineno or [frame.f_code.co_firstlineno, *earlier][-1]
