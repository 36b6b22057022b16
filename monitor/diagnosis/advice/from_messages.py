"""What a printed message proves by itself, with no samples to go on."""

from collections.abc import Mapping, Sequence

from civitals.monitor.diagnosis.advice.steps import AFTER_A_CRASH, CRASH_WITH_NO_TEST, alone
from civitals.monitor.model.marks import CUT
from civitals.monitor.model.report import AdviceStep, Contributor, Finding
from civitals.monitor.model.units import size

_ALONE = alone("If it passes, the memory is held by something that ran earlier, or at the same time.")
_NOBODY = "Check the memory limit, and what else was running. The output doesn't say who held the memory."
_ADVICE: dict[str, AdviceStep | str] = {
    "gpu_oom/test": "Make this test ask for less, or run it on a larger GPU.",
    "gpu_oom/cap": "Find the call to set_per_process_memory_fraction, or the setting, and undo it after its test.",
    "gpu_oom/fragmentation": "Set PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True.",
    "gpu_fault": "Look the error up in the machine's kernel log, and take the machine out if it is the hardware's.",
    "gpu_fault/context": "Run it alone with CUDA_LAUNCH_BLOCKING=1. The error may be an earlier test's, seen late.",
    "exhausted/shm": "Enlarge /dev/shm (Docker's --shm-size), or use fewer data-loading workers.",
    "exhausted/disk": "Find what fills the disk: this test, earlier ones, or earlier jobs.",
    "exhausted/descriptors": "Look for earlier tests that leave files or sockets open, or raise `ulimit -n`.",
    "exhausted/pids": "Look for earlier tests that leave threads running, or raise the limit on tasks.",
    "killed": "Look for an OOM kill in the machine's kernel log (`dmesg`), and otherwise for who sent the signal.",
    "crash": AFTER_A_CRASH,
    "crash/unknown": "Look in the output for a native crash, or for a call to exit().",
    "timeout": alone("If it doesn't hang, raise the limit or split the suite."),
    "interrupted": "See on the CI's page who or what cancelled it.",
    "runner_lost": "Read the machine's own log of that time. Most often it ran out of memory, or was reclaimed.",
}
_WITH_NO_TEST = {
    "crash/signal": CRASH_WITH_NO_TEST,
    "oom_kill/unknown": _NOBODY,
    "alloc_failure/unknown": _NOBODY,
    "gpu_oom/unknown": _NOBODY,
    "timeout/unknown": "See where the output stops. If nothing hung there, raise the limit or split the job.",
}


def finding_of(kind: str, cause: str, what: str, figures: Mapping[str, int], tests: Sequence[str]) -> Finding:
    """`tests` are those that it may have hit."""
    is_known = len(tests) == 1 and not tests[0].endswith(CUT)
    victim = tests[0] if is_known else None
    summary = f"{what}." + (f" The request was for {_bytes(figures['requested'])}." if "requested" in figures else "")
    why = ""
    if kind == "gpu_oom":
        cause, why = _on_a_gpu(figures)
    elif kind in ("oom_kill", "alloc_failure") and victim:
        why = "It is not known whether this test is at fault: the message doesn't say who held the memory."
    finding = Finding(
        kind=kind,
        cause=cause,
        severity="error",
        victim=victim,
        phase=None,
        summary_lines=[summary, why],
        at_seconds=None,
        suspects=[] if is_known else list(tests),
        figures=dict(figures),
    )
    usual = _ADVICE.get(f"{kind}/{cause}") or _ADVICE.get(kind, _ALONE)
    finding.advise(usual if tests else _WITH_NO_TEST.get(f"{kind}/{cause}", usual))
    if figures:
        finding.unit = "bytes"
    if len(figures) > 1:
        finding.evidence.append(", ".join(f"{name} {_bytes(amount)}" for name, amount in figures.items()))
    if cause == "test" and victim:
        finding.contributors = [Contributor("test", victim, figures.get("requested"))]
    return finding


def _bytes(amount: int) -> str:
    return size(amount) if amount >= 1 << 19 else f"{amount:,} bytes"


def _on_a_gpu(figures: Mapping[str, int]) -> tuple[str, str]:
    """The cause, where the figures leave no other, and a sentence."""
    requested, total, free = figures.get("requested", 0), figures.get("total"), figures.get("free", 0)
    allocated, reserved = figures.get("allocated", 0), figures.get("reserved")
    if total and requested > total:
        return "test", f"That is more than the device's {size(total)}."
    if "allowed" in figures and requested <= free:
        return "cap", f"The device had {size(free)} free, but a cap allowed only {size(figures['allowed'])}."
    if not total or reserved is None:
        return "unknown", ""
    cached, others = reserved - allocated, total - free - reserved
    if cached > max(requested, allocated, others):
        return "fragmentation", f"The allocator held {size(cached)} unused, but in pieces that were too small."
    if others > reserved:  # it may be the failing process's own: a container lists that under another pid
        return (
            "unknown",
            f"{size(others)} of {size(total)} was held outside this allocator, by this process or others.",
        )
    return "unknown", f"Tensors held {size(allocated)} of {size(total)}. The message doesn't say whose they were."
