"""Who a job is, from the few variables of its environment that are safe to keep."""

import socket
from collections.abc import Mapping

from civitals.monitor.ci import github
from civitals.monitor.model.records import Identity


def identify(environment: Mapping[str, str], name: str | None, fallback_name: str) -> Identity:
    found = github.describe(environment)
    found["name"] = name or found.get("name") or fallback_name
    found["runner"] = found.get("runner") or socket.gethostname()
    return Identity(**{key: value[:500].encode(errors="replace").decode() for key, value in found.items() if value})
