"""The jobs that a daemon keeps, for the commands that browse them."""

import contextlib
from collections.abc import Callable
from typing import IO

from civitals.monitor.errors import UserError
from civitals.monitor.model import protocol
from civitals.monitor.model.history import History, Run
from civitals.monitor.model.report import JobSummary
from civitals.monitor.protocol.client import AgentLost, find_daemon

_PATIENCE = 60.0


def list_jobs(warn: Callable[[str], None]) -> list[JobSummary]:
    try:
        daemon = find_daemon()
        return daemon[0].ask(protocol.ListJobs(), protocol.Jobs, _PATIENCE).jobs if daemon else []
    except AgentLost as reason:
        warn(f"the daemon's jobs are missing: {reason}")
        return []


def fetch(job_id: str, destination: IO[bytes]) -> None:
    try:
        daemon = find_daemon()
        if daemon is None:
            raise AgentLost("it has gone away")
        daemon[0].ask(protocol.Fetch(job_id), protocol.Done, _PATIENCE, [destination.fileno()])
    except AgentLost as reason:
        raise UserError(f"the daemon did not hand over job {job_id}: {reason}") from reason


def history_of(test: str | None, name: str | None) -> History:
    try:
        daemon = find_daemon()
        return daemon[0].ask(protocol.AskHistory(test, name), protocol.Past, _PATIENCE).history if daemon else History()
    except AgentLost as reason:
        return History(notes=[f"The daemon's jobs are missing: {reason}"])


def runs_of(repository: str | None, name: str, warn: Callable[[str], None]) -> list[Run]:
    """A job is waiting to start."""
    try:
        daemon = find_daemon()
        with contextlib.closing(daemon[0]) if daemon else contextlib.nullcontext() as client:
            return client.ask(protocol.AskRuns(repository, name), protocol.Runs, _PATIENCE / 6).runs if client else []
    except AgentLost as reason:
        warn(f"the daemon did not hand over its history ({reason}); it may be of an earlier release")
        return []
