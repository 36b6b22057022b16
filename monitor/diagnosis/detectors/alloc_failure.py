"""Explains a test that failed because an allocation was refused."""

from collections.abc import Iterator
from functools import partial

from civitals.monitor.diagnosis.accounting.ledger import ARENA, Ledger, ledger_at
from civitals.monitor.diagnosis.accounting.resources import ADDRESS_SPACE, limit_in_words
from civitals.monitor.diagnosis.accounting.shares import Split, ledger_holdings, with_request
from civitals.monitor.diagnosis.accounting.shortage import Shortage
from civitals.monitor.diagnosis.advice import summaries
from civitals.monitor.diagnosis.advice.steps import PERHAPS_TOO_LARGE, today
from civitals.monitor.diagnosis.detectors.budget import examine
from civitals.monitor.diagnosis.evidence import stacks
from civitals.monitor.diagnosis.evidence.facts import Facts
from civitals.monitor.model.case_ids import family
from civitals.monitor.model.marks import AddressLimit, Reading, Refused, moment_of
from civitals.monitor.model.report import TEST_PHASES, AdviceStep, Contributor, Finding
from civitals.monitor.model.units import size
from civitals.monitor.timeline.job import Job
from civitals.monitor.timeline.worker import Worker

_OTHER_LIMITS = AdviceStep(
    "See whether the test sets a limit of its own.",
    "If it maps many files or blocks, check vm.max_map_count. Otherwise check vm.overcommit_memory and `ulimit -l`.",
)
_PAGE = 4096


def detect(facts: Facts, found: list[Finding]) -> Iterator[Finding]:
    for worker in facts.workers:
        refusals = [mark for mark, _ in worker.failures if isinstance(mark, Refused)]
        for finding in examine(refusals, len(worker.usage.changes), partial(explain_refusal, facts.job, worker)):
            yield facts.judged(finding, facts.job.steps[worker.step])


def explain_refusal(job: Job, worker: Worker, refused: Refused, cases_at_once: int = 0) -> Finding:
    if refused.map_limit and not refused.raised_by_code:
        return _out_of_mappings(job, worker, refused, refused.map_limit)
    if refused.limit is None or refused.r is None or (refused.raised_by_code and not _could_be_real(refused)):
        return _without_a_limit(job, worker, refused)
    t, limit = moment_of(refused), refused.limit
    ledger = _ledger_under(worker, t, limit, refused.r)
    left = max(0, limit.size - ledger.total)
    holdings, requested = ledger_holdings(ledger, worker.activity_at(t).span), refused.requested or 0
    widest = (refused.r.peak_virtual or limit.size + limit.exempt) - limit.exempt * (limit.name == "RLIMIT_DATA")
    if requested and limit.size - widest - requested > max(2 * ARENA, limit.size / 4) and not refused.raised_by_code:
        summary = f"A request for {size(requested)} was refused, though the {size(limit.size)} limit had room for it."
        return summaries.unknown("alloc_failure", summary, _OTHER_LIMITS, job, worker, t)
    split = with_request(holdings, limit.size, worker, t, requested)
    if cases_at_once > 1 and requested < limit.size:
        together = [each._replace(share="parallelism") if each.share == "test" else each for each in split.holdings]
        split = Split(together, limit.size, max(1, requested))
    what = f"An allocation was refused at the {limit_in_words(limit.name, limit.size)}."
    shortage = Shortage(
        job, worker, t, ADDRESS_SPACE, split, None, requested, stacks.place_in(refused.frames), refused.r.threads or 0
    )
    finding = summaries.finding("alloc_failure", what, shortage)
    finding.evidence += _what_it_counts(limit)
    if worker.is_outside:  # it has no reading of that moment
        return finding
    if refused.requested:
        finding.evidence.insert(0, f"{size(left)} was left when {size(refused.requested)} was asked for")
    else:
        finding.evidence.insert(
            0, f"the request's size is unknown, so it is counted as all {size(left)} that was still free"
        )
        if (
            finding.cause in ("leak", "fixture", "background")
            and finding.phase in TEST_PHASES
            and left > limit.size / 20
        ):
            finding.add_advice(PERHAPS_TOO_LARGE)
    return finding


def _what_it_counts(limit: AddressLimit | None) -> list[str]:
    """Or the job's peak memory would seem to contradict it."""
    is_on_addresses = limit is not None and limit.name == "RLIMIT_AS"
    return ["`ulimit -v` counts address space, which is more than the memory in use"] * is_on_addresses


def _ledger_under(worker: Worker, t: float, limit: AddressLimit, reading: Reading) -> Ledger:
    ledger = ledger_at(worker, t, "virtual", ADDRESS_SPACE.noise, arenas=limit.name == "RLIMIT_AS")
    if limit.exempt:  # mostly libraries' code
        ledger.take((span for span in ledger.held if span.type == "harness"), limit.exempt - reading.reserved)
    return ledger


