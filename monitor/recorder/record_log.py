"""Applies a job's records to its timeline and writes them down. A bad disk costs only the writing."""

import contextlib
import os
import shutil
import sqlite3
import time
from itertools import chain
from pathlib import Path

from civitals.monitor.diagnosis.packing import Packer, replay
from civitals.monitor.errors import UserError
from civitals.monitor.model.records import JobStarted, Marked, Note, Record, Sample, SourceState
from civitals.monitor.model.report import JobSummary
from civitals.monitor.store import locks, recording
from civitals.monitor.timeline.job import Job

_MAX_FAILURES = 60  # in a row, about one a second
_MAX_WAITING_MARKS = 5000


class RecordLog:
    def __init__(
        self, path: Path, started: JobStarted, owner: int, daemon_boot: str | None = None, has_ended: bool = False
    ) -> None:
        """Takes over a recording of the same job that another agent left unfinished, or else one that `has_ended`."""
        self._packer, self.owner, self.boot = Packer(Job(started)), owner, daemon_boot
        self.problem: Exception | None = None
        self.has_summary = False  # on disk
        self._path = path
        self._unwritten: list[Record] = [started]
        self._put_off: list[Sample] = []
        self._failures = 0
        self._writer: recording.Writer | None = None
        self._lock: int | None = None
        try:
            _make_folder(path)
            self._lock = _lock(path.parent)
            if path.exists():
                label = recording.read_label(path)
                if label.owner != owner or (label.summary and not has_ended):
                    raise UserError("it belongs to another job")
                if earlier := _replay(path):
                    self._packer, self._unwritten = earlier, []
            self._writer = recording.Writer(path, owner, daemon_boot)
            if has_ended:
                self._writer.remove_summary()
        except (OSError, sqlite3.Error, UserError) as error:
            self._give_up(error)

    @property
    def job(self) -> Job:
        return self._packer.job

    @property
    def is_due(self) -> bool:
        """So many marks wait to be written that they take room."""
        waiting = (len(each.marks) for each in self._unwritten if isinstance(each, Marked))
        return not self._failures and sum(waiting) > _MAX_WAITING_MARKS

    def put_off(self, sample: Sample) -> None:
        """One that shows no change waits for the next record. Ten at once cost little more than one alone."""
        self._put_off.append(sample)

    def add(self, record: Record) -> None:
        if self._put_off:
            samples, self._put_off = self._put_off, []
            for each in samples:
                self.add(each)
        if self._writer:
            self._unwritten.append(record)
        self._packer.apply(record)

    def note(self, note: Note) -> None:
        """Unless it would change nothing."""
        if note.text not in self.job.notes or self.job.workers_hit_by(note):
            self.add(note)

    def flush(self, last_chance: bool = False) -> None:
        """A test that fills the disk often cleans up again, so what can't be written waits for a while."""
        if self._writer and self._unwritten:
            try:
                self._writer.append(self._unwritten)
            except (OSError, sqlite3.Error) as error:
                self._failures += 1
                if self._failures < _MAX_FAILURES and not last_chance:
                    return
                self._give_up(error)
        self._unwritten, self._failures = [], 0

    def sync(self) -> None:
        with contextlib.suppress(OSError):  # a failing disk shows in `flush` too
            if writer := self._writer:
                writer.sync()

    def close(self, summary: JobSummary | None) -> None:
        self.flush(last_chance=True)
        if self._writer and not self._path.exists():  # the job has deleted it, as `git clean` may
            with contextlib.suppress(OSError, sqlite3.Error):
                _make_folder(self._path)
                self._writer.save_anew()
        self._close_writer(summary)
        if self._lock is not None:
            os.close(self._lock)
            self._lock = None

    def discard(self) -> None:
        if self._writer:  # or the folder may be another agent's
            self._close_writer(None)
            shutil.rmtree(self._path.parent, ignore_errors=True)

    def _close_writer(self, summary: JobSummary | None) -> None:
        writer, self._writer = self._writer, None
        try:
            if writer:
                writer.close(summary)
                self.has_summary = summary is not None
        except (OSError, sqlite3.Error):
            pass  # the records are in; the summary can be derived from them

    def _give_up(self, error: Exception) -> None:
        self._close_writer(None)
        self.problem, reason = error, getattr(error, "strerror", None) or error
        self.job.apply(Note(f"The recording could not be saved in {self._path.parent} ({reason})."))
        self.job.apply(SourceState("recording", "it could not be saved"))


def _make_folder(path: Path) -> None:
    path.parent.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    path.parent.mkdir(exist_ok=True, mode=0o700)


def _replay(path: Path) -> Packer | None:
    recorded = recording.read_records(path)
    try:
        return replay(chain([first], recorded)) if (first := next(recorded, None)) else None
    except ValueError as error:
        raise recording.Damaged(f"the records of {path} don't fit together ({error})") from error


def _lock(folder: Path) -> int:
    for _ in range(20):  # a reader holds it for an instant, and a dying agent for a little longer
        if (lock := locks.try_lock(folder)) is not None:
            return lock
        time.sleep(0.01)
    raise UserError("another agent holds it")
