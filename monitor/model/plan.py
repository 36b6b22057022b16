"""What `civitals plan` says. Its JSON form is public."""

from typing import Literal

from msgspec import Struct

Resource = Literal["memory", "gpu_memory", "cpus", "tests"]


class Heavy(Struct):
    type: Literal["test", "fixture", "import"]
    name: str
    measure: Literal["memory", "gpu_memory"]
    amount: int
    in_every_worker: bool


class Machine(Struct):
    """`None` is no limit."""

    memory_bytes: int | None
    gpu_memory_bytes: int | None
    cpus: int | None
    time_limit_seconds: float | None


class Plan(Struct):
    workers: int  # 0 if not even one fits; the figures are then those of one
    peak_memory_bytes: int | None
    gpu_peak_bytes: int | None
    duration_seconds: float  # of the whole suite
    shards: int | None  # `None` if no number of them meets the time limit
    shard_seconds: float | None  # of the slowest
    heavy_tests: list[Heavy]
    limited_by: Resource
    workers_with_fit: int
    machine: Machine
    jobs: list[str]
    tests: int
    notes: list[str]
