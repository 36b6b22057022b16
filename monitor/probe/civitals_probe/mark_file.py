"""The append-only file through which one test process speaks to the agent."""

from __future__ import annotations

import os

from .system import Real, read_file

FORMAT = 1
MAX_UNWRITTEN_BYTES = 1 << 20
MAX_ANCESTORS = 32


class MarkFile:
    """The descriptor is kept, so that marks still land when a test has used up all the others."""

    def __init__(self, folder: str) -> None:
        self.stem = os.path.join(folder, f"{Real.getpid()}-{os.urandom(4).hex()}")
        self._unwritten = b""
        self._open()
        os.chmod(self.stem + ".marks", 0o644)  # for a daemon of another user; the folder above is private

    def _open(self) -> None:
        self._descriptor = Real.open(self.stem + ".marks", Real.APPEND, 0o644)
        self._identity = self._identify()

    def _identify(self) -> tuple[int, int] | None:
        try:
            status = Real.fstat(self._descriptor)
        except OSError:
            return None
        return status.st_dev, status.st_ino

    def write(self, mark: dict[str, object]) -> None:
        data = self._unwritten
        if len(data) < MAX_UNWRITTEN_BYTES:
            data += Real.encode(mark).encode() + b"\n"
        try:
            # A test may have closed our descriptor, and its number may now be the test's own file.
            if self._identify() != self._identity:
                self._open()
            data = data[Real.write(self._descriptor, data) :]
        except OSError:
            pass  # a full disk, say: try again with the next mark
        self._unwritten = data

    def forget_unwritten(self) -> None:
        """In a forked child: the parent will write them."""
        self._unwritten = b""


def header() -> dict[str, object]:
    """Says which process this is, in terms that hold outside its pid namespace too."""
    mark: dict[str, object] = {"k": "header", "t": Real.now(), "format": FORMAT, "pid": Real.getpid()}
    lineage: list[tuple[int, int]] = []
    try:
        mark["boot_id"] = read_file("/proc/sys/kernel/random/boot_id").decode().strip()
        mark["pid_namespace"] = Real.readlink("/proc/self/ns/pid")
        pid, entry = Real.getpid(), "self"
        while pid and len(lineage) < MAX_ANCESTORS:
            fields = read_file(f"/proc/{entry}/stat").rpartition(b")")[2].split()
            lineage.append((pid, int(fields[19])))
            pid = int(fields[1])
            entry = str(pid)
    except OSError:
        pass
    mark["lineage"] = lineage
    return mark
