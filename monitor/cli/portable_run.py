"""`civitals run` on macOS and Windows."""

import argparse
import contextlib
import shutil
import subprocess

from civitals.monitor import faults
from civitals.monitor.cli.baseline import leave_baseline
from civitals.monitor.cli.gate import Gate
from civitals.monitor.cli.run_output import RunOutput
from civitals.monitor.cli.unmonitored import cannot_run, exit_code_for, run_unwatched
from civitals.monitor.model.records import Spawned, StepEnded
from civitals.monitor.model.signals import exit_code_of
from civitals.monitor.probe.civitals_probe.portable_calls import PortableCalls
from civitals.monitor.run.environment import original_environment, with_probe
from civitals.monitor.run.portable.recording_thread import RecordingThread
from civitals.monitor.run.portable.supervisor import Supervisor
from civitals.monitor.run.step import describe_step
from civitals.monitor.timeline.steps import TIMED_OUT_EXIT_CODE


def run(arguments: argparse.Namespace) -> int:
    command: list[str] = arguments.command
    gate = Gate(arguments.fail_on)
    try:
        voice = RunOutput(_write, arguments)
        recording = RecordingThread(describe_step(arguments, voice.say))
        if arguments.baseline:
            leave_baseline(arguments.baseline, recording.marks.path, voice.say)
        supervisor = Supervisor(recording, arguments.timeout)
        environment = with_probe(original_environment(), None if arguments.no_probe else recording.marks.path)
    except Exception as error:
        run_unwatched(command, error)
    if arguments.listen or arguments.remote_write:
        voice.say("metrics need Linux; running without them")
    if arguments.test_timeout or arguments.test_memory or arguments.fit:
        voice.say("--test-timeout, --test-memory and --fit need Linux; running without them")
    try:
        # Windows would not find `npm.cmd` by itself.
        child = subprocess.Popen(command, executable=shutil.which(command[0]), env=environment, close_fds=False)
    except OSError as error:
        voice.say(cannot_run(command[0], error))
        recording.finish(StepEnded(PortableCalls.now(), recording.step, exit_code_for(error)))
        return exit_code_for(error)
    recording.tell(Spawned(recording.step, child.pid))
    status = supervisor.supervise(child)
    if report := recording.finish(StepEnded(PortableCalls.now(), recording.step, status)):
        with faults.guard("the verdict could not be shown"):
            voice.show(report)
    else:
        voice.say(f"no verdict for this job: {recording.problem}")
    return gate.exit_code(TIMED_OUT_EXIT_CODE if supervisor.timed_out else exit_code_of(status), report, voice.say)


def _write(text: str) -> None:
    with contextlib.suppress(OSError), open(2, "wb", closefd=False) as stderr:
        stderr.write(text.encode(errors="backslashreplace"))
