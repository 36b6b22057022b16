import os
import resource
from pathlib import Path

from props import ROOM


def pytest_sessionstart():
    """An address-space limit makes allocations fail for real, with no danger to the machine."""
    if name := os.environ.get("SCENARIO_RLIMIT"):
        pages = Path("/proc/self/statm").read_text().split()[0 if name == "RLIMIT_AS" else 5]
        limit = getattr(resource, name)
        resource.setrlimit(limit, (int(pages) * resource.getpagesize() + ROOM, resource.getrlimit(limit)[1]))
