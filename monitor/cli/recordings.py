"""`civitals jobs`, `report`, `diff`, `import` and `export`: the data folder's jobs, and a daemon's."""

import argparse
import contextlib
import os
import shutil
import sqlite3
import sys
import tempfile
from datetime import datetime, timezone
from pathlib import Path
from typing import IO

from civitals.exporters import diff_tables, json_report, terminal
from civitals.monitor import settings
from civitals.monitor.cli import formats
from civitals.monitor.cli.unmonitored import complain
from civitals.monitor.errors import UserError
from civitals.monitor.history.differences import diff_of
from civitals.monitor.history.run_summary import run_of
from civitals.monitor.model.report import JobSummary, Report
from civitals.monitor.model.units import count, rough_duration
from civitals.monitor.replay import reports
from civitals.monitor.store import history_files, imported_reports
from civitals.monitor.store.catalog import Catalog
from civitals.monitor.store.saved_reports import read_report


def jobs(arguments: argparse.Namespace) -> int:
    summaries = all_jobs()
    _print(json_report.encode(summaries) if arguments.format == "json" else terminal.job_table(summaries).encode())
    return 0


def report(arguments: argparse.Namespace) -> int:
    found = report_named(arguments.job)
    if arguments.format == "text":
        _print(terminal.full_report(found).encode())
    else:
        sys.stdout.buffer.writelines(formats.pieces(found, arguments.format))
    return 0


def diff(arguments: argparse.Namespace) -> int:
    found = diff_of(run_of(report_named(arguments.base)), run_of(report_named(arguments.new)))
    show = diff_tables.as_text if arguments.format == "text" else diff_tables.as_markdown
    _print(json_report.encode(found) if arguments.format == "json" else show(found).encode())
    return 0


def import_(arguments: argparse.Namespace) -> int:
    """One bad file doesn't keep the others out."""
    catalog, added, refused = Catalog(settings.data_dir()), 0, 0
    for file in arguments.reports:
        try:
            added += _import(catalog, file)
        except UserError as error:
            complain(str(error))
            refused += 1
    known = len(arguments.reports) - added - refused
    _print((f"Imported {count(added, 'report')}." + f" {known:,} had been added before." * bool(known) + "\n").encode())
    return int(refused > 0)


def _import(catalog: Catalog, file: Path) -> bool:
    report = read_report(file)
    try:
        history_files.encode(run := run_of(report))
        if is_new := imported_reports.add(catalog, report):
            history_files.save(catalog, _owner(), run)
    except (UserError, OverflowError) as error:
        raise UserError(f"can't import {file}: {error}") from error
    return is_new


def _owner() -> int:
    """As `run` stores it."""
    if sys.platform == "linux" and not settings.is_portable():
        return os.geteuid()
    return 0


def export(arguments: argparse.Namespace) -> int:
    job_id = _resolve(arguments.job)
    try:
        with tempfile.TemporaryFile() as copy:  # so that a failure leaves the destination as it was
            _fetch(job_id, copy)
            copy.seek(0)
            with arguments.file.open("wb") as destination:
                shutil.copyfileobj(copy, destination)
    except (OSError, sqlite3.Error) as error:
        raise UserError(f"can't write {arguments.file}: {getattr(error, 'strerror', error)}") from error
    return 0


def _print(data: bytes) -> None:
    sys.stdout.buffer.write(data)


def all_jobs() -> list[JobSummary]:
    summaries: dict[str, JobSummary] = {}
    if sys.platform == "linux" and not settings.is_portable():
        from civitals.monitor.cli.daemon_recordings import list_jobs

        summaries = {job.id: job for job in list_jobs(complain)}
    summaries |= {job.id: job for job in imported_reports.summaries(Catalog(settings.data_dir()))}
    summaries |= {job.id: job for job in reports.summaries(Catalog(settings.data_dir()), warn=complain)}
    return sorted(summaries.values(), key=lambda job: job.started_at or "", reverse=True)


def say_which_is_newest(job: JobSummary, earlier_runs: int = 0) -> None:
    """It may be another project's."""
    about = job.name
    with contextlib.suppress(ValueError, TypeError):  # an imported report may lack the time, or its zone
        age = datetime.now(timezone.utc) - datetime.fromisoformat(job.started_at or "")
        about += f", {rough_duration(age.total_seconds())} ago"
    more = f", and {count(earlier_runs, 'earlier run')} of that name" * bool(earlier_runs)
    complain(f"using the newest job, {job.id} ({about}){more}")


def _resolve(job_id: str | None) -> str:
    if job_id and "/" not in job_id and os.path.exists(Catalog(settings.data_dir()).path(job_id)):
        return job_id
    for job in all_jobs():
        if job_id in (None, job.id):
            return job.id
    if job_id is None:
        raise UserError(f"no job has been recorded in {settings.data_dir()} yet: try `civitals run -- pytest`")
    raise UserError(f"there is no job or file called {job_id}: `civitals jobs` lists the jobs")


def report_named(name: str | None) -> Report:
    if name and os.path.isfile(name):
        return read_report(Path(name)) if name.endswith(".json") else reports.report_of(Path(name))
    job_id, catalog = _resolve(name), Catalog(settings.data_dir())
    if os.path.exists(catalog.path(job_id)):
        return reports.report_of_job(catalog, job_id)
    if os.path.exists(imported := imported_reports.path_of(catalog, job_id)):
        return read_report(imported)
    with tempfile.NamedTemporaryFile() as copy:
        _fetch(job_id, copy)
        return reports.report_of(Path(copy.name))


def _fetch(job_id: str, destination: IO[bytes]) -> None:
    catalog = Catalog(settings.data_dir())
    if os.path.exists(catalog.path(job_id)):
        reports.export(catalog, job_id, destination)
    elif os.path.exists(imported_reports.path_of(catalog, job_id)):
        raise UserError(f"job {job_id} was imported, so it has no recording: use `civitals report --format json`")
    elif sys.platform == "linux":
        from civitals.monitor.cli.daemon_recordings import fetch

        fetch(job_id, destination)
