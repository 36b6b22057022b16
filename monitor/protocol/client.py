"""The asking side of an agent's socket. No call waits for longer than it was told to."""

import os
import queue
import socket
import struct
import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

from civitals.monitor import faults, settings
from civitals.monitor.model.protocol import Block, NearLimit, Notice, Refusal, Reply, Request, Stalled, Verdict
from civitals.monitor.model.report_tests import with_blocks
from civitals.monitor.protocol.channel import Channel, short_address

_Reply = TypeVar("_Reply", bound=Reply)


class AgentLost(Exception):
    """It has gone, hung or refused."""


class AgentGone(AgentLost):
    """It hung up."""


class AgentSlow(AgentLost):
    """It has the request, and may yet get to it. Only then is the client still open."""


_GONE, _SILENT = Refusal("it has gone away"), "it does not answer"
_SECONDS_TO_SEND = struct.pack("ll", 3, 0)  # a hung agent stops reading too


class Client:
    def __init__(self, connection: socket.socket) -> None:
        self.on_notice: Callable[[Notice], None] = lambda notice: None
        self.lost = False
        self._unanswered = 0
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDTIMEO, _SECONDS_TO_SEND)
        self._channel = Channel(connection, Reply | Notice | Block)
        self._replies: queue.SimpleQueue[Reply] = queue.SimpleQueue()
        threading.Thread(target=self._read, name="agent-link", daemon=True).start()

    def _read(self) -> None:
        blocks = []
        try:
            for message in self._channel.messages():
                if isinstance(message, NearLimit | Stalled):
                    self.on_notice(message)
                elif isinstance(message, Block):
                    blocks.append(message.tests)
                else:
                    if isinstance(message, Verdict):
                        message.report, blocks = with_blocks(message.report, blocks), []
                    self._replies.put(message)
        except OSError:
            pass
        except Exception:
            faults.report("the agent's reply could not be read")
        finally:
            self.lost = True
            self._replies.put(_GONE)

    def post(self, request: Request, descriptors: Sequence[int] = ()) -> None:
        """Without waiting for the reply."""
        try:
            self._channel.send(request, descriptors)
        except OSError as error:
            self.close()
            raise (AgentLost(_SILENT) if isinstance(error, BlockingIOError) else AgentGone(_GONE.reason)) from error
        self._unanswered += 1

    def ask(self, request: Request, expect: type[_Reply], seconds: float, descriptors: Sequence[int] = ()) -> _Reply:
        self.post(request, descriptors)
        deadline, reply = time.monotonic() + seconds, None
        while self._unanswered and not isinstance(reply, Refusal):
            try:
                reply = self._replies.get(timeout=max(0.0, deadline - time.monotonic()))
            except queue.Empty:
                raise AgentSlow(_SILENT) from None
            self._unanswered -= 1
        if isinstance(reply, expect):
            return reply
        self.close()
        reason = reply.reason if isinstance(reply, Refusal) else "it gave an unexpected answer"
        raise (AgentGone if reply is _GONE else AgentLost)(reason)

    def close(self) -> None:
        self.lost = True
        self._channel.close()


def connect(path: Path) -> Client | None:
    """`None` unless an agent that we can trust listens there."""
    connection = socket.socket(socket.AF_UNIX)
    try:
        connection.settimeout(0.5)
        with short_address(path) as address:
            connection.connect(address)
        connection.settimeout(None)
        trusted = {0, os.geteuid()}
        if path.parent != settings.personal_runtime_dir():  # anyone could have made that one
            trusted.add(path.parent.stat().st_uid)
        if Channel(connection, Reply).peer().uid in trusted:
            return Client(connection)
    except OSError:
        pass
    connection.close()
    return None


def find_daemon() -> tuple[Client, Path] | None:
    for folder in settings.runtime_dirs():
        if client := connect(folder / settings.SOCKET_NAME):
            return client, folder / settings.SOCKET_NAME
    return None
