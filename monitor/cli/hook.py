"""`civitals hook`. A runner waits for its hook without limit, so this gives up by itself."""

import argparse
import contextlib
import os
import signal
import sys
import tempfile
import threading
from pathlib import Path

from civitals.monitor import ci, faults, settings
from civitals.monitor.cli import daemon_recordings
from civitals.monitor.cli.run_output import RunOutput
from civitals.monitor.cli.unmonitored import complain
from civitals.monitor.errors import UserError
from civitals.monitor.model import protocol
from civitals.monitor.model.report import Report
from civitals.monitor.protocol.client import AgentLost, Client, find_daemon

_PATIENCE = {"started": 3.0, "completed": 10.0}
_GRACE, _SECONDS_TO_REPLAY = 1.0, 50.0


def hook(arguments: argparse.Namespace) -> int:
    patience = _PATIENCE[arguments.event]
    seconds = patience + (_SECONDS_TO_REPLAY if _needs_the_recording(arguments) else _GRACE)
    threading.Timer(seconds, os._exit, (0,)).start()  # even printing can block
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: os._exit(0))
    if settings.is_set("CIVITALS_DISABLE"):
        return 0
    if arguments.event == "started":
        confirm_recorded(patience)
        leave_note("started")
    elif not has_note("completed") and (report := end_job(arguments, patience)):
        RunOutput(write, arguments).show(report)
    return 0


def confirm_recorded(patience: float) -> None:
    """Raises UserError unless a daemon is recording the job that this process is in."""
    try:
        _daemon().ask(protocol.Hook("started"), protocol.Done, patience)
    except AgentLost as reason:
        raise UserError(f"no word from the daemon about this job: {reason}") from reason


def end_job(arguments: argparse.Namespace, patience: float) -> Report | None:
    """`None` if the job wants no verdict. Raises UserError."""
    try:
        verdict = _daemon().ask(protocol.Hook("completed", takes_packed=True), protocol.Verdict, patience)
    except AgentLost as reason:
        raise UserError(f"no word from the daemon about this job: {reason}") from reason
    os.environ.update(dict.fromkeys(verdict.switches, "1"))  # a runner's hook gets none of a workflow's variables
    if settings.is_set("CIVITALS_DISABLE"):
        return None
    if not _needs_the_recording(arguments):
        return verdict.report
    try:
        from civitals.monitor.cli.final_report import final_report

        with tempfile.NamedTemporaryFile() as copy:
            daemon_recordings.fetch(verdict.report.job.id, copy)
            return final_report(Path(copy.name), arguments.outcome, arguments.baseline)
    except Exception:
        why = faults.report("the job's recording could not be replayed")
        complain(f"{why}; this verdict has no charts, and takes no account of the baseline or the CI's outcome")
        return verdict.report


def _needs_the_recording(arguments: argparse.Namespace) -> bool:
    return bool(arguments.html or arguments.baseline or arguments.outcome not in (None, "success"))


def _daemon() -> Client:
    daemon = find_daemon()
    if daemon is None:
        raise UserError("no daemon is running, so this job is not recorded; `civitals doctor` says more")
    return daemon[0]


def _note(event: str) -> Path | None:
    """The runner's hooks and the Action tell each other what they have done. A job's container shares that folder."""
    folder, key = os.environ.get("RUNNER_TEMP"), ci.identify(os.environ).key
    return Path(folder, f"civitals-{event}-{key}") if folder and key else None


def has_note(event: str) -> bool:
    note = _note(event)
    return note is not None and os.path.exists(note)


def leave_note(event: str) -> None:
    if note := _note(event):
        with contextlib.suppress(OSError):
            note.touch(exist_ok=False)


def write(text: str) -> None:
    with contextlib.suppress(OSError):
        sys.stdout.buffer.write(text.encode())
        sys.stdout.flush()
