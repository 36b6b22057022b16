"""The lock that a recording's writer holds on its folder. The system drops it, however the writer ends."""

import os
import sys
from pathlib import Path

if sys.platform == "win32":
    import msvcrt

    def _open(folder: Path) -> int:
        return os.open(folder / "lock", os.O_RDWR | os.O_CREAT)

    def _take(descriptor: int, exclusive: bool) -> None:
        msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)

else:
    import fcntl

    def _open(folder: Path) -> int:
        return os.open(folder, os.O_RDONLY | os.O_DIRECTORY)

    def _take(descriptor: int, exclusive: bool) -> None:
        fcntl.flock(descriptor, (fcntl.LOCK_EX if exclusive else fcntl.LOCK_SH) | fcntl.LOCK_NB)


def try_lock(folder: Path, exclusive: bool = True) -> int | None:
    """The descriptor that holds it."""
    descriptor = _open(folder)
    try:
        _take(descriptor, exclusive)
    except OSError:
        os.close(descriptor)
        return None
    return descriptor
