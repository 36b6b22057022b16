"""Stands in for a CI container's memory limit. An address-space limit needs no root and kills nothing."""

import resource
from pathlib import Path

ROOM_BYTES = 300 << 20


def pytest_collection_finish() -> None:
    in_use = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (in_use + ROOM_BYTES, resource.getrlimit(resource.RLIMIT_AS)[1]))
