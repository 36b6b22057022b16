"""Reading /proc and /sys many times a second."""

import os
from pathlib import Path

_ENOUGH_BYTES = 16384


class OpenFiles:
    """The files of one folder, kept open: reading again costs a fraction of opening again."""

    def __init__(self, folder: Path | str) -> None:
        self._folder = str(folder)
        self._descriptors: dict[str, int] = {}
        self._absent: set[str] = set()

    def read(self, name: str) -> bytes:
        descriptor = self._descriptors.get(name)
        if descriptor is None:
            descriptor = self._descriptors[name] = os.open(f"{self._folder}/{name}", os.O_RDONLY)
        return os.pread(descriptor, _ENOUGH_BYTES, 0)

    def read_optional(self, name: str) -> bytes:
        """Empty for a file that this kernel doesn't offer."""
        if name not in self._absent:
            try:
                return self.read(name)
            except OSError:
                self._absent.add(name)
        return b""

    def look_again(self) -> None:
        """A cgroup's files appear when its controller is switched on."""
        self._absent.clear()

    def close(self) -> None:
        while self._descriptors:
            os.close(self._descriptors.popitem()[1])


def field(content: bytes, key: bytes) -> int | None:
    """The number after `key`, which includes its separator, at the start of a line."""
    start = 0 if content.startswith(key) else content.find(b"\n" + key) + 1 or None
    if start is None:
        return None
    start += len(key)
    return int(content[start : start + 40].split(None, 1)[0])


def kilobytes(content: bytes, key: bytes) -> int:
    return (field(content, key) or 0) << 10


def stalled_seconds(pressure: bytes) -> float | None:
    """The total of a pressure file's first line, `some`."""
    return int(pressure.partition(b"total=")[2].split(None, 1)[0]) / 1e6 if pressure else None
