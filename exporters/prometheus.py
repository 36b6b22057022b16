"""An agent's status as Prometheus metrics. They are built at each scrape, so nothing stale lingers."""

import heapq
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, zip_longest

from prometheus_client.core import Metric
from prometheus_client.registry import Collector

from civitals.exporters.escaping import shorten
from civitals.monitor.model.agent_status import AgentStatus, JobGauges
from civitals.monitor.model.records import Identity

MAX_SERIES = 2000
MAX_LABEL_CHARACTERS = 300
_LATEST_EVENTS = 5  # of each type
LABEL_NAMES = {
    *("repository", "job_name", "runner", "slot", "status", "outcome", "worker", "test", "phase", "location"),
    *("kind", "cause", "severity", "victim", "contributor", "job_id", "run_url"),
    *("resource", "uuid", "model", "allocator", "source", "provisional", "process", "container", "type", "measure"),
}
_HELP = {
    "findings_total": "Findings of the jobs that have ended.",
    "finding_timestamp_seconds": "When each of the latest findings happened, with its victim and first contributor.",
    "test_running_seconds": "How long the test that runs now has been in its phase.",
    "test_stalled_seconds": "How long a stuck test has been in its phase, with why and where.",
    "job_stalled_seconds": "How long the job's longest stall has lasted; 0 if it has none.",
    "test_peak_memory_bytes": "Peak memory of a job's top tests, children included.",
    "test_memory_growth_bytes": "The most that a job's top tests held beyond the level at their start.",
    "test_retained_memory_bytes": "Memory that a job's top tests left behind after teardown.",
    "test_duration_seconds": "Duration of a job's slowest tests.",
    "test_gpu_peak_bytes": "Peak GPU memory of a job's top tests.",
    "test_gpu_growth_bytes": "The most that a job's top tests had allocated on GPUs, beyond the level at their start.",
    "test_gpu_retained_bytes": "What a job's top tests left allocated on GPUs.",
    "job_status": "1 for the job's status.",
    "job_duration_seconds": "How long the job has run.",
    "job_cpu_seconds_total": "CPU time of the job's processes.",
    "job_cpu_limit_cores": "The tightest CPU quota over the job.",
    "job_cpu_throttled_seconds_total": "Time for which that quota has held its cgroup back.",
    "job_memory_bytes": "Anonymous, shared and swapped memory of the job's processes.",
    "job_peak_memory_bytes": "The most memory that the job held in the last 75 seconds.",
    "job_memory_limit_bytes": "The tightest cgroup memory limit over the job.",
    "job_memory_pressure_seconds_total": "Time in which some task under that limit waited for memory.",
    "job_gpu_memory_bytes": "GPU memory of the job's processes.",
    "job_processes": "The job's live processes.",
    "job_tests_total": "Attempts that have ended, by outcome.",
    "job_test_events_total": "Tests that a guard has ended, that went over a budget, or that --fit has held.",
    "job_held_seconds_total": "Time for which --fit has held the job's tests.",
    "test_event_timestamp_seconds": "When each of a job's latest such events happened.",
    "host_cpus": "Logical CPUs of the machine.",
    "host_cpu_busy_seconds_total": "CPU time that the machine has used.",
    "host_memory_capacity_bytes": "The machine's memory.",
    "host_memory_used_bytes": "The machine's memory that can't be reclaimed.",
    "host_peak_memory_bytes": "The most of the machine's memory in use in the last 75 seconds.",
    "host_swap_used_bytes": "Swap in use.",
    "host_pressure_seconds_total": "Time in which some task waited for the resource.",
    "host_oom_kills_total": "Processes that the kernel's OOM killer has ended, in any cgroup.",
    "host_unclaimed_oom_kills_total": "Those of them that were in no job, since the daemon started.",
    "host_unclaimed_oom_kill_timestamp_seconds": "When each of the latest of those happened.",
    "gpu_memory_capacity_bytes": "The device's memory.",
    "gpu_memory_used_bytes": "The device's memory in use, the driver's own included.",
    "gpu_utilization_ratio": "Share of the time in which a kernel ran on the device.",
    "gpu_peak_memory_bytes": "The most of the device's memory in use in the last 75 seconds.",
    "gpu_memory_outside_jobs_bytes": "The device's memory held by processes of no running job.",
    "gpu_processes": "Processes on the device.",
    "gpu_up": "0 if the driver has lost the device.",
    "gpu_xid_errors_total": "Xid errors that the driver has reported for the device.",
    "allocator_allocated_bytes": "What a job's allocators have handed out on the device, at their last boundary.",
    "allocator_reserved_bytes": "What they have taken from the driver: the allocated and the cached.",
    "allocator_retries_total": "Times that they emptied their cache to try an allocation again.",
    "allocator_ooms_total": "Allocations that they refused, caught or not.",
    "agent_source_up": "1 if the source gave its last reading.",
    "agent_tick_lag_seconds": "The most that a tick was late in the last 75 seconds.",
    "agent_dropped_marks_total": "Marks that were malformed or too long, and files removed from the spool.",
    "agent_damaged_recordings": "Recordings that have been set aside.",
    "agent_push_queue_bytes": "Remote-write requests that wait to be sent.",
    "agent_push_failures_total": "Attempts at remote write that failed.",
    "agent_push_dropped_total": "Remote-write requests that were refused for good, or that the queue had no room for.",
    "agent_faults_total": "Internal errors that the agent survived.",
}

