"""`civitals agent`."""

import argparse
import contextlib
import fcntl
import logging
import os
import resource
import signal
import socket
import sys
import time
from collections.abc import Callable
from datetime import datetime, timezone
from pathlib import Path

from apscheduler.schedulers.background import BackgroundScheduler
from msgspec.structs import replace

from civitals.exporters import terminal
from civitals.exporters.escaping import plain
from civitals.monitor import settings
from civitals.monitor.agent.server import Server
from civitals.monitor.cli import config as configuration
from civitals.monitor.cli.config import Config
from civitals.monitor.cli.metrics_port import serve_metrics
from civitals.monitor.cli.remote_write import FLUSH_SECONDS, receiver_for, start_pushing
from civitals.monitor.cli.tls import server_context
from civitals.monitor.daemon.daemon import Daemon
from civitals.monitor.errors import UserError
from civitals.monitor.faults import log
from civitals.monitor.model.agent_status import AgentStatus
from civitals.monitor.model.protocol import (
    Abilities,
    AboutProcess,
    AskAbilities,
    AskAboutProcess,
    DaemonRequest,
    Reply,
)
from civitals.monitor.model.report import Report
from civitals.monitor.protocol.channel import Peer
from civitals.monitor.protocol.client import connect
from civitals.monitor.recorder.options import Options
from civitals.monitor.run.own_limits import share_one_arena
from civitals.monitor.sources import privileges
from civitals.monitor.sources.exits import Exits
from civitals.monitor.sources.process import boot_id
from civitals.monitor.sources.stacks import py_spy
from civitals.monitor.store import retention
from civitals.monitor.store.catalog import Catalog

_STOP_SIGNALS = {signal.SIGINT, signal.SIGTERM}
_MAX_MARKS_BYTES = 256 << 20  # of a job: some 250,000 tests, each of which takes about 1 KiB of our memory
_CATCH_UP_SECONDS = 0.5
_TURN_SECONDS = 0.0002  # a tick waits this long for a verdict's thread after each of its many system calls
_HOUSEKEEPING_SECONDS = 300
_UNHEALTHY_SECONDS = 30.0
_FLUSH_AFTER_A_JOB_SECONDS = 1.0


def agent(arguments: argparse.Namespace) -> int:
    logging.basicConfig(level=logging.WARNING, format="%(message)s")
    log.setLevel(logging.INFO)
    if settings.is_set("CIVITALS_DISABLE"):
        log.info("civitals: CIVITALS_DISABLE is set, so the agent does not start")
        return 0
    try:
        config = configuration.load(arguments.config, arguments.listen, arguments.remote_write)
        tls = server_context(config.tls_cert_file, config.tls_key_file, config.tls_client_ca_file)
        receiver = receiver_for(config.remote_write)
    except UserError as error:
        _warn(str(error))
        return os.EX_CONFIG  # systemd doesn't try again
    share_one_arena()
    # Before any thread starts, so that all inherit it:
    signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS)
    exits = Exits() if config.discovery else None
    if "CAP_NET_ADMIN" in privileges.held():
        privileges.give_up("CAP_NET_ADMIN")
    _, most_descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_descriptors, most_descriptors))
    locked = config.lock_memory and _lock_memory()

    pusher = None

    def on_finish(report: Report) -> None:
        _log_verdict(report)
        if pusher:  # an ephemeral machine lasts only as long as its job's last hook
            pusher.flush(0 if pusher.outbox.last_failure else _FLUSH_AFTER_A_JOB_SECONDS)

    def status() -> AgentStatus:
        return replace(daemon.status(), push=pusher.outbox.gauges() if pusher else None)

    def answer(request: DaemonRequest, peer: Peer) -> Reply:
        if isinstance(request, AskAbilities):
            return _abilities(daemon, config, url, locked)
        if isinstance(request, AskAboutProcess):
            return AboutProcess(daemon.whereabouts(request.pid, peer))
        return daemon.hook(request.event, peer)

    sys.setswitchinterval(_TURN_SECONDS)
    daemon = _make_daemon(config, exits, on_finish)
    url = serve_metrics(config.listen, status, lambda: _health_problem(daemon), tls)
    path = _claim_socket(config.runtime_dir)
    daemon.start()
    if receiver:
        pusher = start_pushing(config.remote_write, receiver, daemon.status, _warn)
    try:
        Server(daemon.agent, answer).listen(path)
    except OSError as error:
        raise UserError(f"can't listen at {path}: {error.strerror}") from error
    _schedule_housekeeping(daemon, config)
    log.info("civitals: metrics at %s, jobs at %s, recordings in %s", url, path, config.data_dir)
    _tell_systemd_we_are_ready()
    signal.sigwait(_STOP_SIGNALS)
    path.unlink(missing_ok=True)
    if pusher:
        pusher.flush(FLUSH_SECONDS, last=True)
    daemon.close()
    return 0


