"""A large run, of which only the tests that a comparison needs are unpacked."""

from collections.abc import Collection, Iterable

import msgspec
from msgspec.structs import replace

from civitals.monitor.history.noise import FOR_A_DIFF
from civitals.monitor.model.history import Figures, Run
from civitals.monitor.model.packed import PackedTests, pack, unpack

# Less than this is no regression, nor a lazy load that would explain one.
_BYTES, _SECONDS = FOR_A_DIFF.least_bytes / 2, FOR_A_DIFF.least_seconds / 2
_LEAST = {"growth": _BYTES, "gpu_growth": _BYTES, "seconds": _SECONDS, "was_cut_short": 0}
_SAMPLED_BLOCKS = 16  # for what is typical, such as the machine's pace
_decoder = msgspec.msgpack.Decoder(dict[str, Figures])
_names_decoder, _figures_decoder = msgspec.msgpack.Decoder(dict[str, msgspec.Raw]), msgspec.msgpack.Decoder(Figures)


def by_id(tests: Iterable[tuple[str, Figures]], found: dict[str, Figures]) -> dict[str, Figures]:
    """Adds them to `found`."""
    for name, figures in tests:
        found[name] = _together(found[name], figures) if name in found else figures
    return found


def _together(first: Figures, later: Figures) -> Figures:
    """A rerun replaces a failure. Two steps may run one test at two sizes, and the smaller must not set the norm."""
    if not first.outcome == later.outcome == "passed":
        return first if later.outcome == "skipped" else later
    longer = max(later, first, key=lambda each: each.seconds or 0)
    larger = max(later, first, key=lambda each: each.growth or 0)
    gpu = max(later, first, key=lambda each: each.gpu_growth or 0)
    on_gpus = {name: getattr(gpu, name) for name in Figures.__struct_fields__ if name.startswith("gpu_")}
    return replace(larger, seconds=longer.seconds, **on_gpus)


def packed_figures(ids: list[str], figures: list[Figures]) -> bytes:
    return pack(by_id(zip(ids, figures, strict=True), {}))


def size_of(run: Run) -> int:
    return run.packed_ids or len(run.tests)


def tests_in_both(one: Run, other: Run) -> float:
    """Of a packed run, the listed tests stand for all."""
    listed = len(one.tests.keys() & other.tests.keys())
    scale = max(size_of(each) / max(1, len(each.tests)) for each in (one, other))
    return min(listed * scale, size_of(one), size_of(other))


def _heavy_in(tests: dict[str, Figures]) -> list[str]:
    return [
        name
        for name, each in tests.items()
        if (each.growth or 0) > _BYTES
        or (each.seconds or 0) > _SECONDS
        or (each.gpu_growth or 0) > _BYTES
        or each.was_cut_short
    ]


def worth_comparing(blocks: list[PackedTests], victims: Collection[str]) -> dict[str, Figures]:
    """The heavy tests, the victims that failed, and a sample."""
    names, every = set(victims), max(1, len(blocks) // _SAMPLED_BLOCKS)
    found: dict[str, Figures] = {}
    for number, block in enumerate(blocks):
        is_sampled, has_heavy = number % every == 0, any(block.most[name] > it for name, it in _LEAST.items())
        if is_sampled or has_heavy or (victims and block.has_failures):
            tests = unpack(block.figures, _decoder)
            names.update(tests if is_sampled else _heavy_in(tests))
            by_id(((name, tests[name]) for name in sorted(tests.keys() & names)), found)
    # A rerun may be in a block that was passed over.
    return found | _figures_of(blocks, {name for name in found if found[name].was_cut_short or name in victims})


def line_up(earlier: Run, now: Run) -> bool:
    """Adds to the `tests` of each what a comparison with the other needs. False if the earlier one is damaged."""
    if now.packed:
        now.tests.update(_figures_of(now.packed, _heavy_in(earlier.tests) - now.tests.keys()))
    try:
        if earlier.packed:
            wanted = {*now.tests, *(each.victim for each in now.troubles if each.victim)}
            earlier.tests.update(_figures_of(earlier.packed, wanted - earlier.tests.keys()))
    except ValueError:
        return False
    return True


def _figures_of(blocks: list[PackedTests], names: set[str]) -> dict[str, Figures]:
    found: dict[str, Figures] = {}
    for block in blocks if names else ():
        tests = unpack(block.figures, _names_decoder)
        by_id(((name, _figures_decoder.decode(tests[name])) for name in sorted(tests.keys() & names)), found)
    return found


def whole(run: Run) -> Run | None:
    """`None` if it is damaged."""
    found: dict[str, Figures] = {}
    try:
        for block in run.packed:
            by_id(unpack(block.figures, _decoder).items(), found)
    except ValueError:
        return None
    found.update((name, each) for name, each in run.tests.items() if each.was_cut_short)
    return replace(run, tests=found, packed=[], packed_ids=0) if run.packed else run
