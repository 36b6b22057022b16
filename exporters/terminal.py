"""Reports as plain text, for a job's log. Nothing is wrapped, so that a test's id can be searched for."""

import heapq

from msgspec.structs import replace

from civitals.exporters.escaping import plain, shorten
from civitals.exporters.finding_text import finding_lines
from civitals.exporters.labels import column_titles, source_label, stall_label
from civitals.exporters.tables import columns, joined, size_or_dash, time_or_dash
from civitals.monitor.model.kinds import kind_of
from civitals.monitor.model.report import AttemptResult, GpuSummary, JobSummary, ProcessUse, Report, Stall
from civitals.monitor.model.report_tests import tally
from civitals.monitor.model.units import MIB, count, duration, size

_MAX_FINDINGS_SHOWN = 5
_WORTH_LISTING = 10 * MIB


def headline(report: Report) -> str:
    job = report.job
    status = job.status.replace("_", " ") + (f" (exit code {job.exit_code})" if job.exit_code else "")
    parts = [
        f"{job.name} {status}"
        + ("" if job.duration_seconds is None else f" after {time_or_dash(job.duration_seconds)}")
    ]
    if job.status == "running":
        parts = [f"{job.name} has been running for {time_or_dash(job.duration_seconds)}"]
    if report.tests:
        outcomes = tally(report)
        bad = [f"{outcomes[outcome]:,} {outcome}" for outcome in ("failed", "unfinished") if outcomes[outcome]]
        parts.append(count(outcomes.total(), "test") + (f" ({', '.join(bad)})" if bad else ""))
    if job.peak_memory_bytes and job.peak_memory_bytes >= MIB:
        limit = f" of {size(job.memory_limit_bytes)}" if job.memory_limit_bytes else ""
        parts.append(f"peak memory {size(job.peak_memory_bytes)}{limit}")
    if job.gpu_peak_bytes:
        parts.append(f"peak GPU memory {size(job.gpu_peak_bytes)}")
    return plain("civitals: " + ", ".join(parts))


def verdict(report: Report) -> str:
    """The short form that ends a job's log."""
    lines = _opening(report, _MAX_FINDINGS_SHOWN)
    most = 5 if report.findings else 3
    lines += _waits(report)
    lines += _test_table("Heaviest tests", _heaviest(_with_shared_work(report), most, _WORTH_LISTING))
    if not any(test.peak_memory_bytes for test in report.tests):
        heavy = [each for each in report.processes if each.peak_memory_bytes >= _WORTH_LISTING]
        lines += _process_table(heavy[:most] if heavy[1:] else [])
    lines += [f"  note: {note}" for note in report.notes]
    is_recorded = report.sources.keys().isdisjoint(("log", "recording"))  # or there is no job to ask about
    if is_recorded and (report.findings or report.job.status not in ("passed", "finished")):
        lines.append(f"  more: civitals report {report.job.id}")
    return joined(lines)


def explanation(report: Report) -> str:
    """Of a log, which has no figures to list."""
    return joined(_opening(report, len(report.findings)) + [f"  note: {note}" for note in report.notes])


def full_report(report: Report) -> str:
    job = report.job
    lines = _opening(report, len(report.findings))
    lines += _waits(report)
    lines += _test_table("Heaviest tests", _heaviest(_with_shared_work(report), 10))
    lines += ["", *_process_table(report.processes)] if report.processes[1:] else []
    lines += [
        "",
        *_test_table("Slowest tests", heapq.nlargest(10, report.tests, key=lambda test: test.duration_seconds or 0)),
    ]
    lines += ["", f"  job {job.id}, started {job.started_at} on {job.runner}"]
    lines += [f"  run: {job.run_url}"] if job.run_url else []
    lines += [f"  step {step.name}: exit code {step.exit_code}" for step in job.steps if len(job.steps) > 1]
    lines += [f"  {_gpu_at_start(gpu)}" for gpu in report.gpus]
    lines += _sources(report)
    lines += [f"  note: {note}" for note in report.notes]
    return joined(lines)


def _sources(report: Report) -> list[str]:
    read = ", ".join(source_label(source) for source, state in report.sources.items() if state == "ok")
    unread = (f"  not read: {source_label(name)} ({state})" for name, state in report.sources.items() if state != "ok")
    return [*[f"  read: {read}"] * bool(read), *unread]


def _waits(report: Report) -> list[str]:
    held = [each for each in report.events or () if each.type == "fit"]
    if not held:
        return []
    longest = max(held, key=lambda each: each.seconds)
    return [
        f"  --fit made {count(len(held), 'test')} wait for room, {duration(sum(each.seconds for each in held))} in all."
        f" {shorten(longest.test, 300)} waited longest, {duration(longest.seconds)}."
    ]


def _gpu_at_start(gpu: GpuSummary) -> str:
    holders = (
        f"; {each.name or 'a process'} (pid {each.pid}{f', of job {each.job_id}' if each.job_id else ''}) "
        f"held {'some' if each.memory_bytes is None else size(each.memory_bytes)}"
        for each in gpu.held_at_start[:5]
    )
    used = "an unknown amount" if gpu.used_at_start_bytes is None else size(gpu.used_at_start_bytes)
    capacity = f" of {size(gpu.capacity_bytes)}" if gpu.capacity_bytes else ""
    return f"{gpu.device} ({gpu.name}): {used}{capacity} in use at the start{''.join(holders)}"


