"""Words and remedies that depend on which device, allocator, setting or process is concerned."""

from collections import Counter
from typing import Literal

from civitals.monitor.diagnosis.accounting.shares import Holding
from civitals.monitor.model.records import GpuTenant
from civitals.monitor.model.report import AdviceStep
from civitals.monitor.model.units import size
from civitals.monitor.timeline.gpu_allocators import Pool
from civitals.monitor.timeline.job import Job
from civitals.monitor.timeline.spans import Span
from civitals.monitor.timeline.worker import Worker

FOR_UNLISTED = "On the host, find what else uses this GPU (nvidia-smi or rocm-smi), and end it or use another device."


def describe_device(job: Job, device: str | None, capacity: int | None, index: int | None = None) -> str:
    """`index` is the number by which the failing process knew it."""
    card, several = job.gpus.cards.get(device or ""), len(job.gpus.cards) > 1
    facts = [card.name if card else "", size(capacity) if capacity else "", card.uuid[:12] if card and several else ""]
    name = f"GPU {index}" if several and index is not None else "A GPU" if several else "The GPU"
    return f"{name} ({', '.join(filter(None, facts))})" if any(facts) else name


def subtest_note(pool: Pool, span: Span | None, t: float, measure: Literal["allocated", "reserved"]) -> str:
    grown: Counter[str] = Counter()
    for move in pool.between(span.start, min(t, span.end or t)) if span else ():
        grown[move.subtest or ""] += max(0, getattr(move.after, measure) - getattr(move.before, measure))
    name, amount = next(iter(grown.most_common(1)), ("", 0))
    return (
        f"in {span.name}, {size(amount)} was taken in or just before the subtest ({name})"
        if span and name and amount
        else ""
    )


def for_live(holding: Holding, pool: Pool, worker: Worker) -> Holding:
    if holding.share != "leak":
        return holding
    holding = holding._replace(note=subtest_note(pool, holding.span, worker.last_mark_at, "allocated"))
    if not holding.failed:
        return holding
    return holding._replace(
        remedy=AdviceStep(
            f"Fix {holding.name} first: it failed, and its traceback keeps its tensors until Python's collector runs.",
            "If they stay once it passes, look for a global or a cache.",
        )
    )


def for_cache(holding: Holding, pool: Pool, victim: Span | None, in_sibling: bool = False) -> AdviceStep:
    if pool.opened.library == "jax":
        return AdviceStep(
            "Set XLA_PYTHON_CLIENT_PREALLOCATE=false, or lower XLA_PYTHON_CLIENT_MEM_FRACTION.",
            "JAX takes 75% of the GPU when it is first used, and never gives memory back.",
        )
    when = "once this test has freed its large tensors" if holding.span is victim else "at the start of this test"
    when = f"after {holding.name}, or in every test's teardown" if in_sibling else when
    return AdviceStep(
        f"Call torch.{pool.opened.backend}.empty_cache() {when}.",
        "PyTorch keeps freed memory for itself, where no other process or library can get at it.",
    )


def for_fragmentation(holding: Holding, pool: Pool) -> AdviceStep | str:
    if pool.opened.library == "jax":
        return "Set XLA_PYTHON_CLIENT_ALLOCATOR=platform, which is slower but keeps no pool, or free arrays sooner."
    pinner = f"Or free the small tensors that {holding.name} keeps: they pin the large blocks that they were cut from."
    if pool.opened.expandable or pool.opened.backend != "cuda":
        return AdviceStep("Release CUDA graphs and side streams, whose pools no other request can use.", pinner)
    return AdviceStep("Set PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True in the job's environment.", pinner)


def for_cap(setter: Span | None, pool: Pool | None, victim: Span | None) -> str:
    if pool and pool.opened.library == "jax":
        return "Raise XLA_PYTHON_CLIENT_MEM_FRACTION: JAX uses no more than that part of the GPU, 0.75 by default."
    call = "torch.cuda.set_per_process_memory_fraction"
    if setter is None:
        return f"Raise the cap: it comes from per_process_memory_fraction in PYTORCH_CUDA_ALLOC_CONF, or from {call}()."
    if setter.type == "harness":
        return f"Raise the fraction given to {call}() outside any test: look in conftest.py and in imports."
    if setter.type == "test" and setter is not victim:
        return f"Make {setter.name} restore the cap that it lowers: call {call}(1.0) in its teardown."
    return f"Raise the fraction that {setter.name} gives to {call}()."


def for_neighbour(pid: int, tenant: GpuTenant | None) -> str:
    apart = "give each job a GPU of its own with CUDA_VISIBLE_DEVICES"
    origin = tenant.origin if tenant else None
    if tenant is None or origin is None:
        return f"End pid {pid} if it is a leftover, or {apart}."
    if tenant.job_is_running:
        return f"Run one such job at a time, or {apart}."
    return f"End pid {pid}, which that job left behind." + (
        f" Make {origin.starter} stop what it starts." * bool(origin.starter)
    )
