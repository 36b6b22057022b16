"""Explains a job whose machine went down under it."""

from collections.abc import Iterator

from civitals.monitor.diagnosis.accounting.holdings import holdings_at
from civitals.monitor.diagnosis.accounting.resources import MEMORY
from civitals.monitor.diagnosis.accounting.shares import Split
from civitals.monitor.diagnosis.accounting.shortage import Shortage
from civitals.monitor.diagnosis.advice import summaries
from civitals.monitor.diagnosis.evidence.facts import Facts
from civitals.monitor.diagnosis.evidence.stuck_workers import paces_at
from civitals.monitor.model.report import AdviceStep, Finding
from civitals.monitor.model.units import duration, size
from civitals.monitor.timeline.limits import limits_in

_FULL = 0.9  # of the machine's memory
_ADVICE = (
    AdviceStep("On the machine, read the end of the last boot's kernel log:", command="journalctl -k -b -1"),
    "Look for a reclaimed instance or a power cut. Suspect the test only if it happens there again.",
)


def detect(facts: Facts, found: list[Finding]) -> Iterator[Finding]:
    job, step = facts.job, facts.scope
    lost = job.context.machine_lost
    if lost is None or not (step.ended and step.ended.cut_off):
        return
    snapshot = job.snapshots.latest
    limit = limits_in(snapshot).get(None)
    running = sorted((each for each in paces_at(job, step, lost.t) if each.activity.span), key=lambda each: -each.age)
    what = f"The machine went down {duration(lost.t - job.started.t)} into the job"
    if limit and limit.used >= _FULL * limit.size:
        worker, holdings = holdings_at(snapshot, limit)
        shortage = Shortage(job, worker, snapshot.t, MEMORY, Split(holdings, limit.used), limit.size)
        finding = summaries.finding(
            "runner_lost", f"{what}, with {size(limit.used)} of {limit} in use.", shortage, "memory"
        )
    else:
        worker = running[0].worker if running else None
        finding = summaries.unknown("runner_lost", f"{what}.", "", job, worker, lost.t)
        finding.advise(*_ADVICE)
        if limit:
            finding.add_to_summary(f"Memory was not short: {size(limit.used)} of {limit} was in use.")
    finding.evidence += [
        f"{each.activity.victim} had been running for {duration(each.age)} on {each.worker.name}"
        for each in running[:8]
    ]
    finding.evidence.append("the last second or two may not have reached the disk, so a later test may have begun")
    yield finding
