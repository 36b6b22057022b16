"""The report of a stored recording, finished or not."""

import contextlib
import shutil
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO

from civitals.monitor.diagnosis.packing import replay
from civitals.monitor.diagnosis.report import diagnose
from civitals.monitor.errors import UserError
from civitals.monitor.model import records
from civitals.monitor.model.report import JobSummary, Report
from civitals.monitor.sources.mark_files import MarkFiles
from civitals.monitor.store import recording
from civitals.monitor.store.catalog import Catalog

CUT_OFF = "The recording stops before the job did: whatever recorded it was killed, or the machine went down."


def report_of(path: Path, recorded: Iterator[records.Record] | None = None) -> Report:
    try:
        return diagnose(replay(recorded or recording.read_records(path)).job)
    except (ValueError, KeyError) as error:
        raise UserError(f"can't read {path} as a recording: it is damaged ({error})") from error


def summaries(
    catalog: Catalog, owner: int | None = None, warn: Callable[[str], None] | None = None
) -> list[JobSummary]:
    found = []
    for path in catalog.paths():
        try:
            uid, summary = recording.read_label(path)[:2]
            if owner in (None, uid):
                found.append(summary or report_of_job(catalog, path.parent.name).job)
        except UserError as error:
            if warn and not catalog.is_being_recorded(path.parent.name):  # a new one is empty for a moment
                warn(str(error))
    return found


def report_of_job(catalog: Catalog, job_id: str) -> Report:
    return report_of(catalog.path(job_id), _records(catalog, job_id))


def export(catalog: Catalog, job_id: str, destination: IO[bytes], scratch: Path | None = None) -> None:
    """One file that stands alone, and doesn't say whose job it was."""
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        copy = Path(folder, recording.FILE_NAME)
        writer = recording.Writer(copy, owner=-1)
        try:
            writer.append(_records(catalog, job_id))
        finally:
            writer.close(None)
        with copy.open("rb") as source:
            shutil.copyfileobj(source, destination)


def _records(catalog: Catalog, job_id: str) -> Iterator[records.Record]:
    """If the writer died, the marks that it never got to follow, and then each open step's end."""
    abandoned = not catalog.is_being_recorded(job_id)
    offsets: dict[str, dict[str, int]] = {}
    t = 0.0
    for record in recording.read_records(catalog.path(job_id)):
        yield record
        if isinstance(record, records.StepStarted):
            offsets.setdefault(record.step, {})
        elif isinstance(record, records.StepEnded):
            offsets.pop(record.step, None)
        elif isinstance(record, records.Marked):
            offsets.get(record.step, {})[record.stream] = record.offset
            t = max(t, record.marks[-1].t)
        t = max(t, getattr(record, "t", t))
    for step, streams in reversed(offsets.items()) if abandoned else ():
        for marked in _unread_marks(catalog, step, streams):
            yield marked
            t = max(t, marked.marks[-1].t)
        yield records.Note(CUT_OFF)
        yield records.StepEnded(t, step, None, cut_off=True)


def _unread_marks(catalog: Catalog, step: str, offsets: dict[str, int]) -> list[records.Marked]:
    with contextlib.suppress(OSError):
        return MarkFiles(step, catalog.marks_folder(step), offsets).read_to_the_end()
    return []
