"""`run` shares the job's `ulimit`, and the exit code is lost if it dies of one. So it stays well clear of them."""

import contextlib
import math
import mmap
import resource
import time

_M_ARENA_MAX = -8
_ROOM_BYTES, _LEAST_ROOM_BYTES = 64 << 20, 16 << 20
_LEAST_STACK_BYTES = 256 << 10
_LEAST_CPU_SECONDS, _CPU_SECONDS_TO_RELAY, _CPU_SECONDS_TO_LEAVE = 2, 60, 0.5


def _limit(which: int) -> float:
    soft = resource.getrlimit(which)[0]
    return math.inf if soft == resource.RLIM_INFINITY else soft


def has_room(size: int = _ROOM_BYTES) -> bool:
    """Short of address space, a native library aborts, and a new thread hangs whoever started it."""
    try:
        if min(_limit(resource.RLIMIT_AS), _limit(resource.RLIMIT_DATA)) < math.inf:
            mmap.mmap(-1, size, mmap.MAP_PRIVATE).close()
    except (OSError, MemoryError):
        return False
    return True


def too_tight_to_begin() -> str | None:
    if _limit(resource.RLIMIT_CPU) < time.process_time() + _LEAST_CPU_SECONDS:
        return "CPU time"
    if _limit(resource.RLIMIT_STACK) < _LEAST_STACK_BYTES:
        return "stack size"
    return None if has_room() else "address space"


def too_tight_to_go_on() -> str | None:
    if time.process_time() > _limit(resource.RLIMIT_CPU) / 2:
        return "CPU time"
    return None if has_room(_LEAST_ROOM_BYTES) else "address space"


def has_time_to_relay() -> bool:
    """Even the `cat` that takes over would run out of it."""
    return _limit(resource.RLIMIT_CPU) >= _CPU_SECONDS_TO_RELAY


def has_time_left() -> bool:
    return time.process_time() + _CPU_SECONDS_TO_LEAVE < _limit(resource.RLIMIT_CPU)


def spare_address_space() -> None:
    """By default each thread reserves 72 MiB."""
    import threading

    threading.stack_size(1 << 20)
    share_one_arena()


def share_one_arena() -> None:
    """Or what one thread has freed is of no use to the others."""
    with contextlib.suppress(ImportError, AttributeError):
        import ctypes

        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)
