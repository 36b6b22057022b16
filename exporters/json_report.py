"""Reports and job lists as JSON."""

import msgspec

from civitals.monitor.model.report import JobSummary, Report


def encode(value: Report | list[JobSummary]) -> bytes:
    return msgspec.json.format(msgspec.json.encode(value), indent=1) + b"\n"
