"""Puts a verdict on the CI's own page: annotations, and the job's summary."""

import contextlib
import hashlib
import os
import stat
import tempfile
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path

from civitals.exporters import annotations, markdown
from civitals.exporters.finding_text import finding_line
from civitals.monitor import settings
from civitals.monitor.errors import UserError
from civitals.monitor.frameworks.source_locations import Checkout
from civitals.monitor.model.report import Finding, Report

_MAX_SUMMARY_BYTES = 1 << 20  # GitHub drops a larger one whole, the job's own part too


def show_on_page(report: Report, write: Callable[[str], None]) -> None:
    """Raises UserError if the summary can't be written."""
    env, on_github = os.environ, settings.ci_page() == "github"
    scratch = env.get("RUNNER_TEMP" if on_github else "AGENT_TEMPDIRECTORY")
    news = [each for each in report.findings if _is_news(report, each, scratch)]
    if not (news or (report.job.status not in ("passed", "finished") and not report.findings)):
        return
    if not settings.is_set("CIVITALS_NO_ANNOTATIONS"):
        as_command = annotations.for_github if on_github else annotations.for_azure
        write("".join(map(as_command, _annotations(report, news, env))))
    if settings.is_set("CIVITALS_NO_SUMMARY"):
        return
    try:
        if on_github and (path := env.get("GITHUB_STEP_SUMMARY")):
            _append(path, markdown.summary(report).encode())
        elif not on_github:
            path = os.path.join(tempfile.mkdtemp(prefix="civitals-", dir=scratch), "civitals.md")  # its tab's title
            Path(path).write_bytes(markdown.summary(report).encode())
            write(annotations.azure_summary(path))
    except OSError as error:
        raise UserError(f"can't write the step summary: {error.strerror}") from error


def _is_news(report: Report, finding: Finding, scratch: str | None) -> bool:
    """An early verdict, an outer `run` and the hook all come upon the same finding. The CI empties that folder."""
    if not scratch:
        return True
    digest = hashlib.sha256(ascii((report.job.id, finding_line(finding))).encode()).hexdigest()[:20]
    try:
        os.close(os.open(os.path.join(scratch, f"civitals-shown-{digest}"), os.O_CREAT | os.O_EXCL | os.O_WRONLY))
    except OSError as error:
        return not isinstance(error, FileExistsError)
    return True


def _annotations(report: Report, findings: list[Finding], env: Mapping[str, str]) -> list[annotations.Annotation]:
    top = env.get("GITHUB_WORKSPACE") or env.get("BUILD_SOURCESDIRECTORY")
    checkout = Checkout(Path(top), Path()) if top else None

    def locate(test: str) -> annotations.Place | None:
        with contextlib.suppress(OSError, ValueError), warnings.catch_warnings():
            warnings.simplefilter("ignore")  # those of parsing the job's source
            return annotations.Place(*found) if checkout and (found := checkout.place_of(test)) else None
        return None

    return annotations.annotations_of(report, findings, locate)


def _append(path: str, summary: bytes) -> None:
    flags = os.O_WRONLY | os.O_APPEND | os.O_CREAT | getattr(os, "O_NONBLOCK", 0)
    with open(os.open(path, flags, 0o644), "wb") as file:
        about = os.fstat(file.fileno())
        if stat.S_ISREG(about.st_mode) and about.st_size + len(summary) + 1 < _MAX_SUMMARY_BYTES:
            file.write(b"\n" * bool(about.st_size) + summary)
