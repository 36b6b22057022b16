"""Builds a job's records by hand, for what would take too long, or too much luck, to run."""

from civitals.monitor.model import marks, records
from civitals.monitor.timeline.job import Job


class Script:
    def __init__(self, job_id="job", name="unit", t=0.0):
        self.t, self.memory = t, 30 << 20
        self.job = Job(records.JobStarted(t, job_id, records.Identity(name, "runner"), 1.8e9))
        self.job.apply(records.StepStarted(t, "step", name, 1, True))
        self.mark(marks.Header(t, 1, 2, [(2, 0)]))
        self.mark(marks.SessionStart(t, self.reading()))

    def reading(self):
        return marks.Reading(self.memory, self.memory, 0, 0, self.memory, 0, 0, 0, 2)

    def mark(self, mark):
        self.job.apply(records.Marked("step", "2.marks", 0, [mark]))

    def start(self, test_id):
        self.t += 0.001
        self.mark(marks.AttemptStart(self.t, self.reading(), test_id, True))

    def test(self, test_id, keeps=0, seconds=0.001, outcome="passed"):
        self.start(test_id)
        self.t, self.memory = self.t + seconds, self.memory + keeps
        self.mark(marks.AttemptEnd(self.t, self.reading(), outcome))

    def space(self, used, stored=0, own=None):
        self.t += 0.001
        disk = marks.Disk("/", "disk", used, (10 << 30) - used, 0, 0)
        self.mark(marks.Space(self.t, [disk], marks.Work(stored, 0, stored, 0), own))

    def refuse(self, test_id, limit):
        self.start(test_id)
        self.t += 0.001
        self.mark(marks.Refused(self.t, self.reading(), None, False, marks.AddressLimit("RLIMIT_AS", limit, 0)))
        self.mark(marks.AttemptEnd(self.t, self.reading(), "failed"))

    def end(self, status):
        self.t += 0.001
        self.mark(marks.SessionEnd(self.t, self.reading(), status, []))
        self.job.apply(records.StepEnded(self.t, "step", status))
        return self.job
