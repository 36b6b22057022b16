"""Answers `civitals` commands on a Unix socket, one thread for each."""

import contextlib
import os
import socket
import stat
import threading
import time
from pathlib import Path

from civitals.monitor.agent.agent import Agent, log
from civitals.monitor.agent.channel import MAX_REQUEST_BYTES, Channel, short_address
from civitals.monitor.errors import UserError
from civitals.monitor.model import messages
from civitals.monitor.store import recording

MAX_CONNECTIONS = 256


class Server:
    def __init__(self, agent: Agent) -> None:
        self._agent = agent
        self._places = threading.BoundedSemaphore(MAX_CONNECTIONS)

    def listen(self, path: Path) -> None:
        listener = socket.socket(socket.AF_UNIX)
        with short_address(path) as address:
            listener.bind(address)
        path.chmod(0o666)  # the folder decides who may connect, and each request is checked by uid
        listener.listen()
        threading.Thread(target=self._accept_forever, args=(listener,), name="listener", daemon=True).start()

    def _accept_forever(self, listener: socket.socket) -> None:
        while True:
            try:
                self.adopt(listener.accept()[0])
            except (OSError, RuntimeError):  # out of descriptors or threads, for now
                time.sleep(0.1)

    def adopt(self, connection: socket.socket) -> None:
        if self._places.acquire(blocking=False):
            threading.Thread(target=self._serve, args=(connection,), name="client", daemon=True).start()
        else:
            connection.close()

    def _serve(self, connection: socket.socket) -> None:
        try:
            _Conversation(self._agent, Channel(connection, messages.Request, MAX_REQUEST_BYTES)).hold()
        finally:
            self._places.release()


class _Conversation:
    def __init__(self, agent: Agent, channel: Channel) -> None:
        self._agent = agent
        self._channel = channel
        self._peer = channel.peer()
        self._begin: messages.Begin | None = None

    def hold(self) -> None:
        try:
            for request in self._channel.messages():
                self._channel.send(self._answer(request))
        except OSError:
            pass
        except Exception as error:
            if not isinstance(error, UserError | ValueError):
                log.exception("a request failed")
            with contextlib.suppress(OSError):
                self._channel.send(messages.Refusal(str(error)[:500]))
        finally:
            self._channel.close()
            if self._begin:
                self._agent.abandon(self._begin.job_id, self._begin.step)

    def _answer(self, request: messages.Request) -> messages.Reply:
        if isinstance(request, messages.Ping):
            return messages.Done()
        if isinstance(request, messages.ListJobs):
            return messages.Jobs(self._agent.catalog.summaries(self._only_jobs_of()))
        if isinstance(request, messages.Fetch):
            return self._fetch(request.job_id)
        if isinstance(request, messages.Begin):
            if request.protocol != messages.PROTOCOL or self._begin:
                raise UserError(f"this agent speaks protocol {messages.PROTOCOL}, for one step a connection")
            self._agent.begin(request, self._peer, self._channel.take_descriptor(), self._channel.offer)
            self._begin = request
            return messages.Done()
        if self._begin is None or getattr(request, "step", self._begin.step) != self._begin.step:
            raise UserError("that is not this connection's step")
        if isinstance(request, messages.AskReport):
            return messages.Verdict(self._agent.report(self._begin.job_id, self._begin.step))
        return self._agent.tell(self._begin.job_id, request, self._begin.step)

    def _only_jobs_of(self) -> int | None:
        return None if self._peer.uid in (0, os.geteuid()) else self._peer.uid

    def _fetch(self, job_id: str) -> messages.Done:
        catalog = self._agent.catalog
        with open(self._channel.take_descriptor(), "wb") as destination:
            path = catalog.path(job_id)
            if not path.exists() or self._only_jobs_of() not in (None, recording.read_label(path)[0]):
                raise UserError(f"there is no job {job_id}")
            if not stat.S_ISREG(os.fstat(destination.fileno()).st_mode):
                raise UserError("a recording can only be written to a file")
            catalog.export(job_id, destination)
        return messages.Done()
