"""Linux's calls, as they were before any test could patch them."""

from __future__ import annotations

import fcntl
import json
import os
import signal
import threading
import time
from typing import Any

from .portable_calls import PortableCalls

_F_SETSIG, _F_GETSIG = 10, 11


class Real(PortableCalls):
    cpu = staticmethod(time.process_time)
    read = staticmethod(os.read)
    pread = staticmethod(os.pread)
    pwrite = staticmethod(os.pwrite)
    fcntl = staticmethod(fcntl.fcntl)
    readlink = staticmethod(os.readlink)
    duplicate = staticmethod(os.dup)
    replace = staticmethod(os.replace)
    chmod = staticmethod(os.chmod)
    fstat = staticmethod(os.fstat)
    stat: Any = staticmethod(os.stat)
    statvfs = staticmethod(os.statvfs)
    listdir = staticmethod(os.listdir)
    scandir: Any = staticmethod(os.scandir)
    absolute: Any = staticmethod(os.path.abspath)
    locate: Any = staticmethod(os.path.realpath)
    get_timer = staticmethod(signal.getitimer)
    set_timer = staticmethod(signal.setitimer)
    threads = staticmethod(threading.enumerate)
    quote = staticmethod(json.encoder.encode_basestring_ascii)
    decode = staticmethod(json.JSONDecoder().decode)
    READ = os.O_RDONLY
    WRITE = os.O_WRONLY
    OVERWRITE = os.O_WRONLY | os.O_CREAT


class KeptFile:
    """Opening costs more than using, and fails once a test has used up the descriptors."""

    def __init__(self, path: str, flags: int, tag: int) -> None:
        """`tag` is a real-time signal's number, and differs from our other files'."""
        self._path, self._flags, self._tag = path, flags, tag
        self._descriptor: int | None = None

    def descriptor(self) -> int:
        """A test may have closed the last one, and its number may now be the test's own file.

        F_SETSIG, which does nothing without O_ASYNC, labels the open file. That is cheaper to check than its inode.
        """
        try:
            if self._descriptor is not None and Real.fcntl(self._descriptor, _F_GETSIG) == self._tag:
                return self._descriptor
        except OSError:
            pass
        self._descriptor = Real.open(self._path, self._flags, 0o644)
        Real.fcntl(self._descriptor, _F_SETSIG, self._tag)
        return self._descriptor

    def read(self) -> bytes:
        return Real.pread(self.descriptor(), 16384, 0)


def read_file(path: str) -> bytes:
    descriptor = Real.open(path, Real.READ)
    try:
        return b"".join(iter(lambda: Real.read(descriptor, 16384), b""))
    finally:
        Real.close(descriptor)
