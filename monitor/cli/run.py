"""`civitals run`."""

import argparse
import contextlib
import errno
import os
import time
from collections.abc import Callable

from civitals.monitor import ci, faults
from civitals.monitor.cli.gate import Gate
from civitals.monitor.cli.run_output import RunOutput
from civitals.monitor.cli.unmonitored import cannot_run, exit_code_for, run_unwatched
from civitals.monitor.errors import UserError
from civitals.monitor.model.protocol import Begin
from civitals.monitor.model.signals import exit_code_of
from civitals.monitor.run import own_limits, supervisor
from civitals.monitor.run.environment import original_environment, with_probe
from civitals.monitor.run.jvm_probe import with_jvm_probe
from civitals.monitor.run.node_options import with_node_probe
from civitals.monitor.run.output.streams import Streams
from civitals.monitor.run.recording_thread import RecordingThread
from civitals.monitor.run.step import describe_step
from civitals.monitor.timeline.steps import TIMED_OUT_EXIT_CODE

# Without our descriptors, threads and variables, the command may well start.
_OUR_DOING = (errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.EAGAIN, errno.E2BIG)


def run(arguments: argparse.Namespace) -> int:
    command: list[str] = arguments.command
    child, gate = None, Gate(arguments.fail_on)
    try:
        with contextlib.ExitStack() as undo:  # or the command would find children that it never had
            _hold_closed_streams()
            own_limits.spare_address_space()
            streams = Streams(read=not arguments.no_read_output, is_in_ci=_is_in_ci())
            undo.callback(streams.dismiss)
            voice = RunOutput(streams.say, arguments)
            step = describe_step(arguments, voice.say)  # first: any older child is not ours
            streams.start_relays(command)
            recording = RecordingThread(step, voice.say, voice.show)
            undo.callback(recording.withdraw)
            environment = _begin_recording(arguments, recording, voice)
            if recording.connection.marks_folder and not arguments.no_read_output:
                streams.reader.start(recording.connection.marks_folder, not arguments.no_peak_reset)
            finish_preventing = _begin_preventing(arguments, step, recording, streams, voice, environment)
            flush = _begin_pushing(arguments.remote_write, recording, voice)
            watch = supervisor.Supervisor(recording, streams, arguments.timeout)
            undo.callback(watch.signals.witness.dismiss)
            try:
                child = supervisor.start(*with_jvm_probe(command, environment), streams)
            except OSError as error:
                if error.errno in _OUR_DOING:
                    raise
                voice.say(cannot_run(command[0], error))
                status = exit_code_for(error)
            undo.pop_all()
    except Exception as error:  # out of threads, descriptors or memory, say
        run_unwatched(command, error)
    status = watch.supervise(child) if child else status
    ended_at = time.monotonic()
    exit_code = TIMED_OUT_EXIT_CODE if watch.timed_out else exit_code_of(status)
    with faults.guard("the guards could not be finished"):
        finish_preventing(bool(child))
    with faults.guard("the output could not be finished"):
        watch.signals.witness.dismiss()
        watch.signals.leave_on_a_stop(exit_code)
        streams.finish()
    with faults.guard("the step could not be ended"):
        if note := streams.reader.note:
            recording.note(note)
        recording.finish(ended_at, status, streams, quietly=not child)
        flush(True)
    return gate.exit_code(exit_code, voice.final_report, voice.say)


def _is_in_ci() -> bool:
    """Nearly every CI sets `CI`. A provider counts only with a job's id, since a person may have set `JENKINS_URL`."""
    return os.environ.get("CI", "").lower() not in ("", "0", "false") or ci.identify(os.environ).key is not None


def _begin_recording(arguments: argparse.Namespace, recording: RecordingThread, voice: RunOutput) -> dict[str, str]:
    """Returns the command's environment."""
    recording.begin(own_agent=arguments.listen is not None)
    connection = recording.connection
    if arguments.baseline and connection.marks_folder:
        from civitals.monitor.cli.baseline import leave_baseline

        leave_baseline(arguments.baseline, connection.marks_folder, voice.say)
    if arguments.listen and connection.agent:
        from civitals.monitor.cli.metrics_port import serve_metrics

        try:
            voice.say(f"metrics at {serve_metrics(arguments.listen, connection.agent.status)}")
        except UserError as error:
            voice.say(f"{error}; running without metrics")
    environment = original_environment() | {
        "CIVITALS_JOB_ID": connection.job_id,
        "CIVITALS_STEP_ID": connection.step,
        "CIVITALS_AGENT_SOCKET": str(connection.socket or ""),
    }
    if connection.marks_folder and not arguments.no_probe:
        environment = with_node_probe(environment, arguments.command)
    return with_probe(environment, None if arguments.no_probe else connection.marks_folder, not arguments.no_peak_reset)


def _begin_preventing(
    arguments: argparse.Namespace,
    step: Begin,
    recording: RecordingThread,
    streams: Streams,
    voice: RunOutput,
    environment: dict[str, str],
) -> Callable[[bool], None]:
    """Adds to `environment`. Returns what ends it, given whether the command ran."""
    if arguments.test_timeout or arguments.test_memory or arguments.fit:
        try:
            from civitals.monitor.cli.prevention import Prevention

            prevention = Prevention(arguments, step.identity, recording, streams.reader, voice.say)
            environment |= prevention.variables
            return prevention.finish
        except Exception:
            voice.say(f"{faults.report('the guards did not start')}; running without the guards and --fit")
    return lambda _: None


def _begin_pushing(url: str | None, recording: RecordingThread, voice: RunOutput) -> Callable[[bool], None]:
    """Returns what flushes the metrics, given whether it is for the last time."""
    if url is None and not os.environ.get("CIVITALS_REMOTE_WRITE_URL"):
        return lambda _: None
    try:
        if not own_limits.has_room():
            raise UserError("the limit on address space is too tight")
        from civitals.monitor.cli.remote_write import push_from_run

        if recording.connection.agent:
            flush = recording.after_early_verdict = push_from_run(url, recording.connection.agent.status, voice.say)
            return flush
        if url is not None:
            voice.say("the daemon, or an outer `run`, records this job, so --remote-write is left to it")
    except Exception:
        voice.say(f"{faults.report('remote write did not start')}; running without remote write")
    return lambda _: None


def _hold_closed_streams() -> None:
    """Or the first files that we open would become the command's stdin, stdout or stderr."""
    while (placeholder := os.open(os.devnull, os.O_RDWR)) <= 2:
        pass  # it is closed again on exec
    os.close(placeholder)
