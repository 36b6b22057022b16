"""Advice on a job that is short of CPU."""

import pytest

from civitals.monitor.diagnosis.advice import summaries
from civitals.monitor.diagnosis.detectors.time.starvation import describe_starvation
from civitals.monitor.diagnosis.evidence.cpu_activity import CpuActivity
from civitals.monitor.diagnosis.packing import replay
from civitals.monitor.model.readings import CpuQuota
from civitals.monitor.store.recording import read_records
from rigs import stored


@pytest.mark.parametrize(
    ("name", "fewer"),
    [
        ("memory/too_many_workers-cgroup-v2", "Run with `-n 2`"),
        ("frameworks/ctest", "Run ctest with `-j 2`"),
        ("frameworks/go", "Run go test with `-p 2`"),
        ("frameworks/nextest", "Run nextest with `-j 2`"),
        ("frameworks/unittest", "Run only 2 at a time"),
        ("memory/outside_tests", "Run only 2 at a time"),
    ],
)
def test_fewer_workers_are_asked_for_in_the_frameworks_own_terms(tmp_path, name, fewer):
    job = replay(read_records(stored.unpack(name, tmp_path))).job
    job.cpu_quota, finding = CpuQuota(2, 0), summaries.unknown("timeout", "", "", job, None, job.now)
    describe_starvation(finding, job, CpuActivity("starved", job_cores=2, job_threads=8, job_processes=8), job.now)
    assert finding.advice == f"{fewer}, not 8, or give the job more CPU."
