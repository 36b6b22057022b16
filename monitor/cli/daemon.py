"""`civitals agent`."""

import argparse
import logging
import os
import resource
import signal
from collections.abc import Callable
from pathlib import Path

from civitals.exporters import prometheus, terminal
from civitals.monitor import settings
from civitals.monitor.agent.agent import Agent, log
from civitals.monitor.agent.server import Server
from civitals.monitor.cli.arguments import Address
from civitals.monitor.errors import UserError
from civitals.monitor.model.report import Report
from civitals.monitor.model.status import AgentStatus
from civitals.monitor.store.catalog import Catalog
from civitals.monitor.store.recording import try_lock

_STOP_SIGNALS = {signal.SIGINT, signal.SIGTERM}


def agent(arguments: argparse.Namespace) -> int:
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    if settings.is_set("CIVITALS_DISABLE"):
        log.info("civitals: CIVITALS_DISABLE is set, so the agent does not start")
        return 0
    signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS)  # before any thread starts, so that all inherit it
    _, most_descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_descriptors, most_descriptors))
    catalog = Catalog(settings.data_dir())
    sampler = Agent(catalog, not settings.is_set("CIVITALS_NO_DISCOVERY"), _log_verdict)
    address = serve_metrics(arguments.listen, sampler.status)
    socket = _listen_for_jobs(sampler)
    log.info("civitals: metrics at http://%s/metrics, jobs at %s, recordings in %s", address, socket, catalog.data_dir)
    signal.sigwait(_STOP_SIGNALS)
    socket.unlink(missing_ok=True)
    sampler.close()
    return 0


def serve_metrics(address: Address, status: Callable[[], AgentStatus]) -> Address:
    try:
        return Address(address.host, prometheus.serve(address.host, address.port, status))
    except (OSError, UnicodeError) as error:
        raise UserError(f"can't listen on {address}: {getattr(error, 'strerror', error)}") from error


def _listen_for_jobs(sampler: Agent) -> Path:
    folders = settings.runtime_dirs()
    folder = next((each for each in folders if os.access(each, os.W_OK)), folders[-1])
    personal = folder == settings.personal_runtime_dir()
    path = folder / settings.SOCKET_NAME
    try:
        folder.mkdir(parents=True, exist_ok=True, mode=0o700 if personal else 0o755)
        if personal and folder.lstat().st_uid != os.geteuid():
            raise UserError(f"{folder} belongs to another user: set CIVITALS_RUNTIME_DIR")
        if try_lock(folder) is None:
            raise UserError(f"another agent is listening at {path}")
        path.unlink(missing_ok=True)
        Server(sampler).listen(path)
    except OSError as error:
        raise UserError(f"can't listen at {path}: {error.strerror}") from error
    return path


def _log_verdict(report: Report) -> None:
    log.info("%s", terminal.verdict(report).rstrip() if report.findings else terminal.headline(report))
