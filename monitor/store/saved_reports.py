"""Reads a report that was saved as JSON."""

from pathlib import Path

import msgspec

from civitals.monitor.errors import UserError
from civitals.monitor.model.report import Report


def read_report(file: Path) -> Report:
    try:
        report = msgspec.json.decode(file.read_text("utf-8-sig"), type=Report)
        return msgspec.structs.replace(report, packed=msgspec.UNSET)  # it might unpack to anything
    except (OSError, ValueError, RecursionError) as error:
        raise UserError(f"can't read {file} as a report: {getattr(error, 'strerror', error)}") from error