_Labels = dict[str, str]
_Series = tuple[str, _Labels, float | None]


class StatusCollector(Collector):
    def __init__(self, status: Callable[[], AgentStatus]) -> None:
        self._status = status

    def collect(self) -> Iterable[Metric]:
        families: dict[str, Metric] = {}
        for name, labels, value in series_of(self._status()):
            if name not in families:
                kind = "counter" if name.endswith("_total") else "gauge"
                families[name] = Metric(name.removesuffix("_total"), _HELP[name.removeprefix("civitals_")], kind)
            families[name].add_sample(name, labels, value)
        return families.values()


def series_of(status: AgentStatus, most: int = MAX_SERIES) -> Iterator[tuple[str, _Labels, float]]:
    seen: set[tuple[str, ...]] = set()
    for name, labels, value in _series(status):
        # The dashboards put names between backticks, where PromQL has no escapes.
        labels = {key: shorten(text, MAX_LABEL_CHARACTERS).replace("`", "'") for key, text in labels.items()}
        identity = (name, *labels.values())
        if value is None or identity in seen:  # an unknown figure has no series
            continue
        if len(seen) == most:
            break
        seen.add(identity)
        yield f"civitals_{name}", labels, value


def _job_labels(identity: Identity) -> _Labels:
    return {"repository": identity.repository or "", "job_name": identity.name, "runner": identity.runner}


def _series(status: AgentStatus) -> Iterator[_Series]:
    for (kind, cause), number in status.finding_counts.items():
        yield "findings_total", {"kind": kind, "cause": cause}, number
    for dated in status.findings:
        finding = dated.finding
        labels = _job_labels(dated.identity) | {
            "kind": finding.kind,
            "cause": finding.cause,
            "severity": finding.severity,
            "victim": finding.victim or "",
            "contributor": finding.contributors[0].name if finding.contributors else "",
            "job_id": dated.job_id,
            "run_url": dated.identity.run_url or "",
        }
        yield "finding_timestamp_seconds", labels, dated.unix_time
    yield from _machine_series(status)
    for source, problem in status.sources.items():
        yield "agent_source_up", {"source": source}, problem is None
    yield "agent_tick_lag_seconds", {}, status.tick_lag_seconds
    yield "agent_dropped_marks_total", {}, status.dropped_marks
    yield "agent_faults_total", {}, status.faults
    yield "agent_damaged_recordings", {}, status.damaged_recordings
    if push := status.push:
        yield "agent_push_queue_bytes", {}, push.queued_bytes
        yield "agent_push_failures_total", {}, push.failures
        yield "agent_push_dropped_total", {}, push.dropped
    # In turns, so that if the series run out, each job loses only its last and least.
    jobs = [(each for each in _job_series(job) if each[2] is not None) for job in status.jobs]
    yield from filter(None, chain.from_iterable(zip_longest(*jobs)))


