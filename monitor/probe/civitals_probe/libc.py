"""The two C library calls that Python doesn't wrap. Each does nothing where it is missing."""

from __future__ import annotations

PR_SET_PTRACER = 0x59616D61
_FORDBLKS = 8  # the index of the free bytes in `struct mallinfo2`

_mallinfo2 = _prctl = None
try:
    import ctypes

    class _MallocInfo(ctypes.Structure):
        _fields_ = (("counters", ctypes.c_size_t * 10),)

    _library = ctypes.PyDLL(None)  # a handle of our own, so that setting prototypes affects nobody
    _prctl = _library.prctl
    _prctl.argtypes = (ctypes.c_int, *[ctypes.c_ulong] * 4)
    _mallinfo2 = _library.mallinfo2  # glibc 2.33
    _mallinfo2.restype = _MallocInfo
except Exception:
    pass


def free_heap_bytes() -> int:
    """Memory that the program has freed and malloc has not given back."""
    return int(_mallinfo2().counters[_FORDBLKS]) if _mallinfo2 else 0


def allow_tracing_by(pid: int) -> None:
    """Lets that process's children read our stacks under Yama. A forked child has to ask again."""
    if _prctl and pid:
        _prctl(PR_SET_PTRACER, pid, 0, 0, 0)
