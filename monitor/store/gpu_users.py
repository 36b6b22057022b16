"""Says which job put a process on a GPU, so that a later job which finds it there can name it.

A small file for each, written while the job runs: a job that leaves a process behind is often killed itself.
"""

import contextlib
import os
from pathlib import Path

import msgspec

from civitals.monitor.model.records import Origin
from civitals.monitor.sources.process import boot_id

_MAX_FILES = 500


class _Entry(msgspec.Struct):
    owner: int
    origin: Origin


class GpuUsers:
    def __init__(self, data_dir: Path) -> None:
        self._folder = data_dir / "gpu-users"
        self._boot = ""
        with contextlib.suppress(OSError):
            self._boot = boot_id()

    def _path(self, pid: int, start_tick: int) -> Path:
        return self._folder / f"{self._boot}-{pid}-{start_tick}.json"

    def remember(self, pid: int, start_tick: int, owner: int, origin: Origin) -> None:
        with contextlib.suppress(OSError):
            self._folder.mkdir(exist_ok=True, mode=0o700)
            self._path(pid, start_tick).write_bytes(msgspec.json.encode(_Entry(owner, origin)))
            if len(files := list(self._folder.iterdir())) > _MAX_FILES:
                min(files, key=os.path.getmtime).unlink()

    def forget(self, pid: int, start_tick: int) -> None:
        with contextlib.suppress(OSError):
            self._path(pid, start_tick).unlink()

    def origin_of(self, pid: int, start_tick: int, asker: int) -> Origin | None:
        """One user's job doesn't learn the names in another's."""
        try:
            entry = msgspec.json.decode(self._path(pid, start_tick).read_bytes(), type=_Entry)
        except (OSError, ValueError):
            return None
        return entry.origin if asker in (entry.owner, 0) else None
