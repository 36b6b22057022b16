"""Reads the command's output for test names, on a thread of its own. The output never waits for it."""

import contextlib
import math
import os
import stat
import threading
import time
from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from civitals.monitor import faults
from civitals.monitor.model.records import Note
from civitals.monitor.run.own_limits import has_room

if TYPE_CHECKING:
    from civitals.monitor.run.output.process_matching import Guardable, ProcessMatching

_MAX_BACKLOG_BYTES = 16 << 20
_FILE_SECONDS = 0.02
_TURN_SECONDS = 0.02  # it holds the interpreter's lock, so after this much work it rests a little
_LONGEST_BATCH = 0.25
_IDLE_SECONDS = 0.2  # then it loads the readers anyway, to be in time for the first test
_LAST_SECONDS = 5.0
_MAX_DOTS = 200
OUTPUT_MARKS = "output.marks"


def _is_a_dot(chunk: bytes) -> bool:
    return len(chunk) == 1 and chunk != b"\n"


class ReaderThread:
    def __init__(self) -> None:
        self.problem: str | None = None
        self.listener: Callable[[int, bytes], None] | None = None  # also gets each stream's chunks
        self.has_started = self._is_cut_off = False
        self._chunks: deque[tuple[int, bytes | None, float]] = deque()  # `None` where some were left out
        self._taken = self._given = 0
        self._woken = threading.Event()
        self._is_over = False
        self._skipped_at = 0.0
        self._files: dict[int, BinaryIO] = {}
        self._thread: threading.Thread | None = None
        self._matching: ProcessMatching | None = None
        self._is_settled = False

    def start(self, marks_folder: Path, may_reset_peak: bool) -> None:
        """Before the command: a file is followed from where it ends now."""
        if self._is_cut_off or not has_room():
            return
        for descriptor in (1, 2):
            with contextlib.suppress(OSError):
                about = os.fstat(descriptor)
                if stat.S_ISREG(about.st_mode) and not (1 in self._files and os.path.sameopenfile(1, 2)):
                    self._files[descriptor] = open(f"/proc/self/fd/{descriptor}", "rb", buffering=0)  # noqa: SIM115
                    self._files[descriptor].seek(about.st_size)
        self._thread = threading.Thread(target=self._run, args=(marks_folder, may_reset_peak), name="read", daemon=True)
        self._thread.start()
        self.has_started = True

    def give(self, stream: int, chunk: bytes) -> None:
        if self._thread is None:
            return
        if self._given - self._taken < _MAX_BACKLOG_BYTES:
            self._given += len(chunk)
            self._chunks.append((stream, chunk, time.monotonic()))
            if _is_a_dot(chunk) and len(self._chunks) < _MAX_DOTS:
                return  # a dot for each test: waking for it would cost as much as the probe does
        elif not self.problem or time.monotonic() > self._skipped_at + _TURN_SECONDS:
            self.problem, self._skipped_at = "it came too fast", time.monotonic()
            self._chunks.append((stream, None, self._skipped_at))
        self._woken.set()

    def cut_off(self, problem: str) -> None:
        """No more is read, so the tests that have begun can't be said to be running."""
        self.problem, self._is_cut_off, self._thread = problem, True, None

    @property
    def note(self) -> Note | None:
        text = f"Some of the output went unread ({self.problem}), so tests that only it names are missing."
        return Note(text, self._is_cut_off, OUTPUT_MARKS) if self.problem else None

    @property
    def has_heard_nothing(self) -> bool:
        return self.has_started and not self._given

    def guardable(self) -> list["Guardable"]:
        """None once some output has gone unread, since the line that ended a test may have been in it."""
        return [*self._matching.guardable.values()] if self._matching and not self.problem else []

    def catch_up(self) -> None:
        deadline = time.monotonic() + _LAST_SECONDS
        self._woken.set()
        while (self._chunks or not self._is_settled) and time.monotonic() < deadline:
            time.sleep(_FILE_SECONDS)

    def finish(self) -> None:
        self._is_over = True
        self._woken.set()
        if thread := self._thread:
            thread.join(_LAST_SECONDS)
            if thread.is_alive():
                self.cut_off("it came too fast")

    def _run(self, marks_folder: Path, may_reset_peak: bool) -> None:
        try:
            idle_until = time.monotonic() + _IDLE_SECONDS
            while not (self._is_over or self._has_more()) and time.monotonic() < idle_until:
                self._woken.wait(_FILE_SECONDS)
            if self._has_more() or not self._is_over:
                from civitals.monitor.run.output.process_matching import ProcessMatching

                self._matching = ProcessMatching(marks_folder / OUTPUT_MARKS, may_reset_peak)
                self._follow(self._matching)
        except Exception:
            self.cut_off(faults.report("the output could not be read"))

    def _has_more(self) -> bool:
        for stream, file in self._files.items() if not self._chunks else ():
            if chunk := file.read(1 << 18):
                self._given += len(chunk)
                self._chunks.append((stream, chunk, time.monotonic()))
        return bool(self._chunks)

    def _next_chunk(self) -> tuple[int, bytes | None, float]:
        """Dots that have waited are read as one."""
        stream, chunk, came_at = self._chunks.popleft()
        if chunk and _is_a_dot(chunk):
            while self._chunks and self._chunks[0][0] == stream and (more := self._chunks[0][1]) and _is_a_dot(more):
                chunk, came_at = chunk + more, self._chunks.popleft()[2]
        return stream, chunk, came_at

    def _follow(self, reader: "ProcessMatching") -> None:
        while not self._is_cut_off:
            self._woken.clear()
            self._is_settled = False
            is_over, settled_at = self._is_over, time.monotonic()
            rested_at = time.thread_time()
            while self._has_more() and not self._is_cut_off:
                stream, chunk, came_at = self._next_chunk()
                if chunk is None:
                    reader.dispatch.skip()
                else:
                    reader.feed(chunk, stream, came_at)
                    self._taken += len(chunk)
                    if listener := self.listener:
                        listener(stream, chunk)
                if time.monotonic() - settled_at > _LONGEST_BATCH:
                    reader.settle()
                    settled_at = time.monotonic()
                if time.thread_time() - rested_at > _TURN_SECONDS and not self._is_over:
                    time.sleep(_TURN_SECONDS / 4)
                    rested_at = time.thread_time()
            if is_over:
                reader.finish()
                return
            reader.settle()
            self._is_settled = True
            self._wait(reader)

    def _wait(self, reader: "ProcessMatching") -> None:
        """Until there is output, or the reader wants another look. A file has to be asked."""
        pause, has_tests = reader.pause, any(reader.dispatch.running_tests.lanes.values())
        due = time.monotonic() + (math.inf if pause is None else pause)
        while self._files and self._thread and not (self._is_over or self._has_more()) and time.monotonic() < due:
            self._woken.wait(_FILE_SECONDS if has_tests or pause else _IDLE_SECONDS)
            self._woken.clear()
        if not self._files:
            self._woken.wait(pause)
