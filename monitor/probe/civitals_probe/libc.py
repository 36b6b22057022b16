"""The C library calls that Python doesn't wrap. Each does nothing where it is missing."""

from __future__ import annotations

from types import ModuleType

PR_SET_PTRACER = 0x59616D61
PR_SET_CHILD_SUBREAPER = 36
FALLOC_FL_KEEP_SIZE = 1
_ARENA, _HBLKHD, _UORDBLKS, _FORDBLKS = 0, 4, 7, 8  # indices in `struct mallinfo2`

_mallinfo2 = _sbrk = _prctl = _fallocate = _trim = None
try:
    import ctypes

    if type(ctypes) is not ModuleType:
        raise ImportError("it is a mock")

    class _MallocInfo(ctypes.Structure):
        _fields_ = (("counters", ctypes.c_size_t * 10),)

    _library = ctypes.PyDLL(None)  # a handle of our own, so that setting prototypes affects nobody
    _prctl = _library.prctl
    _prctl.argtypes = (ctypes.c_int, *[ctypes.c_ulong] * 4)
    _fallocate = _library.fallocate
    _fallocate.argtypes = (ctypes.c_int, ctypes.c_int, ctypes.c_long, ctypes.c_long)
    _sbrk = _library.sbrk
    _sbrk.argtypes, _sbrk.restype = (ctypes.c_ssize_t,), ctypes.c_size_t
    _trim = _library.malloc_trim
    _trim.argtypes = (ctypes.c_size_t,)
    _mallinfo2 = _library.mallinfo2  # glibc 2.33
    _mallinfo2.restype = _MallocInfo
except Exception:
    pass


def heap_bytes() -> tuple[int, int, int]:
    """What malloc has handed out, what has been freed and it has not given back, and the size of all its arenas."""
    if not _mallinfo2:
        return 0, 0, 0
    counters = _mallinfo2().counters
    return counters[_HBLKHD] + counters[_UORDBLKS], counters[_FORDBLKS], counters[_ARENA]


def trim_heap() -> None:
    """Gives what has been freed back to the kernel."""
    if _trim:
        _trim(0)


def end_of_main_arena() -> int:
    return int(_sbrk(0)) if _sbrk else 0


def allow_tracing_by(pid: int) -> None:
    """Lets that process's children read our stacks under Yama. A forked child has to ask again."""
    if _prctl and pid:
        _prctl(PR_SET_PTRACER, pid, 0, 0, 0)


def adopt_orphans() -> None:
    if _prctl:
        _prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def reserve_disk(descriptor: int, offset: int, size: int) -> None:
    """Sets blocks aside for later appends. The file's size stays as it is."""
    if _fallocate:
        _fallocate(descriptor, FALLOC_FL_KEEP_SIZE, offset, size)
