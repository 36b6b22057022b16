"""`civitals why`. Its exit codes are those that `git bisect run` expects."""

import argparse
import contextlib
import shlex
import signal
import sys

from msgspec.structs import asdict

from civitals.exporters import json_report, labels, why_text
from civitals.monitor import faults, settings
from civitals.monitor.cli.arguments import WHY_SECONDS
from civitals.monitor.cli.recordings import all_jobs, report_named, say_which_is_newest
from civitals.monitor.cli.unmonitored import complain
from civitals.monitor.errors import UserError
from civitals.monitor.model.report import Report
from civitals.monitor.model.why import Answer, measure_of
from civitals.monitor.why.investigation import investigate
from civitals.monitor.why.targets import finding_in

EXIT_CODES = {True: 1, False: 0, None: 125}
_MAX_EARLIER = 10  # each has to be replayed


def why(arguments: argparse.Namespace) -> int:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the tests are ended too
    job = arguments.job
    try:
        report = report_named(job)
        if job is None:
            say_which_is_newest(report.job)
            job = report.job.id
        answer = _answer(report, arguments)
    except UserError as error:
        answer = Answer(reproduced=None, summary=str(error))
    except Exception:
        answer = Answer(reproduced=None, summary=faults.report("`why` failed"))
    if answer.reproduced is None:
        complain(" ".join(filter(None, [answer.summary, answer.command])))
    else:
        sys.stdout.buffer.write(why_text.show(answer, _command_for(job, arguments)).encode())
    try:
        if arguments.json:
            arguments.json.parent.mkdir(parents=True, exist_ok=True)
            fields = {name: value for name, value in asdict(answer).items() if name != "command"}
            arguments.json.write_bytes(json_report.encode(fields))
    except OSError as error:
        complain(f"can't write {arguments.json}: {error.strerror}")
    return EXIT_CODES[answer.reproduced]


def _command_for(job: str, arguments: argparse.Namespace) -> str:
    test = ["--test", arguments.test] if arguments.test else []
    limit = ["--timeout", f"{arguments.timeout:g}s"] * (arguments.timeout != WHY_SECONDS)
    return shlex.join(["civitals", "why", job, *test, *limit, "--", *arguments.rerun])


def _without_a_finding(report: Report, arguments: argparse.Namespace) -> Answer:
    """After a fix, the newest job is the one that passed."""
    job = report.job
    lack = f"job {job.id} {'passed, and ' * (job.status == 'passed')}has no finding"
    if arguments.job is None and (earlier := _latest_with_a_finding(report)):
        summary = f"{lack}. For the latest run of that name that has one:"
        return Answer(reproduced=None, summary=summary, command=_command_for(earlier, arguments))
    return Answer(reproduced=None, summary=f"{lack}; to look at one of its tests anyway, give --test ID")


def _latest_with_a_finding(report: Report) -> str | None:
    """Another project's job may have the same name, but it has none of the same tests."""
    newest, tests = report.job, {each.id for each in report.tests}
    alike = [each for each in all_jobs() if (each.repository, each.name) == (newest.repository, newest.name)]
    for job in [each for each in alike if each.id != newest.id][:_MAX_EARLIER]:
        with contextlib.suppress(UserError):
            earlier = report_named(job.id)
            is_alike = not (tests and earlier.tests) or any(each.id in tests for each in earlier.tests)
            if is_alike and any(map(measure_of, earlier.findings)):
                return job.id
    return None


def _answer(report: Report, arguments: argparse.Namespace) -> Answer:
    finding, folder = finding_in(report, arguments.test), settings.data_dir() / "why"
    if finding is None:
        return _without_a_finding(report, arguments)
    if not measure_of(finding):
        what = labels.title(finding.kind, finding.cause)
        raise UserError(f'rerunning tests would show nothing more of "{what}". Follow the verdict\'s advice')
    try:
        folder.mkdir(parents=True, exist_ok=True, mode=0o700)
    except OSError as error:
        raise UserError(f"can't write to {folder}: {error.strerror}") from error
    return investigate(report, finding, arguments.rerun, arguments.timeout, folder, complain)
