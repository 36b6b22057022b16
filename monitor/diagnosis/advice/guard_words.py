"""Why a guard ended a test. The log's live line, the test's own error and the verdict all say this."""

from civitals.monitor.model.marks import Guarded
from civitals.monitor.model.units import duration, size

_ALLOWS = {
    "fixed": "--test-timeout allows",
    "history": "--test-timeout auto allows, going by earlier runs",
    "new": "--test-timeout auto allows where there is no earlier run to go by",
}


def why_it_was_ended(mark: Guarded) -> str:
    who = f"its {mark.shared}" if mark.shared else "it"
    if mark.measure == "time":
        return f"{who} ran for longer than the {duration(mark.limit)} that {_ALLOWS[mark.basis]}"
    if mark.basis == "fixed":
        return f"{who} grew by {size(mark.taken)}, more than the {size(mark.limit)} that --test-memory allows"
    whose = f"the {size(mark.limit)} limit" if mark.cgroup else f"the machine's {size(mark.limit)}"
    return f"{who} was still growing with {size(mark.taken)} of {whose} in use (--test-memory auto)"
