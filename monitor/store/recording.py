"""The file format of a recording: the job's records, as JSON, in the order in which they were applied."""

import contextlib
import fcntl
import os
import sqlite3
from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec

from civitals.monitor.errors import UserError
from civitals.monitor.model.records import Record
from civitals.monitor.model.report import JobSummary

FORMAT = 1
FILE_NAME = "recording.sqlite"
_APPLICATION_ID = 0x43495654  # "CIVT"
_SCHEMA = f"""
BEGIN;
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {FORMAT};
CREATE TABLE IF NOT EXISTS records (position INTEGER PRIMARY KEY, record TEXT NOT NULL);
-- `summary` is set when the job ends. It only saves `civitals jobs` from replaying the records.
CREATE TABLE IF NOT EXISTS job (owner INTEGER NOT NULL, summary TEXT);
COMMIT;
"""
_encoder = msgspec.json.Encoder()
_decoder: msgspec.json.Decoder[Record] = msgspec.json.Decoder(Record)


class Writer:
    """Raises OSError or sqlite3.Error. It opens an existing recording for appending."""

    def __init__(self, path: Path, owner: int) -> None:
        self._database = sqlite3.connect(path, check_same_thread=False, timeout=1)
        try:
            # Readers never block the writer, and a commit doesn't wait for the disk.
            self._database.executescript("PRAGMA synchronous = OFF; PRAGMA journal_mode = WAL;" + _SCHEMA)
            with self._database:
                self._database.execute("INSERT INTO job SELECT ?, NULL WHERE NOT EXISTS (SELECT * FROM job)", (owner,))
            self._database.execute("PRAGMA synchronous = NORMAL")
        except sqlite3.Error:
            self._database.close()
            raise

    def append(self, records: Iterable[Record]) -> None:
        rows = ((_encoder.encode(record).decode(),) for record in records)
        with self._database:
            self._database.executemany("INSERT INTO records (record) VALUES (?)", rows)

    def close(self, summary: JobSummary | None) -> None:
        with contextlib.closing(self._database):
            if summary:
                with self._database:
                    self._database.execute("UPDATE job SET summary = ?", (_encoder.encode(summary).decode(),))
            # One plain file can be copied, and read from a read-only folder. A reader may prevent this.
            with contextlib.suppress(sqlite3.OperationalError):
                self._database.executescript("PRAGMA busy_timeout = 0; PRAGMA journal_mode = DELETE")


@contextlib.contextmanager
def _reading(path: Path) -> Iterator[sqlite3.Connection]:
    try:
        with contextlib.closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as database:
            if database.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
                raise UserError(f"{path} is not a civitals recording")
            version = database.execute("PRAGMA user_version").fetchone()[0]
            if version > FORMAT:
                raise UserError(f"{path} is a recording of format {version}: it needs a newer civitals")
            yield database
    except (sqlite3.Error, msgspec.DecodeError) as error:
        raise UserError(f"can't read {path} as a recording: {error}") from error


def read_records(path: Path) -> Iterator[Record]:
    with _reading(path) as database:
        for (record,) in database.execute("SELECT record FROM records ORDER BY position"):
            yield _decoder.decode(record)


def read_label(path: Path) -> tuple[int | None, JobSummary | None]:
    """The uid whose job it is, and its summary if it has ended."""
    with _reading(path) as database:
        owner, summary = database.execute("SELECT owner, summary FROM job").fetchone() or (None, None)
        return owner, msgspec.json.decode(summary, type=JobSummary) if summary else None


def try_lock(folder: Path, exclusive: bool = True) -> int | None:
    """The writer holds this lock on a job's folder. The kernel drops it, however the writer ends."""
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(descriptor, (fcntl.LOCK_EX if exclusive else fcntl.LOCK_SH) | fcntl.LOCK_NB)
    except OSError:
        os.close(descriptor)
        return None
    return descriptor