def _job_series(job: JobGauges) -> Iterator[_Series]:
    labels = _job_labels(job.identity) | {"slot": str(job.slot)}
    yield "job_status", labels | {"status": job.status}, 1
    yield "job_duration_seconds", labels, job.duration_seconds
    if job.status == "running":
        yield "job_stalled_seconds", labels, max((each.seconds for each in job.stalls), default=0)
    for stall in (each for each in job.stalls if each.worker):
        where = {"worker": stall.worker, "test": stall.test, "phase": stall.phase, "location": stall.location}
        known = {key: text or "" for key, text in where.items()}
        yield "test_stalled_seconds", labels | known | {"cause": stall.cause}, stall.seconds
    yield "job_cpu_seconds_total", labels, job.cpu_seconds
    yield "job_memory_bytes", labels, job.memory
    yield "job_peak_memory_bytes", labels, job.recent_peak_memory
    yield "job_memory_limit_bytes", labels, job.memory_limit
    yield "job_memory_pressure_seconds_total", labels, job.memory_pressure_seconds
    yield "job_gpu_memory_bytes", labels, job.gpu_memory
    yield "job_processes", labels, job.processes
    if job.cpu_quota:
        yield "job_cpu_limit_cores", labels, job.cpu_quota.cores
        yield "job_cpu_throttled_seconds_total", labels, job.cpu_quota.throttled_seconds
    for outcome in ("passed", "failed", "skipped", "unfinished"):
        yield "job_tests_total", labels | {"outcome": outcome}, job.outcomes.get(outcome, 0)
    yield from _event_series(job, labels)
    for test in job.running:
        yield (
            "test_running_seconds",
            labels | {"worker": test.worker, "test": test.test, "phase": test.phase},
            test.seconds,
        )
    for pool in job.pools:
        of_pool = labels | {"uuid": pool.device, "allocator": pool.allocator}
        yield "allocator_allocated_bytes", of_pool, pool.allocated
        yield "allocator_reserved_bytes", of_pool, pool.reserved
        yield "allocator_retries_total", of_pool, pool.retries
        yield "allocator_ooms_total", of_pool, pool.ooms
    if job.status == "running":  # its top tests keep changing, so a query over a fleet does well to leave them out
        labels = labels | {"provisional": "true"}
    tops = ([(figure, *each) for each in top.items()] for figure, top in job.top_tests.items())
    for figure, name, value in filter(None, chain.from_iterable(zip_longest(*tops))):
        yield f"test_{figure}", labels | {"test": name}, value


def _event_series(job: JobGauges, labels: _Labels) -> Iterator[_Series]:
    for (kind, measure), number in Counter((each.type, each.measure) for each in job.events).items():
        yield "job_test_events_total", labels | {"type": kind, "measure": measure}, number
    yield "job_held_seconds_total", labels, sum(each.seconds for each in job.events) or None
    for kind in dict.fromkeys(each.type for each in job.events):
        of_the_kind = (each for each in job.events if each.type == kind)
        for event in heapq.nlargest(_LATEST_EVENTS, of_the_kind, key=lambda each: each.at_seconds or 0):
            about = {"type": kind, "measure": event.measure, "test": event.test}
            yield "test_event_timestamp_seconds", labels | about, job.started_unix_time + (event.at_seconds or 0)


def _machine_series(status: AgentStatus) -> Iterator[_Series]:
    if host := status.host:
        yield "host_cpus", {}, host.cpus
        yield "host_cpu_busy_seconds_total", {}, host.cpu_busy_seconds
        yield "host_memory_capacity_bytes", {}, host.memory_total
        yield "host_memory_used_bytes", {}, host.memory_total - host.memory_available
        yield "host_peak_memory_bytes", {}, status.recent_peak_host_memory
        yield "host_swap_used_bytes", {}, host.swap_used
        yield "host_oom_kills_total", {}, host.oom_kills
        for resource in ("cpu", "memory", "io"):
            yield "host_pressure_seconds_total", {"resource": resource}, getattr(host.pressure, resource)
    yield "host_unclaimed_oom_kills_total", {}, status.unclaimed_kill_count
    for kill in reversed(status.unclaimed_kills):
        labels = {"process": kill.process, "container": kill.container}
        yield "host_unclaimed_oom_kill_timestamp_seconds", labels, kill.unix_time
    for gpu in status.gpus:
        reading = gpu.reading
        labels = {"uuid": reading.uuid, "model": reading.name}
        yield "gpu_up", labels, not reading.lost
        yield "gpu_memory_capacity_bytes", labels, reading.memory_total
        yield "gpu_memory_used_bytes", labels, reading.memory_used
        yield "gpu_peak_memory_bytes", labels, gpu.recent_peak
        yield "gpu_memory_outside_jobs_bytes", labels, gpu.outside_jobs
        yield "gpu_processes", labels, None if reading.processes is None else len(reading.processes)
        yield "gpu_utilization_ratio", labels, reading.utilization
        yield "gpu_xid_errors_total", labels, gpu.xids
