"""Reports and job lists as JSON."""

from collections.abc import Iterator, Mapping
from itertools import islice

import msgspec

from civitals.monitor.model.history import History
from civitals.monitor.model.plan import Plan
from civitals.monitor.model.report import Diff, JobSummary, Report
from civitals.monitor.model.report_tests import each_test

_TESTS_AT_ONCE = 500
_NO_TESTS = b'\n "tests": []'  # a string can't hold a line break


def encode(value: Report | Diff | History | Plan | list[JobSummary] | Mapping[str, object]) -> bytes:
    return b"".join(pieces(value)) if isinstance(value, Report) else _indented(value) + b"\n"


def pieces(report: Report) -> Iterator[bytes]:
    """The whole of a large one would take more room than all else in `run`."""
    rest = msgspec.structs.replace(report, tests=[], packed=msgspec.UNSET, curves=msgspec.UNSET)
    head, _, tail = _indented(rest).partition(_NO_TESTS)
    yield head + _NO_TESTS[:-1]
    tests, separator = each_test(report), b""
    while some := list(islice(tests, _TESTS_AT_ONCE)):
        yield separator + _indented(some)[1:-2].replace(b"\n", b"\n ")
        separator = b","
    yield (b"\n ]" if separator else b"]") + tail + b"\n"


def _indented(value: object) -> bytes:
    return msgspec.json.format(msgspec.json.encode(value), indent=1)