def _make_daemon(config: Config, exits: Exits | None, on_finish: Callable[[Report], None]) -> Daemon:
    options = Options(config.discovery, config.stall_after, _MAX_MARKS_BYTES, _CATCH_UP_SECONDS, boot_id())
    spool = config.spool_dir if config.discovery else None
    try:
        if spool and not spool.exists():
            spool.mkdir(parents=True)
            spool.chmod(0o1733)  # anyone may leave a file, and only we may list them
        return Daemon(
            Catalog(config.data_dir), options, on_finish, terminal.verdict, exits, spool, config.job_ends_after
        )
    except OSError as error:
        raise UserError(f"can't use {spool} as spool_dir: {error.strerror}") from error


def _lock_memory() -> bool:
    """Under a limit, locking would work at first, and later make allocations fail."""
    if resource.getrlimit(resource.RLIMIT_MEMLOCK)[0] == resource.RLIM_INFINITY:
        with contextlib.suppress(OSError):
            privileges.lock_memory()
            return True
    log.warning("civitals: lock_memory is left off: it needs LimitMEMLOCK=infinity, or `ulimit -l unlimited`")
    return False


def _claim_socket(chosen: Path | None) -> Path:
    folders = [chosen] if chosen else settings.runtime_dirs()
    folder = next((each for each in folders if os.access(each, os.W_OK)), folders[-1])
    personal = folder == settings.personal_runtime_dir()
    path = folder / settings.SOCKET_NAME
    try:
        folder.mkdir(parents=True, exist_ok=True, mode=0o700 if personal else 0o755)
        if personal and folder.lstat().st_uid != os.geteuid():
            raise UserError(f"{folder} belongs to another user: set CIVITALS_RUNTIME_DIR")
        if not _lock(folder) or connect(path):  # an older daemon takes no such lock
            raise UserError(f"another agent is listening at {path}")
        path.unlink(missing_ok=True)
    except OSError as error:
        raise UserError(f"can't listen at {path}: {error.strerror}") from error
    return path


def _lock(folder: Path) -> bool:
    """A private file, since any user who can open what is locked could hold the lock against us."""
    descriptor = os.open(folder / "agent.lock", os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _schedule_housekeeping(daemon: Daemon, config: Config) -> None:
    def tidy() -> None:
        retention.tidy(daemon.agent.catalog, config.retention_age, config.retention_size)
        daemon.unsaved_ends.retry()
        daemon.damaged_recordings = retention.count_damaged(daemon.agent.catalog)

    scheduler = BackgroundScheduler(timezone=timezone.utc)
    seconds, now = min(_HOUSEKEEPING_SECONDS, max(1, config.retention_age / 2)), datetime.now(timezone.utc)
    # By default, a run that is a second late is skipped, and a starved machine makes every run late.
    scheduler.add_job(tidy, "interval", seconds=seconds, next_run_time=now, misfire_grace_time=None)
    scheduler.start()


def _health_problem(daemon: Daemon) -> str | None:
    silence = time.monotonic() - daemon.agent.ticked_at
    return f"nothing has been sampled for {silence:.0f} seconds" if silence > _UNHEALTHY_SECONDS else None


def _abilities(daemon: Daemon, config: Config, url: str, memory_is_locked: bool) -> Abilities:
    return Abilities(
        uid=os.geteuid(),
        capabilities=privileges.held(),
        discovery=config.discovery,
        sources=daemon.status().sources,
        metrics_url=url,
        data_dir=str(config.data_dir),
        spool_dir=str(config.spool_dir) if config.spool_dir else None,
        has_py_spy=py_spy.program() is not None,
        memory_is_locked=memory_is_locked,
        needless_sources=set(daemon.agent.machine.health.needless),
        damaged_recordings=retention.count_damaged(daemon.agent.catalog),
    )


def _tell_systemd_we_are_ready() -> None:
    if address := os.environ.pop("NOTIFY_SOCKET", None):
        with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
            systemd.sendto(b"READY=1", "\0" + address[1:] if address.startswith("@") else address)


def _warn(line: str) -> None:
    log.warning("civitals: %s", plain(line))


def _log_verdict(report: Report) -> None:
    needs_words = report.findings or report.job.status == "lost"
    log.info("%s", terminal.verdict(report).rstrip() if needs_words else terminal.headline(report))
