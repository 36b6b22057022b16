"""Follows the mark files in one step's folder. The job can put anything there."""

import math
import os
import stat
import time
from dataclasses import dataclass

import msgspec

from civitals.monitor.model.marks import Mark
from civitals.monitor.model.records import Marked

MAX_LINE_BYTES = 256 << 10
MAX_STEP_BYTES = 1 << 30  # some 2 million tests
MAX_FILES = 20_000
_CHUNK_BYTES = 1 << 20
_BYTES_A_TICK = 2 << 20
_LONGEST_CATCH_UP = 10.0
_decoder: msgspec.json.Decoder[Mark] = msgspec.json.Decoder(Mark)


@dataclass
class _Stream:
    offset: int = 0
    size: int = 0  # when it was last read to its end


class MarkFiles:
    def __init__(self, step: str, folder: int, offsets: dict[str, int]) -> None:
        """`folder` is a descriptor, which this takes over: the path may mean nothing to a daemon."""
        self._step = step
        self._folder = folder
        self._streams = {name: _Stream(offset) for name, offset in offsets.items()}
        self._followed = dict(self._streams)
        self._listed_at = -1
        self._bytes_read = 0
        self.dropped = 0
        self._behind = False

    def read(self, split_at: float = math.inf, everything: bool = False) -> list[Marked]:
        """New marks, oldest first, a bounded amount. No batch straddles `split_at`."""
        self._list(everything)
        self._behind, budget = False, self._bytes_read + _BYTES_A_TICK
        batches: list[Marked] = []
        for name, stream in (self._streams if everything else self._followed).items():
            if self.over_limit:
                break
            if self._bytes_read > budget:
                self._behind = True
                break
            try:
                if os.stat(name, dir_fd=self._folder, follow_symlinks=False).st_size != stream.size:
                    batches += self._read_stream(name, stream, split_at)
            except OSError:
                continue
        return sorted(batches, key=lambda batch: batch.marks[0].t)

    def read_to_the_end(self, split_at: float = math.inf) -> list[Marked]:
        batches, deadline = self.read(split_at, everything=True), time.monotonic() + _LONGEST_CATCH_UP
        while self._behind and time.monotonic() < deadline:
            batches += self.read(split_at, everything=True)
        return sorted(batches, key=lambda batch: batch.marks[0].t)

    def retire(self, name: str) -> None:
        """Its process has ended: a driver may leave thousands of such files."""
        self._followed.pop(name, None)

    @property
    def over_limit(self) -> bool:
        return self._bytes_read > MAX_STEP_BYTES or len(self._streams) > MAX_FILES

    def ends_mid_line(self) -> bool:
        """Only a write that failed leaves half a mark."""
        return any(stream.size > stream.offset for stream in self._streams.values())

    def out_of_space(self) -> bool:
        return os.fstatvfs(self._folder).f_bavail == 0

    def _list(self, always: bool) -> None:
        changed = os.fstat(self._folder).st_mtime_ns
        if changed == self._listed_at and not always:
            return
        # File times are coarse: another file may yet arrive with the same one.
        self._listed_at = changed if time.time_ns() - changed > 50_000_000 else -1
        with os.scandir(self._folder) as entries:
            for _, entry in zip(range(4 * MAX_FILES), entries, strict=False):
                if entry.name.endswith(".marks") and entry.name.isascii() and entry.name not in self._streams:
                    self._streams[entry.name] = self._followed[entry.name] = _Stream()

    def _read_stream(self, name: str, stream: _Stream, split_at: float) -> list[Marked]:
        descriptor = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=self._folder)
        try:
            if not stat.S_ISREG(os.fstat(descriptor).st_mode):
                return []
            chunk = os.pread(descriptor, _CHUNK_BYTES, stream.offset)
        finally:
            os.close(descriptor)
        start = stream.offset
        if len(chunk) == _CHUNK_BYTES:
            self._behind = True
        else:
            stream.size = start + len(chunk)
        *lines, unfinished = chunk.split(b"\n")
        batches: list[Marked] = []
        for line in lines:
            stream.offset += len(line) + 1
            try:
                if len(line) > MAX_LINE_BYTES:
                    raise ValueError("too long")
                mark = _decoder.decode(line)
            except (ValueError, RecursionError):  # msgspec's errors included
                self.dropped += 1
                continue
            if not batches or batches[-1].marks[0].t <= split_at < mark.t:
                batches.append(Marked(self._step, name, stream.offset, []))
            batches[-1].marks.append(mark)
            batches[-1].offset = stream.offset
        if len(unfinished) > MAX_LINE_BYTES:
            stream.offset += len(unfinished)
            self.dropped += 1
        self._bytes_read += stream.offset - start
        return batches

    def close(self) -> None:
        os.close(self._folder)
