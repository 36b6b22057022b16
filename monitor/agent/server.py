"""Answers `civitals` commands on a Unix socket, one thread for each."""

import contextlib
import os
import socket
import stat
import threading
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from msgspec.structs import replace

from civitals.monitor import faults
from civitals.monitor.agent import steps
from civitals.monitor.agent.agent import Agent
from civitals.monitor.agent.sampled_job import SampledJob
from civitals.monitor.errors import UserError
from civitals.monitor.model import protocol
from civitals.monitor.model.report_tests import unpacked, with_blocks
from civitals.monitor.protocol.channel import MAX_REQUEST_BYTES, Channel, Peer, short_address
from civitals.monitor.replay import reports
from civitals.monitor.replay.history import look_up
from civitals.monitor.store import history_files, recording

MAX_CONNECTIONS, MAX_CONNECTIONS_OF_A_USER = 512, 128
_NOBODY = -2  # root in a container is just another job
_DaemonsAnswer = Callable[[protocol.DaemonRequest, Peer], protocol.Reply]


class Server:
    def __init__(self, agent: Agent, answer_as_daemon: _DaemonsAnswer | None = None) -> None:
        self._agent, self._answer_as_daemon = agent, answer_as_daemon
        self._connections: Counter[int] = Counter()  # by uid
        self._counting = threading.Lock()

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
        conversation = _Conversation(self._agent, self._answer_as_daemon, connection)
        uid = conversation.peer.uid
        with self._counting:
            if self._connections.total() >= MAX_CONNECTIONS or self._connections[uid] >= MAX_CONNECTIONS_OF_A_USER:
                connection.close()
                return
            threading.Thread(target=self._serve, args=(conversation,), name="client", daemon=True).start()
            self._connections[uid] += 1

    def _serve(self, conversation: "_Conversation") -> None:
        try:
            conversation.hold()
        finally:
            with self._counting:
                self._connections[conversation.peer.uid] -= 1


class _Conversation:
    def __init__(self, agent: Agent, answer_as_daemon: _DaemonsAnswer | None, connection: socket.socket) -> None:
        self._agent, self._answer_as_daemon = agent, answer_as_daemon
        self._channel = Channel(connection, protocol.Request, MAX_REQUEST_BYTES)
        self.peer = self._channel.peer()
        self._step: tuple[SampledJob, str] | None = None
        self._takes_packed = False

    def hold(self) -> None:
        try:
            for request in self._channel.messages():
                self._takes_packed |= getattr(request, "takes_packed", False)
                reply = self._answer(request)
                with contextlib.suppress(OSError):  # a `run` that could not wait for us may have left more to read
                    self._send(reply)
        except OSError:
            pass
        except Exception as error:
            reason = str(error) if isinstance(error, UserError | ValueError) else faults.report("a request failed")
            with contextlib.suppress(OSError):
                self._channel.send(protocol.Refusal(reason[:500]))
        finally:
            self._channel.close()
            if self._step:
                steps.abandon(self._agent, *self._step)

    def _send(self, reply: protocol.Reply) -> None:
        if isinstance(reply, protocol.Verdict) and (packed := reply.report.packed):
            for block in packed.blocks if self._takes_packed else ():
                self._channel.send(protocol.Block(replace(block, figures=b"")))  # only the history needs those
            reply.report = with_blocks(reply.report, []) if self._takes_packed else unpacked(reply.report)
        self._channel.send(reply)

    def _answer(self, request: protocol.Request) -> protocol.Reply:
        if isinstance(request, protocol.Ping):
            return protocol.Done()
        if isinstance(request, protocol.DaemonRequest):
            if self._answer_as_daemon is None:
                raise UserError("it is not a daemon")
            return self._answer_as_daemon(request, self.peer)
        if isinstance(request, protocol.ListJobs):
            return protocol.Jobs(reports.summaries(self._agent.catalog, self._only_jobs_of()))
        if isinstance(request, protocol.AskHistory):
            return protocol.Past(look_up(self._agent.catalog, request.test, request.name, self._only_jobs_of()))
        if isinstance(request, protocol.AskRuns):
            owner = self.peer.uid if self._only_jobs_of() is None else self._only_jobs_of()
            return protocol.Runs(
                history_files.latest(self._agent.catalog, owner or 0, request.repository, request.name)
            )
        if isinstance(request, protocol.Fetch):
            return self._fetch(request.job_id)
        if isinstance(request, protocol.Begin):
            if request.protocol != protocol.PROTOCOL or self._step:
                raise UserError(f"this agent speaks protocol {protocol.PROTOCOL}, for one step a connection")
            if self._channel.is_hung_up() and not request.resume:
                raise UserError("its `run` has not waited")
            job = steps.begin(self._agent, request, self.peer, self._channel.take_descriptor(), self._channel.offer)
            self._step = job, request.step
            return protocol.Done(job.id)
        if self._step is None or getattr(request, "step", self._step[1]) != self._step[1]:
            raise UserError("that is not this connection's step")
        if isinstance(request, protocol.AskReport):
            return protocol.Verdict(steps.report_early(self._agent, *self._step))
        if isinstance(request, protocol.Withdraw):
            steps.withdraw(self._agent, *self._step)
            return protocol.Done()
        return steps.tell(self._agent, *self._step, request)

    def _only_jobs_of(self) -> int | None:
        if self.peer.uid in (0, os.geteuid()):
            return _NOBODY if self.peer.contained else None
        return self.peer.uid

    def _fetch(self, job_id: str) -> protocol.Done:
        catalog = self._agent.catalog
        with open(self._channel.take_descriptor(), "wb") as destination:
            path = catalog.path(job_id)
            if not path.exists() or self._only_jobs_of() not in (None, recording.read_label(path).owner):
                raise UserError(f"there is no job {job_id}")
            if not stat.S_ISREG(os.fstat(destination.fileno()).st_mode):
                raise UserError("a recording can only be written to a file")
            reports.export(catalog, job_id, destination, scratch=catalog.data_dir)  # the daemon may write nowhere else
        return protocol.Done()
