"""Follows one step's mark files. The job can put anything there."""

import contextlib
import errno
import math
import os
import shutil
import stat
import time
from bisect import bisect_right
from collections.abc import Container
from dataclasses import dataclass
from operator import attrgetter
from pathlib import Path

import msgspec

from civitals.monitor.model.marks import Header, Mark, Tally
from civitals.monitor.model.records import NEWER_KINDS, Marked, Note, is_of_unknown_kind
from civitals.monitor.probe.civitals_probe.portable_recorder import MODE_WHILE_BEHIND
from civitals.monitor.sources.marks_quota import MarksQuota

MAX_LINE_BYTES = 256 << 10
MAX_JOB_BYTES = 1 << 30  # about a million tests
_LEAST_LINE_BYTES = 200  # a shorter line takes up no less of our memory
MAX_FILES = 20_000
MAX_MALFORMED = 1000  # lines of one file
_CHUNK_BYTES = 1 << 19
_BYTES_A_TICK = 1 << 20  # so that one job's marks don't cost the others their samples
_MAX_NOTES = 100
_TAIL_BYTES = 100
_READING = os.O_RDONLY | sum(getattr(os, each, 0) for each in ("O_NOFOLLOW", "O_NONBLOCK", "O_BINARY"))
_DELETED = (
    "The probe's marks were deleted before they were read, so later tests are missing. "
    "If the job cleans the folder that CIVITALS_DATA_DIR is in, choose another."
)
_UNWRITTEN = "The probe could not write all of its marks, so tests may be missing."
_NOT_PLAIN = "A mark file was a link, a pipe or another user's, and was not read."
_MALFORMED = "Some of the probe's marks were malformed and were dropped."
_decoder: msgspec.json.Decoder[Mark] = msgspec.json.Decoder(Mark)


def _within(folder: int | Path, name: str) -> tuple[str | Path, int | None]:
    return (name, folder) if isinstance(folder, int) else (folder / name, None)


def open_regular(folder: int | Path, name: str, owners: Container[int]) -> int:
    """The daemon may be able to read any file, so it must not be led to somebody else's."""
    path, dir_fd = _within(folder, name)
    descriptor = os.open(path, _READING, dir_fd=dir_fd)
    about = os.fstat(descriptor)
    if not stat.S_ISREG(about.st_mode) or about.st_uid not in owners or about.st_nlink > 1:
        os.close(descriptor)
        raise OSError(errno.ELOOP, "not a plain file of the job's own")
    return descriptor


def in_order(batches: list[Marked]) -> list[Marked]:
    """By their last header or tally: the output may repeat what a probe says, so the probe has to be heard first."""
    latest: dict[str, float] = {}
    times = []
    for batch in batches:
        starts = (each.t for each in batch.marks if isinstance(each, Header | Tally))
        latest[batch.stream] = max(batch.marks[0].t, latest.get(batch.stream, -math.inf), *starts)
        times.append(latest[batch.stream])
    return [batch for _, batch in sorted(zip(times, batches, strict=True), key=lambda each: each[0])]


@dataclass
class _Stream:
    offset: int = 0
    tail: bytes = b""  # just before the offset
    size: int = 0  # when it was last read to its end
    owner: int | None = None  # if it isn't the folder's
    malformed: int = 0
    refused: bool = False


