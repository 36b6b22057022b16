"""A step's line to whichever agent records it. If that one is lost, an agent inside `run` takes over."""

import contextlib
import os
import socket
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import msgspec

from civitals.monitor import settings
from civitals.monitor.agent.client import AgentLost, Client, connect, find_daemon
from civitals.monitor.model import messages
from civitals.monitor.model.marks import Settings
from civitals.monitor.model.records import Identity, Note, StepEnded, Stopping
from civitals.monitor.model.report import Report
from civitals.monitor.model.status import AgentStatus
from civitals.monitor.probe.civitals_probe.project import project_settings

_Reply = TypeVar("_Reply", bound=messages.Reply)
_DAEMON_PATIENCE = 3.0
_REPORT_PATIENCE = 30.0


def new_id() -> str:
    return time.strftime("%Y%m%d-%H%M%S-", time.gmtime()) + os.urandom(3).hex()


def _settings_here() -> Settings | None:
    try:
        found = project_settings(Path.cwd())
    except OSError:  # the working folder has been removed
        return None
    return Settings(0.0, **found) if found else None


class Link:
    """Without any agent, there is merely no report."""

    def __init__(self, step: str, on_notice: Callable[[messages.Notice], None]) -> None:
        self.step = step
        self.job_id = step
        self.socket: Path | None = None  # where a `run` inside this one finds the agent
        self.status: Callable[[], AgentStatus] | None = None  # if the agent is ours
        self.problem: str | None = None
        self.marks_folder: Path | None = None
        self._on_notice = on_notice
        self._client: Client | None = None
        self._begin: messages.Begin | None = None
        self._told: list[messages.StepRecord] = []

    def begin(
        self, marks_folder: Path, identity: Identity, probe: bool, own_agent: bool, time_limit: float | None
    ) -> None:
        self.marks_folder = marks_folder
        self._begin = begin = messages.Begin(
            messages.PROTOCOL,
            self.job_id,
            self.step,
            time.monotonic(),
            time.time(),
            identity,
            probe,
            join=False,
            time_limit=time_limit,
            settings=_settings_here(),
        )
        outer_job, outer_socket = os.environ.get("CIVITALS_JOB_ID"), os.environ.get("CIVITALS_AGENT_SOCKET")
        if outer_job and outer_socket and not own_agent and (client := connect(Path(outer_socket))):
            with contextlib.suppress(AgentLost):
                self._open(client, msgspec.structs.replace(begin, job_id=outer_job, join=True), _DAEMON_PATIENCE)
                self.job_id, self.socket = outer_job, Path(outer_socket)
                return
        if not own_agent and (daemon := find_daemon()):
            try:
                self._open(daemon[0], begin, _DAEMON_PATIENCE)
                self.socket = daemon[1]
                return
            except AgentLost as reason:
                self._told.append(Note(f"The daemon did not take this job ({reason}), so `run` recorded it."))
        self._start_own_agent()

    def _open(self, client: Client, begin: messages.Begin, patience: float) -> None:
        assert self.marks_folder
        client.on_notice = self._on_notice
        folder = os.open(self.marks_folder, os.O_RDONLY | os.O_DIRECTORY)
        try:
            client.ask(begin, messages.Done, patience, [folder])
        finally:
            os.close(folder)
        self._client = client

    def _start_own_agent(self) -> None:
        try:
            from civitals.monitor.agent.agent import Agent
            from civitals.monitor.agent.server import Server
            from civitals.monitor.store.catalog import Catalog

            assert self._begin and self.marks_folder
            agent = Agent(Catalog(settings.data_dir()), not settings.is_set("CIVITALS_NO_DISCOVERY"))
            self.status, server = agent.status, Server(agent)
            ours, theirs = socket.socketpair()
            server.adopt(theirs)
            with contextlib.suppress(OSError):  # only a `run` inside this one needs it
                server.listen(self.marks_folder / settings.SOCKET_NAME)
                self.socket = self.marks_folder / settings.SOCKET_NAME
            client = Client(ours)
            self._open(client, self._begin, _REPORT_PATIENCE)
            for record in self._told:
                client.ask(
                    record, messages.Targets if isinstance(record, Stopping) else messages.Done, _REPORT_PATIENCE
                )
        except Exception as error:
            self._client, self.problem = None, str(error) or type(error).__name__

    @property
    def is_broken(self) -> bool:
        return self._client is not None and self._client.lost

    def check(self) -> None:
        """Notices a lost daemon while the job runs, so that sampling goes on."""
        if self.is_broken:
            self._take_over("it has gone away")

    def _take_over(self, reason: str) -> None:
        self._client = None
        if self.status or not self._begin:
            self.problem = reason
            return
        after = time.monotonic() - self._begin.t
        self._told.append(
            Note(
                f"The agent was lost by {after:.1f}s ({reason}), and `run` took over from the probe's marks. "
                "Samples from before then may be missing."
            )
        )
        self._start_own_agent()

    def _ask(self, request: messages.Request, expect: type[_Reply], patience: float) -> _Reply | None:
        while self._client:
            try:
                return self._client.ask(request, expect, _REPORT_PATIENCE if self.status else patience)
            except AgentLost as reason:
                self._take_over(str(reason))
        return None

    def tell(self, record: messages.StepRecord) -> None:
        self._ask(record, messages.Done, _DAEMON_PATIENCE)
        self._told.append(record)

    def stopping(self, record: Stopping) -> list[messages.StackTarget]:
        reply = self._ask(record, messages.Targets, _DAEMON_PATIENCE)
        self._told.append(record)
        return reply.targets if reply else []

    def report(self, ended: StepEnded | None = None) -> Report | None:
        # The quick question first: a hung daemon is then given up on in seconds, and a busy one isn't.
        if not self.status:
            self._ask(messages.Ping(), messages.Done, _DAEMON_PATIENCE)
        reply = self._ask(ended or messages.AskReport(), messages.Verdict, _REPORT_PATIENCE)
        return reply.report if reply else None
