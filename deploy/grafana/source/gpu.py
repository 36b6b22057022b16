"""Every device: how full, how busy, and what has gone wrong with it."""

from typing import Any

import links
import panels
from panels import MACHINE, Column
from queries import either, highest, matching, per_step, tagged

MACHINES = matching("instance")
_DEVICE = [MACHINE, Column("uuid", "Device"), Column("model", "Model")]
_LEGEND = "{{instance}} {{uuid}}"
_SHOWN = 16


def _series(name: str) -> str:
    return f"civitals_{name}{{{MACHINES}}}"


def _whole_range(function: str, name: str) -> str:
    return f"{function}({_series(name)}[$__range] @ end())"


def _per_device() -> list[panels.Panel]:
    used, capacity, busy = "gpu_peak_memory_bytes", "gpu_memory_capacity_bytes", "gpu_utilization_ratio"
    fullness = f"{_whole_range('max_over_time', used)} / {_whole_range('max_over_time', capacity)}"
    return [
        panels.graph(
            "Memory used",
            f"The peak, as a part of the device's memory, for the {_SHOWN} fullest. Choose machines to see others.",
            "percentunit",
            {_LEGEND: highest(_SHOWN, f"{per_step(_series(used))} / {per_step(_series(capacity))}", fullness)},
            links.OF_A_SERIES,
        ),
        panels.graph(
            "Utilisation",
            f"The part of the time in which a kernel ran, for the {_SHOWN} busiest.",
            "percentunit",
            {_LEGEND: highest(_SHOWN, per_step(_series(busy)), _whole_range("avg_over_time", busy))},
            links.OF_A_SERIES,
        ),
    ]


def _waste() -> list[panels.Panel]:
    occupied = f"min_over_time({_series('gpu_processes')}[10m]) > 0"
    idle = f"max_over_time({_series('gpu_utilization_ratio')}[10m]) < 0.05"
    return [
        panels.rows(
            "Idle but occupied",
            "Devices that always had a process, and were never 5% busy, in the samples of the last ten minutes.",
            "bytes",
            f"topk(50, {_series('gpu_memory_used_bytes')} and ({occupied}) and ({idle}))",
            [Column("Value", "Used"), *_DEVICE],
        ),
        panels.rows(
            "Held outside any job",
            "By processes of no running job, such as those that an earlier one left. The next job has that much less.",
            "bytes",
            f"topk(50, {_series('gpu_memory_outside_jobs_bytes')} > 0)",
            [Column("Value", "Held"), *_DEVICE],
        ),
    ]


def _allocators() -> list[panels.Panel]:
    def of_machines(expression: str) -> str:
        return f"sum by (instance) ({expression})"

    reserved, allocated = "allocator_reserved_bytes", "allocator_allocated_bytes"
    cache = of_machines(f"{per_step(_series(reserved))} - {per_step(_series(allocated))}")
    retries = "allocator_retries_total"
    return [
        panels.graph(
            "Allocator caches",
            "Reserved less allocated: free for its own process, and for no other. "
            f"The {_SHOWN} machines that reserve the most.",
            "bytes",
            {"{{instance}}": highest(_SHOWN, cache, of_machines(_whole_range("max_over_time", reserved)))},
            links.OF_A_SERIES,
        ),
        panels.graph(
            "Allocator retries",
            "How often the current jobs' allocators have had to empty their cache, which stalls the device and comes "
            f"before an OOM. The {_SHOWN} machines with the most.",
            "short",
            {
                "{{instance}}": highest(
                    _SHOWN, of_machines(per_step(_series(retries))), of_machines(_whole_range("max_over_time", retries))
                )
            },
            links.OF_A_SERIES,
        ),
    ]


def _faults() -> panels.Panel:
    device = "instance, uuid, model"
    xids = f"max by ({device}) (round(increase({_series('gpu_xid_errors_total')}[$__range]))) > 0"
    lost = f"count by ({device}) (min_over_time({_series('gpu_up')}[$__range]) == 0)"
    return panels.rows(
        "Device faults",
        "What the driver reported, whether or not a job was hit. No rows is good.",
        "short",
        f"topk(50, {either(tagged(xids, 'fault', 'Xid errors'), tagged(lost, 'fault', 'lost by the driver'))})",
        [Column("Value", "Count"), Column("fault", "Fault"), *_DEVICE],
        24,
        6,
    )


def build() -> Any:
    on_gpus = f'{MACHINES}, kind=~"gpu_oom|gpu_fault|allocator_pressure"', f'{MACHINES}, cause="gpu_memory"'
    return panels.page(
        "gpu",
        "GPU",
        "GPU memory, idle devices, allocator pressure and faults.",
        [panels.choice("instance", "Machine", "civitals_gpu_up")],
        [
            panels.findings_table("GPU findings", "OOMs, faults, allocator pressure and leaks.", *on_gpus, height=8),
            *_per_device(),
            *_waste(),
            *_allocators(),
            _faults(),
        ],
    )