class MarkFiles:
    def __init__(
        self,
        step: str,
        folder: int | Path,
        offsets: dict[str, int],
        shared: bool = False,
        quota: MarksQuota | None = None,
    ) -> None:
        """`folder` is a path, or a descriptor which this takes over: a path may mean nothing to a daemon.

        In a `shared` folder, only the files that are given to `adopt` are read.
        """
        self._step = step
        self._folder = folder
        self._shared = shared
        self._quota = quota or MarksQuota(MAX_JOB_BYTES, "a job")
        self._quota.spend(sum(offsets.values()))
        self._owners = {0, os.stat(folder).st_uid}
        self._streams = {name: _Stream(offset) for name, offset in offsets.items()}
        self._followed = {} if shared else dict(self._streams)
        self._listed_at = -1
        self._bytes_read = 0
        self.dropped = 0
        self._losses: dict[str | None, str] = {}  # why the latest marks of a file are missing
        self._oddities: set[str] = set()
        self._unread: list[str] = []

    def adopt(self, name: str, owner: int) -> None:
        stream = self._followed[name] = self._streams.setdefault(name, _Stream())
        stream.owner = owner

    def read(self, split_at: float = math.inf, everything: bool = False) -> list[Marked]:
        """New marks, oldest first, a bounded amount. No batch straddles `split_at`."""
        if not self._shared:
            try:
                self._list(everything)
            except OSError as error:
                self._listed_at = -1
                if error.errno != errno.ENOENT:  # of which `take_notes` tells
                    self._oddities.add(f"The probe's marks could not be listed for a while ({error.strerror}).")
        self._unread, budget = [], self._bytes_read + _BYTES_A_TICK
        batches: list[Marked] = []
        for name, stream in list((self._streams if everything else self._followed).items()):
            if self._passed_limit:
                break
            if stream.refused or (self._shared and stream.owner is None):
                continue
            try:
                path, dir_fd = _within(self._folder, name)
                about = os.stat(path, dir_fd=dir_fd, follow_symlinks=False)
                if not stat.S_ISREG(about.st_mode):
                    raise OSError(errno.ELOOP, "not a plain file")
                if about.st_size < stream.offset:
                    raise FileNotFoundError("it was cut short")
                if about.st_size != stream.size and self._bytes_read >= budget:
                    self._unread.append(name)
                elif about.st_size != stream.size:
                    batches += self._read_stream(name, stream, split_at)
                    if name in self._followed:
                        self._followed[name] = self._followed.pop(name)  # the others go first next time
                if stat.S_IMODE(about.st_mode) == MODE_WHILE_BEHIND:
                    self._losses[name] = _UNWRITTEN
            except FileNotFoundError:
                stream.refused = True
                self._losses |= {name: _DELETED} if name in self._followed else {}
            except OSError as error:
                stream.refused = error.errno == errno.ELOOP
                self._losses[name] = _NOT_PLAIN if stream.refused else f"A mark file was not read ({error.strerror})."
        return batches and in_order(batches)

    @property
    def behind(self) -> bool:
        return bool(self._unread)

    def read_to_the_end(self, split_at: float = math.inf, patience: float = 10.0) -> list[Marked]:
        batches, deadline = self.read(split_at, everything=True), time.monotonic() + patience
        while self.behind and time.monotonic() < deadline:
            batches += self.read(split_at, everything=True)
        return in_order(batches)

    def retire(self, name: str) -> None:
        """Its process has ended: a driver may leave thousands of such files."""
        if not self.behind:
            self._followed.pop(name, None)

    @property
    def _passed_limit(self) -> str | None:
        return f"{MAX_FILES:,} files" if len(self._streams) > MAX_FILES else self._quota.exceeded

    def take_notes(self, is_last: bool = False) -> list[Note]:
        """What has gone wrong since the last call. Call it when the marks so far have been applied."""
        losses = self._losses
        for name, stream in self._streams.items() if is_last else ():
            if stream.size > stream.offset and not stream.refused:  # only a write that failed leaves half a mark
                losses[name] = _UNWRITTEN
        is_recent = False
        if limit := self._passed_limit:
            losses[None] = f"The probe's marks passed their limit of {limit}; later tests are missing."
        elif not (os.path.isdir(self._folder) and os.stat(self._folder).st_nlink):
            losses[None], is_recent = _DELETED, True
        elif not shutil.disk_usage(self._folder).free:
            losses[None], is_recent = "The data folder's disk was full, so tests may be missing.", True
        for name in self._unread if is_last else ():
            losses.setdefault(name, "The probe's marks came faster than they could be read; the last are missing.")
        if len(losses) > _MAX_NOTES:
            losses, is_recent = {None: max(losses.values())}, False
        notes = [Note(text, hides_trouble=True) for text in sorted(self._oddities)]
        self._losses, self._oddities = {}, set()
        return notes + [
            Note(text, marks_lost=True, stream=name, of_step=self._step, is_recent=is_recent and not name)
            for name, text in losses.items()
        ]

    def read_whole(self, name: str, most: int) -> bytes:
        """Some other file of the folder; nothing if it is missing."""
        with contextlib.suppress(OSError), open(open_regular(self._folder, name, self._owners), "rb") as file:
            return file.read(most)
        return b""

    def _list(self, always: bool) -> None:
        changed = os.stat(self._folder).st_mtime_ns
        if (changed == self._listed_at and not always) or self._passed_limit:
            return
        # File times are coarse: another file may yet arrive with the same one.
        self._listed_at = changed if time.time_ns() - changed > 50_000_000 else -1
        with os.scandir(self._folder) as entries:
            for _, entry in zip(range(4 * MAX_FILES), entries, strict=False):
                if entry.name.endswith(".marks") and entry.name.isascii() and entry.name not in self._streams:
                    self._streams[entry.name] = self._followed[entry.name] = _Stream()

    def _read_stream(self, name: str, stream: _Stream, split_at: float) -> list[Marked]:
        descriptor = open_regular(self._folder, name, self._owners if stream.owner is None else {stream.owner})
        try:
            os.lseek(descriptor, stream.offset - len(stream.tail), os.SEEK_SET)
            if os.read(descriptor, len(stream.tail)) != stream.tail:
                raise FileNotFoundError("it was cut short, and has grown again")
            chunk = os.read(descriptor, _CHUNK_BYTES)
        finally:
            os.close(descriptor)
        start, dropped = stream.offset, 0
        if len(chunk) == _CHUNK_BYTES:
            self._unread.append(name)
        else:
            stream.size = start + len(chunk)
        *lines, unfinished = chunk.split(b"\n")
        batches = self._all_at_once(name, stream, chunk[: len(chunk) - len(unfinished)], lines, split_at)
        for line in () if batches else lines:
            stream.offset += len(line) + 1
            try:
                if len(line) > MAX_LINE_BYTES:
                    raise ValueError("too long")
                mark = _decoder.decode(line)
            except (ValueError, RecursionError):  # msgspec's errors included
                if _is_of_a_later_version(line):
                    self._oddities.add(NEWER_KINDS.text)
                    self.dropped += 1
                    continue
                self._losses[name] = _MALFORMED
                if (dropped := dropped + 1) > MAX_MALFORMED:
                    break
                continue
            self._losses.pop(name, None)
            if not batches or batches[-1].marks[0].t <= split_at < mark.t:
                batches.append(Marked(self._step, name, stream.offset, []))
            batches[-1].marks.append(mark)
            batches[-1].offset = stream.offset
        if len(unfinished) > MAX_LINE_BYTES:
            stream.offset += len(unfinished)
            dropped += 1
        stream.tail = (stream.tail + chunk[: stream.offset - start])[-_TAIL_BYTES:]
        self.dropped, stream.malformed = self.dropped + dropped, stream.malformed + dropped
        self._oddities |= {_MALFORMED} if dropped else set()
        if stream.malformed > MAX_MALFORMED:
            stream.refused = True
            self._losses[name] = f"A mark file had over {MAX_MALFORMED:,} malformed lines, and was read no further."
        cost = max(stream.offset - start, _LEAST_LINE_BYTES * (len(lines) - dropped))
        self._bytes_read += stream.offset - start
        self._quota.spend(cost)
        return batches

    def _all_at_once(
        self, name: str, stream: _Stream, data: bytes, lines: list[bytes], split_at: float
    ) -> list[Marked]:
        """The quick way, for lines that are all as they should be."""
        try:
            marks = _decoder.decode_lines(data) if max(map(len, lines)) <= MAX_LINE_BYTES else []
        except (ValueError, RecursionError):
            return []
        if len(marks) != len(lines):
            return []
        batches = []
        split = bisect_right(marks, split_at, key=attrgetter("t"))
        for part in filter(None, (range(split), range(split, len(marks)))):
            stream.offset += sum(map(len, lines[part.start : part.stop])) + len(part)
            batches.append(Marked(self._step, name, stream.offset, marks[part.start : part.stop]))
        self._losses.pop(name, None)
        return batches

    def close(self) -> None:
        if isinstance(self._folder, int):
            os.close(self._folder)


def _is_of_a_later_version(line: bytes) -> bool:
    with contextlib.suppress(ValueError, RecursionError):
        fields = msgspec.json.decode(line)
        return len(line) <= MAX_LINE_BYTES and is_of_unknown_kind(fields, Mark) and "t" in fields
    return False
