"""The records of a job with very many tests, made up in far less time than it would take to run."""

import random

from civitals.monitor.model import gpu_marks, marks, records

KIB, MIB = 1 << 10, 1 << 20


class Worker:
    def __init__(self, job, number):
        self.job, self.stream, self.pid, self.memory, self.marks = job, f"{number}.marks", number + 2, 50 * MIB, []
        self.allocated = self.allocations = self.total = self.peak = 0
        self.t, self.last_pid = job.t, 2
        self.mark(marks.Header, 1, self.pid, [(self.pid, 0)])
        self.mark(marks.SessionStart, self.reading())
        if job.on_a_gpu:
            self.mark(gpu_marks.PoolOpened, 0, "torch", "cuda", 0, capacity=8 << 30)

    def reading(self, spike=0):
        peak = self.memory + spike
        return marks.Reading(self.memory, self.memory, 0, 0, peak, 0, int(self.t * 9e5), 0, self.last_pid, 1, 9)

    def mark(self, kind, *fields, **more):
        self.t += 1e-5
        self.marks.append(kind(self.t, *fields, **more))

    def use_the_gpu(self, takes, keeps):
        self.peak, self.allocations = max(self.peak, self.allocated + takes), self.allocations + 1
        self.allocated, self.total = self.allocated + keeps, self.total + takes
        counters = self.allocations, self.total, self.total - self.allocated, 0, 0, 1_000_000, 0
        self.mark(
            gpu_marks.PoolMoved, 0, gpu_marks.PoolStats(self.allocated, 4 << 30, self.peak, 4 << 30, 0, *counters)
        )

    def test(self, name, keeps=None, spike=0, seconds=None, outcome="passed", limit=None, fixture=None, on_gpu=0):
        """`limit` is one on address space, at which it is refused. `fixture` is a shared one's name and size."""
        chance = self.job.chance
        self.mark(marks.AttemptStart, self.reading(), name, True)
        if fixture:
            self.mark(marks.FixtureStart, self.reading(), fixture[0], "class")
            self.memory, self.t, self.last_pid = self.memory + fixture[1], self.t + 0.001, self.last_pid + 1
            self.mark(marks.FixtureReady, self.reading(), False)
        self.mark(marks.Call)
        self.t += seconds or chance.uniform(0.001, 0.003)
        self.memory += 4 * KIB * chance.randrange(4) if keeps is None else keeps
        if limit:
            self.mark(marks.Refused, self.reading(), None, False, marks.AddressLimit("RLIMIT_AS", limit, 0))
        self.mark(marks.Teardown)
        if fixture:
            self.mark(marks.FixtureTeardown, fixture[0], "class", self.reading())
            self.memory, self.t = self.memory - fixture[1], self.t + 0.001
            self.mark(marks.FixtureDone, fixture[0], "class")
        if self.job.on_a_gpu:
            self.use_the_gpu(on_gpu + 512 * chance.randrange(1, 4000), on_gpu)
        self.mark(marks.AttemptEnd, self.reading(spike), "failed" if limit else outcome)
        self.job.tick(self.t)


class LargeJob:
    """Gives each record to `apply`."""

    def __init__(self, workers=1, on_a_gpu=False, job_id="job", apply=None):
        self.t, self.chance, self.on_a_gpu, self.records = 1.0, random.Random(1), on_a_gpu, []
        self.apply = apply or self.records.append
        self.apply(records.JobStarted(self.t, job_id, records.Identity("unit", "runner"), 1.8e9))
        self.apply(records.StepStarted(self.t, "step", "unit", 1, True))
        self.workers = [Worker(self, number) for number in range(workers)]

    def test(self, name, **how):
        min(self.workers, key=lambda each: each.t).test(name, **how)

    def tick(self, t, always=False):
        if always or t > self.t + 0.1:
            self.t = max(self.t, t)
            for each in (it for it in self.workers if it.marks):
                self.apply(records.Marked("step", each.stream, 0, each.marks))
                each.marks = []
            self.apply(records.Sample(self.t, self.t, [], []))

    def cancel(self):
        for each in self.workers:
            each.mark(marks.AttemptStart, each.reading(), f"test_last.py::test_{each.pid}", True)
        self.tick(max(each.t for each in self.workers), always=True)
        self.apply(records.Stopping(self.t, "step", "signal", "SIGTERM"))
        return self.records

    def end(self, status=0):
        for each in self.workers:
            each.mark(marks.SessionEnd, each.reading(), status, [])
        self.tick(max(each.t for each in self.workers), always=True)
        self.apply(records.StepEnded(self.t, "step", status))
        return self.records
