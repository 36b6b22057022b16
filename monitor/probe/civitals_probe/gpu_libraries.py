"""The GPU allocators of PyTorch and JAX, found without importing, initialising or changing either.

Their private names are used because the public ones cost several times as much, and are what tests mock.
"""

from __future__ import annotations

import sys
from functools import partial
from types import ModuleType
from typing import Any, Callable, NamedTuple, Optional, Tuple

from . import cuda_driver
from .portable_calls import PortableCalls
from .safe_names import text

Stats = Tuple[Optional[int], ...]  # a `model.gpu_marks.PoolStats`
_MAX_DEVICES = 32
_CAP_IS_FREE_TO_READ = (2, 14)  # in some earlier versions, asking makes that device the current one
_TORCH_BACKENDS = ("cuda", "xpu", "mtia", "npu", "mlu", "musa", "hpu")  # ROCm builds call themselves `cuda` too
_TORCH_SETTINGS = ("PYTORCH_ALLOC_CONF", "PYTORCH_CUDA_ALLOC_CONF", "PYTORCH_HIP_ALLOC_CONF")


class Pool(NamedTuple):
    """One allocator on one device."""

    describe: Callable[[], dict[str, object]]  # the fields of a `model.gpu_marks.PoolOpened`
    read: Callable[[], Stats | None]  # `None` while the process has not touched that device


def _names_in(module: str) -> dict[str, Any]:
    """Nothing for a mock, or for a lazy module, which a look would load."""
    found = sys.modules.get(module)
    return vars(found) if type(found) is ModuleType else {}


def torch_pools() -> list[Pool] | None:
    """`None` until the tests have initialised it."""
    if "torch._C" not in sys.modules:
        return None
    backend = next((each for each in _TORCH_BACKENDS if _names_in(f"torch.{each}").get("_initialized")), None)
    core, module = _names_in("torch._C"), _names_in(f"torch.{backend}")
    if not backend or module.get("_is_in_bad_fork", bool)():
        return None
    count = (core.get(f"_{backend}_getDeviceCount") or core["_accelerator_hooks_device_count"])()
    return [_TorchPool(core, module, backend, index).pool for index in range(min(count, _MAX_DEVICES))]


def release_torch_cache() -> int:
    """Only --fit calls this, since other workers can't use what this one has cached. Returns what it still holds."""
    pools = [each for each in torch_pools() or () if each.read()]
    if pools:
        core = _names_in("torch._C")
        (core.get("_cuda_emptyCache") or core["_accelerator_emptyCache"])()
    return sum((each.read() or (0, 0))[1] or 0 for each in pools)


def torch_device_in_use() -> str | None:
    """Its UUID."""
    return next((str(each.describe().get("uuid", "")) for each in torch_pools() or () if each.read()), None)


class _TorchPool:
    def __init__(self, core: dict[str, Any], module: dict[str, Any], backend: str, index: int) -> None:
        self._module, self._backend, self._index = module, backend, index
        self._stats = core.get(f"_{backend}_memoryStats") or core["_accelerator_getDeviceStats"]
        self._has_context = core.get(f"_{backend}_hasPrimaryContext")
        # cudaMallocAsync would create a context to answer that.
        is_native = core.get(f"_{backend}_getAllocatorBackend", lambda: "native")() == "native"
        self._fraction = core.get(f"_{backend}_getMemoryFraction") if is_native else None
        self._current = core.get(f"_{backend}_getDevice")
        version = str(_names_in("torch.version").get("__version__", "0.0")).split(".")[:2]
        self._cap_is_free = backend == "cuda" and tuple(map(int, version)) >= _CAP_IS_FREE_TO_READ
        self._last_fraction: int | None = None
        self._cap_was_missed = False
        self.pool = Pool(self._describe, self._read)

    def _read(self) -> Stats | None:
        index = self._index
        in_use = self._has_context is None or self._has_context(index)
        if self._fraction and (self._cap_is_free or (in_use and self._current and self._current() == index)):
            self._last_fraction = round(self._fraction(index) * 1e6)
        self._cap_was_missed |= self._last_fraction is None
        if not in_use and self._last_fraction in (None, 1_000_000):
            return None
        stats = self._stats(index)
        allocated, reserved = stats["allocated_bytes"]["all"], stats["reserved_bytes"]["all"]
        if self._has_context is None and not reserved["peak"]:
            return None
        return (
            allocated["current"],
            reserved["current"],
            allocated["peak"],
            reserved["peak"],
            stats["inactive_split_bytes"]["all"]["current"] if "inactive_split_bytes" in stats else None,
            stats["allocation"]["all"]["allocated"] if "allocation" in stats else None,
            allocated["allocated"],
            allocated["freed"],
            stats.get("num_alloc_retries"),
            stats.get("num_ooms"),
            self._last_fraction,
            reserved["freed"],
        )

    def _describe(self) -> dict[str, object]:
        settings = ",".join(PortableCalls.environment.get(name, "") for name in _TORCH_SETTINGS).replace(" ", "")
        fields: dict[str, object] = {
            "library": "torch",
            "backend": self._backend,
            "index": self._index,
            "cap_is_configured": "per_process_memory_fraction" in settings,
            "cap_seen_from_start": not self._cap_was_missed,
            "expandable": "expandable_segments:True" in settings,
        }
        if "_get_device_properties" in self._module:
            device = self._module["_get_device_properties"](self._index)
            fields.update(name=text(device.name, 200), capacity=device.total_memory)
            if hasattr(device, "uuid"):
                fields["uuid"] = text(str(device.uuid), 200)
            if hasattr(device, "pci_bus_id"):
                fields["pci"] = f"{device.pci_domain_id:04x}:{device.pci_bus_id:02x}:{device.pci_device_id:02x}"
        if "uuid" not in fields and self._backend == "cuda":
            fields.update(cuda_driver.identify(self._index))
        return fields


def jax_pools() -> list[Pool] | None:
    """`None` until the tests have initialised a backend for GPUs, which comes after the CPU's."""
    numbers = [device.id for device in _jax_devices()][:_MAX_DEVICES]
    return [Pool(partial(_describe_jax, each), partial(_read_jax, each)) for each in numbers] or None


def _jax_devices() -> list[Any]:
    """Not `jax.devices()`, which initialises them. And not kept: that would undo `jax.clear_backends()`."""
    clients = list(_names_in("jax._src.xla_bridge").get("_backends", {}).values())
    return [device for client in clients if client.platform == "gpu" for device in client.local_devices()]


def _jax_device(number: int) -> Any:
    return next((device for device in _jax_devices() if device.id == number), None)


def _describe_jax(number: int) -> dict[str, object]:
    device = _jax_device(number)
    index = device.local_hardware_id or 0
    fields = {"library": "jax", "backend": "gpu", "index": index, "name": text(device.device_kind, 200)}
    limit = device.memory_stats().get("bytes_limit")
    return {**fields, "limit": limit, "cap_is_configured": True, **cuda_driver.identify(index)}


def _read_jax(number: int) -> Stats | None:
    device = _jax_device(number)
    stats = device and device.memory_stats()
    if not stats:
        return None
    used, peak = stats["bytes_in_use"], stats["peak_bytes_in_use"]
    pool = max(used, stats.get("pool_bytes", 0))
    if not (pool or peak):
        return None
    return used, pool, peak, max(pool, peak, stats.get("peak_pool_bytes", 0)), None, stats.get("num_allocs")
