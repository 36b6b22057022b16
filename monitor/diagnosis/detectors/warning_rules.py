"""When a warning would add nothing to the errors."""

from civitals.monitor.model.kinds import kind_of
from civitals.monitor.model.report import Finding
from civitals.monitor.timeline.steps import Step

_NEED_SHARES = ("alloc_failure", "over_budget")
_LEAK_BEHIND = {"pids": ("threads", "processes"), "inodes": ("disk",)}


def has_run_out(resource: str, found: list[Finding]) -> bool:
    """Then that finding says it all. A refusal with no split of a limit may have been a mock's."""
    for finding in found:
        kind = kind_of(finding.kind)
        is_proven = finding.shares or (finding.severity == "error" and finding.kind not in _NEED_SHARES)
        used_up = _LEAK_BEHIND.get(finding.cause, (finding.cause,)) if finding.kind == "exhausted" else ()
        if resource in used_up or (
            finding.is_for_lack_of_memory and (kind.ran_out_of or "memory") == resource and is_proven
        ):
            return True
    return False


def was_cut_short(step: Step, found: list[Finding]) -> bool:
    return bool(step.stops) or (step.is_found and any(kind_of(each.kind).status for each in found))
