"""The operating system's calls, as they were before any test could patch them."""

from __future__ import annotations

import json
import os
import threading
import time


class Real:
    """Class attributes, because freezegun and pyfakefs replace the globals of every module."""

    now = staticmethod(time.monotonic)
    cpu = staticmethod(time.process_time)
    getpid = staticmethod(os.getpid)
    open = staticmethod(os.open)
    read = staticmethod(os.read)
    write = staticmethod(os.write)
    close = staticmethod(os.close)
    fstat = staticmethod(os.fstat)
    readlink = staticmethod(os.readlink)
    threads = staticmethod(threading.enumerate)
    encode = staticmethod(json.JSONEncoder(separators=(",", ":"), check_circular=False).encode)
    READ = os.O_RDONLY
    WRITE = os.O_WRONLY
    APPEND = os.O_WRONLY | os.O_APPEND | os.O_CREAT


def read_file(path: str) -> bytes:
    descriptor = Real.open(path, Real.READ)
    try:
        return Real.read(descriptor, 16384)
    finally:
        Real.close(descriptor)


def text(value: str, limit: int = 1000) -> str:
    """Bounded, valid UTF-8. A long value keeps its end, which is what tells test cases apart."""
    if len(value) > limit:
        value = value[: limit - 103] + "..." + value[-100:]
    return value if value.isascii() else value.encode("utf-8", "backslashreplace").decode()
