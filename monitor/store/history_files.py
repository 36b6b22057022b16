"""The history: beside each recording, a small file that is named after whose job it was. Any can be made anew."""

import contextlib
import hashlib
import os
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import msgspec
from msgspec.structs import replace

from civitals.monitor.history.packed_runs import whole
from civitals.monitor.model.history import Run
from civitals.monitor.model.report import JobSummary
from civitals.monitor.store.catalog import Catalog

_PREFIX = "history-1-"  # a later format has another number, and is made from the recording
LATEST = 5
_MAX_SEARCHED = 5000  # jobs
_decoder = msgspec.msgpack.Decoder(Run)
# A packed run is stored inside an array. A release that can't unpack it then takes the file for none, and not the
# listed tests for all.
_file_decoder: msgspec.msgpack.Decoder[Run | tuple[Run]] = msgspec.msgpack.Decoder(Run | tuple[Run])


def encode(run: Run) -> bytes:
    return msgspec.msgpack.encode(run)


def decode(data: bytes) -> Run | None:
    """Of a baseline. A job may have written that, so nothing in it is ever unpacked."""
    try:
        return replace(_decoder.decode(data), packed=[])
    except (ValueError, RecursionError):
        return None


def _file_name(owner: int | None, repository: str | None, name: str) -> str:
    """One user's jobs are never compared with another's."""
    return _PREFIX + hashlib.sha256(ascii((owner, repository, name)).encode()).hexdigest()[:20]


def save(catalog: Catalog, owner: int | None, run: Run) -> None:
    path = catalog.path(run.job.id).with_name(_file_name(owner, run.job.repository, run.job.name))
    with contextlib.suppress(OSError):  # half a file reads as none
        path.write_bytes(msgspec.msgpack.encode([run] if run.packed else run))


def _load(path: Path) -> Run | None:
    with contextlib.suppress(OSError, ValueError, RecursionError):
        run = _file_decoder.decode(path.read_bytes())
        return run[0] if isinstance(run, tuple) else run
    return None


def load(catalog: Catalog, owner: int | None, job: JobSummary) -> Run | None:
    run = _load(catalog.path(job.id).with_name(_file_name(owner, job.repository, job.name)))
    return run and whole(run)


def newest_first(catalog: Catalog) -> list[str]:
    """An id starts with its time, to the second."""
    with contextlib.suppress(OSError):
        return sorted(os.listdir(catalog.data_dir / "jobs"), reverse=True)[:_MAX_SEARCHED]
    return []


def earlier(catalog: Catalog, owner: int, repository: str | None, name: str) -> Iterator[Run]:
    """Newest first. A large one stays packed."""
    file = _file_name(owner, repository, name)
    yield from filter(None, (_load(catalog.path(each).with_name(file)) for each in newest_first(catalog)))


def latest(catalog: Catalog, owner: int, repository: str | None, name: str) -> list[Run]:
    """Enough to plan by."""
    runs = islice((each for each in earlier(catalog, owner, repository, name) if each.tests), LATEST)
    return list(filter(None, map(whole, runs)))