def explain_refused_thread(job: Job, worker: Worker, refused: Refused) -> Finding:
    """The arenas of the threads that the test had started are its own demand, like their stacks."""
    assert refused.limit and refused.r
    t, limit, victim = refused.t, refused.limit, worker.activity_at(refused.t).span
    ledger = _ledger_under(worker, t, limit, refused.r)
    own = sum(each.reserved for each in worker.usage.changes if each.owner is victim and each.t <= t)
    ledger.reserved = max(0, ledger.reserved - own)
    split = with_request(ledger_holdings(ledger, victim), limit.size, worker, t)
    what = f"A thread could not be started at the {limit_in_words(limit.name, limit.size)}."
    finding = summaries.finding("alloc_failure", what, Shortage(job, worker, t, ADDRESS_SPACE, split))
    finding.evidence += _what_it_counts(limit)
    if finding.cause == "test":
        why = "Each takes a stack the size of `ulimit -s`, and 64 MiB for malloc unless MALLOC_ARENA_MAX=2 is set."
        finding.advise(AdviceStep("Start fewer threads at once, or lift the limit.", why))
    return finding


def explain_fatal_refusal(job: Job, worker: Worker, requested: int | None) -> Finding:
    """So little was left that pytest died of the MemoryError, before the probe could report it."""
    finding = explain_refusal(
        job, worker, Refused(worker.after_last_mark, worker.usage.level, requested, False, worker.address_limit)
    )
    finding.evidence = [
        "its process ran out of memory and ended in the middle of this test",
        *_what_it_counts(worker.address_limit),
    ]
    return finding


def _could_be_real(refused: Refused) -> bool:
    """Libraries raise MemoryError themselves when malloc fails, but so do mocks."""
    assert refused.r and refused.limit
    return refused.r.virtual - refused.limit.exempt + (refused.requested or 0) >= refused.limit.size / 2


def _without_a_limit(job: Job, worker: Worker, refused: Refused) -> Finding:
    asked = f"A request for {size(refused.requested)}" if refused.requested else "An allocation"
    refusal = f"{asked} was refused, though the process was under no limit when the test ended."
    span = worker.activity_at(refused.t).span
    finding = summaries.unknown(
        "alloc_failure",
        "Python code raised an out-of-memory error, with no sign that memory was short.",
        "Read the traceback in the test's output: the error may come from a mock or from a size check.",
        job,
        worker,
        refused.t,
    )
    finding.severity = "warning"
    host, place = job.snapshots.latest.host, stacks.place_in(refused.frames)
    fits = refused.requested < host.memory_total if refused.requested and host else refused.by_the_kernel
    if fits and not refused.raised_by_code:
        finding.severity = "error"
        finding.describe(refusal)
        finding.advise(_OTHER_LIMITS)
    elif span and not refused.raised_by_code:
        # Without a limit, Linux refuses only a single request larger than it could ever back.
        finding.cause, finding.severity, finding.unit = span.type, "error", "bytes"
        finding.contributors = [Contributor(span.type, family(span.name), refused.requested)]
        finding.shares = {span.type: refused.requested} if refused.requested else {}
        finding.describe(refusal)
        at = f" at {place}" if place else ""
        finding.advise(f"Check the size that is asked for{at}: it is probably more than the machine has.")
    return finding


def _out_of_mappings(job: Job, worker: Worker, refused: Refused, limit: int) -> Finding:
    """Mappings aren't counted for each test, but each takes a page of address space at least."""
    t, place = moment_of(refused), stacks.place_in(refused.frames)
    summary = f"An allocation was refused because the process had {limit:,} memory mappings, which is vm.max_map_count."
    at = f", as at {place}" if place else ""
    advice = f"To fix it, close each mapping once it has been used{at}, or map fewer and larger pieces."
    finding = summaries.unknown("alloc_failure", summary, advice, job, worker, t)
    finding.add_advice(today("raise that limit on the runner's host", f"sysctl vm.max_map_count={4 * limit}"))
    ledger = ledger_at(worker, t, "virtual", ADDRESS_SPACE.noise)
    split = Split(ledger_holdings(ledger, worker.activity_at(t).span), None)
    shares = [each for each in ("test", "leak", "fixture") if split.shares.get(each, 0) >= limit * _PAGE / 2]
    if len(shares) == 1:
        finding.cause, finding.unit, finding.contributors = shares[0], "bytes", split.contributors(shares[0])
    return finding


def detect_outside_tests(facts: Facts, found: list[Finding]) -> Iterator[Finding]:
    """A failed command whose last line is an allocator's error."""
    ended = facts.scope.ended
    if ended and ended.last_words == "out_of_memory" and facts.failed_outside_tests and not found:
        summary = "The command's output ends with a refused allocation, outside any known test."
        advice = "Read the traceback above, and check `ulimit -v` and the size that was asked for."
        yield summaries.unknown("alloc_failure", summary, advice, facts.job, None, ended.t)
