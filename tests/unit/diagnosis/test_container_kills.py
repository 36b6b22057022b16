"""Real recordings of containers, with some of their evidence taken away."""

import pytest
from msgspec.structs import replace

from civitals.monitor.diagnosis.evidence.containers import is_service
from civitals.monitor.diagnosis.packing import replay
from civitals.monitor.diagnosis.report import diagnose
from civitals.monitor.model import records
from civitals.monitor.model.containers import container_id
from civitals.monitor.store.recording import read_records
from rigs import stored


@pytest.fixture
def service(tmp_path):
    return list(read_records(stored.unpack("containers/service-cgroup-v2", tmp_path)))


def never_sampled(recorded, container):
    pids = {it.pid for it in recorded if isinstance(it, records.ProcessSeen) and container_id(it.cgroup) == container}
    for record in recorded:
        if isinstance(record, records.Sample):
            cgroups = record.cgroups and [each for each in record.cgroups if container_id(each.path) != container]
            yield replace(record, processes=[it for it in record.processes if it.pid not in pids], cgroups=cgroups)
        elif not (isinstance(record, records.ProcessSeen | records.Exited) and record.pid in pids):
            yield record


def killed_in(recorded):
    return next(container_id(each.cgroup) for each in recorded if isinstance(each, records.KernelKill))


def test_a_container_that_died_before_it_was_sampled(service):
    (finding,) = diagnose(replay(never_sampled(service, killed_in(service))).job).findings
    assert (finding.kind, finding.summary.split(" (")[0]) == ("oom_kill", "An OOM kill hit container db")


def test_a_kill_in_a_container_of_no_known_job_prevents_the_all_clear(service):
    unclaimed = [each for each in service if not isinstance(each, records.ContainerClaim)]
    report = diagnose(replay(never_sampled(unclaimed, killed_in(service))).job)
    assert (report.findings, report.incomplete, "not known to be this job's" in report.notes[0]) == ([], True, True)


def test_with_no_word_of_the_kill_the_kernel_is_not_said_to_have_recorded_none(tmp_path):
    recorded = list(read_records(stored.unpack("containers/no_daemon-cgroup-v2", tmp_path)))
    container = next(each.id for each in recorded if isinstance(each, records.ContainerClaim))
    silent = [each for each in recorded if not isinstance(each, records.ContainerKill)]
    (finding,) = diagnose(replay(never_sampled(silent, container)).job).findings
    assert (finding.kind, "can't be ruled out" in finding.summary) == ("killed", True)


def test_a_steps_own_container_is_no_service_of_the_tests_that_ran_before(service):
    job = replay(service).job
    killed = next(each for each in job.processes.values() if each.container == killed_in(service) and not each.parent)
    (tests,) = (each.process for each in job.workers)
    tests.gone_at = killed.gone_at - 10
    assert is_service(job, killed)  # it was started in the background
    job.containers.claims[killed.container].client = killed.pid  # as long-lived as a `docker run` that waits for it
    assert not is_service(job, killed)
