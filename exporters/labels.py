"""What the log, the Markdown, the page and the dashboards call things."""

_SHARES = {
    "test": "The victim itself",
    "leak": "Earlier tests",
    "fixture": "Fixtures",
    "background": "Left running",
    "harness": "Harness and imports",
    "parallelism": "Other workers",
    "neighbour": "Outside this job",
    "cache": "Allocator's cache",
    "cap": "Beyond the cap",
    "stalled": "The stall",
    "before": "Before that",
}


def share_label(share: str) -> str:
    return _SHARES.get(share, share.capitalize())
