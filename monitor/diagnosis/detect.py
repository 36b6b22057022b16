"""Runs every detector over a step. Each fails alone."""

from collections.abc import Callable, Iterable

from civitals.monitor import faults
from civitals.monitor.diagnosis.advice.reruns import add_reruns
from civitals.monitor.diagnosis.cascades import merge_cascades
from civitals.monitor.diagnosis.detectors import (
    alloc_failure,
    exhaustion,
    full_heap,
    guarded_tests,
    leaks,
    lost_runner,
    near_limits,
    oom_kill,
    output_messages,
    over_budget,
    process_deaths,
    process_refusals,
)
from civitals.monitor.diagnosis.detectors.gpu import faults as gpu_faults
from civitals.monitor.diagnosis.detectors.gpu import oom as gpu_oom
from civitals.monitor.diagnosis.detectors.gpu import pressure
from civitals.monitor.diagnosis.detectors.time import stalls
from civitals.monitor.diagnosis.evidence.facts import Facts
from civitals.monitor.model.report import Finding, shortlist

# Each is given the findings of those above it.
DETECTORS: tuple[Callable[[Facts, list[Finding]], Iterable[Finding]], ...] = (
    lost_runner.detect,
    oom_kill.detect,
    guarded_tests.detect,
    stalls.detect_test_timeouts,
    alloc_failure.detect,
    full_heap.detect,
    exhaustion.detect,
    gpu_faults.detect,
    gpu_oom.detect,
    process_deaths.detect,
    process_refusals.detect,
    output_messages.detect,
    stalls.detect_stops,
    # These speak only if nothing has been found, or only the abort that a message explains:
    gpu_faults.detect_outside_tests,
    gpu_oom.detect_outside_tests,
    output_messages.detect_outside_tests,
    alloc_failure.detect_outside_tests,
    # Warnings:
    over_budget.detect,
    near_limits.detect_slow_tests,
    leaks.detect,
    near_limits.detect_memory,
    pressure.detect_full_devices,
    pressure.detect_retries,
    near_limits.detect_slow_steps,
    pressure.detect_leftover_processes,
)


def detect(facts: Facts) -> tuple[list[Finding], list[str]]:
    """The findings, most important first, and a note for each detector that failed."""
    found: list[Finding] = []
    failures = []
    for detector in DETECTORS:
        try:
            found += list(detector(facts, found))
        except Exception:
            name = f"{detector.__module__.partition('.detectors.')[2]}.{detector.__name__}"
            failures.append(
                f"The check {name} failed, so a finding may be missing ({faults.report(f'{name} failed')})."
            )
    found = [each for each in found if not facts.ignored.silences(each)]
    found = merge_cascades(sorted(found, key=lambda each: (each.rank, each.at_seconds or 0)))
    found = shortlist(found)
    output_messages.name_suspects(found, facts)
    add_reruns(found, facts.workers)
    return found, failures
