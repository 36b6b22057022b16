"""A found job's report, with what its recording can't know: how the CI says that it ended, and a baseline."""

from pathlib import Path

from civitals.monitor.cli.unmonitored import complain
from civitals.monitor.diagnosis.evidence.inferred_stops import ONE_TICK
from civitals.monitor.diagnosis.evidence.oom_kills import kills_in
from civitals.monitor.diagnosis.history_findings import with_history
from civitals.monitor.diagnosis.packing import replay
from civitals.monitor.diagnosis.report import diagnose
from civitals.monitor.errors import UserError
from civitals.monitor.history.comparison import compare
from civitals.monitor.history.run_summary import run_of
from civitals.monitor.model.records import Compared, Stopping
from civitals.monitor.model.report import Report
from civitals.monitor.store import recording
from civitals.monitor.store.saved_reports import read_report
from civitals.monitor.timeline.job import Job
from civitals.monitor.timeline.steps import Step

_UNSEEN_FAILURE = (
    "The CI says that the job failed, but no test or step was seen to. "
    "An error in a step's output is seen only under `civitals run`."
)


def final_report(file: Path, outcome: str | None, baseline: Path | None) -> Report:
    job = replay(recording.read_records(file)).job
    report, step = diagnose(job), job.first_step
    assert step
    is_news = outcome == "cancelled" and report.job.status not in ("interrupted", "timed_out")
    if is_news and (t := _time_of_the_cancel(job, step)):
        step.stops.append(Stopping(t, step.started.step, "signal", "A cancel or timeout"))
        report = diagnose(job)
    elif outcome == "failure" and report.job.status == "finished":
        report.job.status, report.incomplete = "failed", True
        report.notes.append(_UNSEEN_FAILURE)
    if baseline:
        try:
            comparison = compare(run_of(report), [], run_of(read_report(baseline)))
            report = with_history(job, step, report, Compared(step.started.step, comparison))
        except (UserError, OverflowError) as error:
            complain(f"{error}; going on without a baseline")
    return report


def _time_of_the_cancel(job: Job, step: Step) -> float | None:
    """No signal of GitHub's reaches into a container, and elsewhere an exit status may go unseen."""
    last = max((each for each in job.workers if each.parent is None), key=lambda each: each.header.t, default=None)
    if last and last.process and last.process.gone_at and not last.exit:
        if any(last.process in kill.casualties for kill in kills_in(job)):
            return None  # systemd stops a runner after an OOM kill, and the CI calls that a cancel
        return max(last.process.gone_at - ONE_TICK, last.after_last_mark)
    if step.ended and step.ended.cut_off:
        return None  # any test may have been running by then
    return job.end_of(step)