def job_table(jobs: list[JobSummary]) -> str:
    if not jobs:
        return "No job has been recorded yet.\n"
    rows = [
        (
            job.id,
            job.status,
            "-" if job.exit_code is None else str(job.exit_code),
            time_or_dash(job.duration_seconds),
            size_or_dash(job.peak_memory_bytes),
            job.name,
        )
        for job in jobs
    ]
    return joined(columns([("Job", "Status", "Exit", "Time", "Peak", "Name"), *rows], left=2))


def _opening(report: Report, most_findings: int) -> list[str]:
    lines = [headline(report)]
    for finding in report.findings[:most_findings]:
        lines += ["", *finding_lines(report, finding)]
    if len(report.findings) > most_findings:
        lines += ["", f"  and {count(len(report.findings) - most_findings, 'more finding')}"]
    for stall in report.stalls:
        lines += ["", *_stall(stall)]
    if report.findings or report.stalls:
        lines.append("")
    return lines + [f"  {line}" for line in filter(None, [conclusion(report)])]


def conclusion(report: Report) -> str | None:
    """For a failed job that no finding explains."""
    explains = (each.severity == "error" or not kind_of(each.kind).is_advisory for each in report.findings)
    if report.job.status != "failed" or any(explains):
        return None
    if report.incomplete:
        return "civitals could not check everything, so an OOM, timeout or crash can't be ruled out: see the notes."
    return "No OOM, timeout or crash was seen: look at the command's own output."


def _stall(stall: Stall) -> list[str]:
    where = (f" in {stall.test}" if stall.test else "") + (f" ({stall.phase})" if stall.phase else "")
    stack = stall.stack.split("\n") if stall.stack else []
    return [f"  STALL for {duration(stall.seconds)}{where}: {stall_label(stall.cause)}", *(f"    {it}" for it in stack)]


def _with_shared_work(report: Report) -> list[AttemptResult]:
    """A shared fixture or an import gets a row of its own, and is taken off the test that happened to come first."""
    rows = [
        replace(each, memory_growth_bytes=max(0, each.memory_growth_bytes - each.shared_memory_bytes))
        if each.memory_growth_bytes and each.shared_memory_bytes and report.shared
        else each
        for each in report.tests
    ]
    for use in (each for each in report.shared or () if each.memory_growth_bytes >= MIB):
        name = f"{use.type} {use.name}"
        growth, kept = use.memory_growth_bytes, use.retained_memory_bytes
        rows.append(
            AttemptResult(name, "passed", use.duration_seconds or None, None, None, growth, kept, False, None, "")
        )
    return rows


def _process_table(processes: list[ProcessUse]) -> list[str]:
    rows = [
        (
            ">=" + size(each.peak_memory_bytes),
            time_or_dash(each.duration_seconds),
            time_or_dash(each.cpu_seconds),
            f"{each.name} (pid {each.pid})"
            + (f", started by {shorten(each.started_by, 300)}" if each.started_by else ""),
        )
        for each in processes
    ]
    return (
        [f"  {line}" for line in columns([(*column_titles("peak", "time", "cpu"), "Heaviest processes"), *rows])]
        if rows
        else []
    )


def _heaviest(tests: list[AttemptResult], most: int, least: int = 0) -> list[AttemptResult]:
    """By growth, wherever that is known: a peak is high for every test that follows a leak."""
    has_growth = any(test.memory_growth_bytes is not None for test in tests)
    weight = _weight if has_growth else lambda test: (test.peak_memory_bytes or 0) + _weight(test)
    return [test for test in heapq.nlargest(most, tests, key=weight) if weight(test) >= least]


def _weight(test: AttemptResult) -> int:
    on_gpus = test.allocator_total("growth_bytes")
    return (test.memory_growth_bytes or 0) + (test.gpu_peak_bytes or 0 if on_gpus is None else on_gpus)


def _test_table(title: str, tests: list[AttemptResult]) -> list[str]:
    if not tests:
        return []
    gpu = any(test.gpu_peak_bytes for test in tests)
    allocator = any(each.allocators for test in tests for each in test.gpus)
    host = [f"RAM {each.lower()}" if gpu else each for each in column_titles("growth", "retained", "peak")]
    rows = [
        (*host, *column_titles(*["gpu_growth", "gpu_retained"] * allocator, *["gpu_peak"] * gpu, "time", "cpu"), title)
    ]
    for test in tests:
        bound = "" if test.peak_exact or test.peak_memory_bytes is None else ">="
        rows.append(
            (
                bound * (test.memory_growth_bytes is not None) + size_or_dash(test.memory_growth_bytes),
                size_or_dash(test.retained_memory_bytes),
                bound + size_or_dash(test.peak_memory_bytes),
                *[_gpu_growth(test), size_or_dash(test.allocator_total("retained_bytes"))] * allocator,
                *[size_or_dash(test.gpu_peak_bytes)] * gpu,
                time_or_dash(test.duration_seconds),
                time_or_dash(test.cpu_seconds),
                shorten(test.id, 300) + " (with others in its process)" * bool(test.shared_with),
            )
        )
    return [f"  {line}" for line in columns(rows)]


def _gpu_growth(test: AttemptResult) -> str:
    return ">=" * (not test.gpu_peak_is_exact) + size_or_dash(test.allocator_total("growth_bytes"))
