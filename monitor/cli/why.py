"""`civitals why`. Its exit codes are those that `git bisect run` expects."""

import argparse
import signal
import sys

from msgspec.structs import asdict

from civitals.exporters import json_report, why_text
from civitals.monitor import faults, settings
from civitals.monitor.cli.recordings import report_named
from civitals.monitor.cli.unmonitored import complain
from civitals.monitor.errors import UserError
from civitals.monitor.model.why import Answer
from civitals.monitor.why.investigation import investigate
from civitals.monitor.why.targets import finding_in

EXIT_CODES = {True: 1, False: 0, None: 125}


def why(arguments: argparse.Namespace) -> int:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the tests are ended too
    try:
        answer = _answer(arguments)
    except UserError as error:
        answer = Answer(reproduced=None, summary=str(error))
    except Exception:
        answer = Answer(reproduced=None, summary=faults.report("`why` failed"))
    if answer.reproduced is None:
        complain(" ".join(filter(None, [answer.summary, answer.command])))
    else:
        sys.stdout.buffer.write(why_text.show(answer).encode())
    try:
        if arguments.json:
            arguments.json.parent.mkdir(parents=True, exist_ok=True)
            fields = {name: value for name, value in asdict(answer).items() if name != "command"}
            arguments.json.write_bytes(json_report.encode(fields))
    except OSError as error:
        complain(f"can't write {arguments.json}: {error.strerror}")
    return EXIT_CODES[answer.reproduced]


def _answer(arguments: argparse.Namespace) -> Answer:
    report, folder = report_named(arguments.job), settings.data_dir() / "why"
    finding = finding_in(report, arguments.test)
    try:
        folder.mkdir(parents=True, exist_ok=True, mode=0o700)
    except OSError as error:
        raise UserError(f"can't write to {folder}: {error.strerror}") from error
    return investigate(report, finding, arguments.rerun, arguments.timeout, folder, complain)
