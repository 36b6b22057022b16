"""Reports and job lists as JSON."""

from collections.abc import Mapping

import msgspec

from civitals.monitor.model.history import History
from civitals.monitor.model.plan import Plan
from civitals.monitor.model.report import Diff, JobSummary, Report


def encode(value: Report | Diff | History | Plan | list[JobSummary] | Mapping[str, object]) -> bytes:
    if isinstance(value, Report):
        value = msgspec.structs.replace(value, curves=msgspec.UNSET)
    return msgspec.json.format(msgspec.json.encode(value), indent=1) + b"\n"
