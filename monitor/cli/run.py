"""`civitals run`."""

import argparse
import logging
import os
import time
from collections.abc import Callable
from pathlib import Path

from civitals.exporters import json_report, terminal
from civitals.exporters.text import plain
from civitals.monitor import ci, settings
from civitals.monitor.cli.unwatched import become, cannot_run, exit_code_for, run_unwatched
from civitals.monitor.errors import UserError
from civitals.monitor.model.messages import new_id
from civitals.monitor.model.report import Report
from civitals.monitor.runner import supervisor
from civitals.monitor.runner.address_space import has_room_to_spare, spare_address_space
from civitals.monitor.runner.environment import job_environment
from civitals.monitor.runner.observer import Observer
from civitals.monitor.runner.relay import Output
from civitals.monitor.runner.signals import undo_pythons_ignoring
from civitals.monitor.timeline.steps import TIMED_OUT_EXIT_CODE, exit_code_of


class _Voice:
    def __init__(self, output: Output, json_file: Path | None) -> None:
        self._output = output
        self._json_file = json_file
        self._findings_shown: list[object] | None = None

    def say(self, line: str) -> None:
        self._output.say(f"civitals: {plain(line)}\n")

    def show(self, report: Report) -> None:
        """After an early verdict, the final one repeats only what has changed."""
        findings: list[object] = [(each.kind, each.cause, each.victim) for each in report.findings]
        if self._json_file:
            try:
                self._json_file.parent.mkdir(parents=True, exist_ok=True)
                self._json_file.write_bytes(json_report.encode(report))
            except OSError as error:
                self.say(f"can't write {self._json_file}: {error.strerror}")
        if self._findings_shown and not findings:
            self.say("the job was not stopped after all, so disregard the verdict above")
        repeated, self._findings_shown = findings == self._findings_shown, findings
        self._output.say(terminal.headline(report) + "\n" if repeated else terminal.verdict(report))


def run(arguments: argparse.Namespace) -> int:
    command: list[str] = arguments.command
    undo_pythons_ignoring()
    if settings.is_set("CIVITALS_DISABLE"):
        become(command)
    logging.getLogger("civitals").disabled = True  # the job's log is no place for our tracebacks
    _hold_closed_streams()
    spare_address_space()
    try:
        output = Output(read=not arguments.no_read_output)
        voice = _Voice(output, arguments.json and arguments.json.absolute())
        observer = Observer(new_id(), voice.say, voice.show)
        environment = _begin_recording(arguments, observer, voice)
        flush = _begin_pushing(arguments.remote_write, observer, voice)
        watch = supervisor.Supervisor(observer, arguments.timeout)
    except Exception as error:  # out of threads, descriptors or memory, say
        run_unwatched(command, error)
    try:
        child = supervisor.start(command, environment, output)
    except OSError as error:
        voice.say(cannot_run(command[0], error))
        status, started = exit_code_for(error), False
    else:
        observer.spawned(child.pid)
        status, started = watch.supervise(child), True
    ended_at = time.monotonic()
    exit_code = TIMED_OUT_EXIT_CODE if watch.timed_out else exit_code_of(status)
    watch.close(exit_code)
    output.finish()
    observer.finish(ended_at, status, output.error_tail, quietly=not started)
    flush(True)
    return exit_code


def _begin_recording(arguments: argparse.Namespace, observer: Observer, voice: _Voice) -> dict[str, str]:
    """Returns the command's environment."""
    job = ci.identify(os.environ, arguments.name, os.path.basename(arguments.command[0]) or "job")
    if job.problem:
        voice.say(job.problem)
    observer.begin(
        job, probe=not arguments.no_probe, own_agent=arguments.listen is not None, time_limit=arguments.timeout
    )
    link = observer.link
    if arguments.listen and link.status:
        from civitals.monitor.cli.metrics_port import serve_metrics

        try:
            voice.say(f"metrics at {serve_metrics(arguments.listen, link.status)}")
        except UserError as error:
            voice.say(f"{error}; running without metrics")
    return job_environment(link, None if arguments.no_probe else link.marks_folder, not arguments.no_peak_reset)


def _begin_pushing(url: str | None, observer: Observer, voice: _Voice) -> Callable[[bool], None]:
    """Returns what flushes the metrics, given whether it is for the last time."""
    if url is None and not os.environ.get("CIVITALS_REMOTE_WRITE_URL"):
        return lambda _: None
    try:
        if not has_room_to_spare():
            raise UserError("the limit on address space is too tight")
        from civitals.monitor.cli.push import push_from_run

        if observer.link.status:
            flush = observer.after_early_verdict = push_from_run(url, observer.link.status, voice.say)
            return flush
        if url is not None:
            voice.say("the daemon, or an outer `run`, records this job, so --remote-write is left to it")
    except Exception as error:
        voice.say(f"{str(error) or type(error).__name__}; running without remote write")
    return lambda _: None


def _hold_closed_streams() -> None:
    """Or the first files that we open would become the command's stdin, stdout or stderr."""
    while (placeholder := os.open(os.devnull, os.O_RDWR)) <= 2:
        pass  # it is closed again on exec
    os.close(placeholder)
