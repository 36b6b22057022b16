"""What the probes are told before the tests: which are heavy, and how many workers there is room for."""

from typing import NamedTuple

from civitals.monitor.history import demand
from civitals.monitor.model.history import Run
from civitals.monitor.model.units import MIB

_LIGHT = 0.005  # of the capacity; a test that needs less never waits
_LEAST_HEAVY = 4 * MIB
_MARGIN = 1.05
_ALONE = 1 << 60


class Needs(NamedTuple):
    """The probe's `FitHooks` reads this. Each need is RAM, GPU memory and seconds."""

    tests: dict[str, tuple[int, int, float]]
    families: dict[str, tuple[int, int, float]]  # for a new case of a parametrized test
    fixtures: dict[str, tuple[int, int, float]]
    light: tuple[int, int]
    workers: int


def needs_within(memory: int, gpu_memory: int | None, runs: list[Run]) -> Needs:
    known = demand.needs_of(runs)
    light = max(_LEAST_HEAVY, int(_LIGHT * memory)), max(_LEAST_HEAVY, int(_LIGHT * (gpu_memory or _ALONE)))
    tests, families = {}, dict[str, tuple[int, int, float]]()
    for name, need in known.items():
        ram, gpu = int(need.memory * _MARGIN), int(need.gpu_memory * _MARGIN) * bool(gpu_memory)
        if ram >= light[0] or gpu >= light[1] or not need.is_complete:
            if not need.is_complete:  # what it had when it was killed says little
                ram, gpu = _ALONE, _ALONE * bool(gpu_memory)
            tests[name] = ram, gpu, need.seconds
            if "[" in name:
                others = families.get(name.partition("[")[0], (0, 0, 0.0))
                families[name.partition("[")[0]] = (
                    max(ram, others[0]),
                    max(gpu, others[1]),
                    max(need.seconds, others[2]),
                )
    tests |= {each: (0, 0, 0.0) for each in known.keys() - tests.keys() if each.partition("[")[0] in families}
    fixtures = {
        each.name: (int(each.memory_growth_bytes * _MARGIN), 0, each.duration_seconds)
        for each in demand.shared_of(runs)
        if each.type == "fixture" and each.memory_growth_bytes >= MIB
    }
    room = memory - demand.room_for_civitals(len(known))
    workers = demand.memory_demand(runs, known).most_workers(room, at_once=1)
    if gpu_memory and (on_gpu := demand.gpu_demand(runs, known)):
        workers = min(workers, on_gpu.most_workers(gpu_memory, at_once=1))
    return Needs(tests, families, fixtures, light, max(1, workers))
