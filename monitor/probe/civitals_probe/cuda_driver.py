"""Asks a CUDA driver that is loaded already which device a number means. That creates no context."""

from __future__ import annotations

import os
import sys


def identify(index: int) -> dict[str, object]:
    """Its UUID, whatever CUDA_VISIBLE_DEVICES and CUDA_DEVICE_ORDER have made of the numbers."""
    if sys.platform == "win32":
        return {}
    try:
        import ctypes

        driver = ctypes.CDLL("libcuda.so.1", mode=os.RTLD_NOLOAD)
        device, uuid, capacity = ctypes.c_int(), ctypes.create_string_buffer(16), ctypes.c_size_t()
        if driver.cuDeviceGet(ctypes.byref(device), index) or driver.cuDeviceGetUuid_v2(uuid, device):
            return {}
        driver.cuDeviceTotalMem_v2(ctypes.byref(capacity), device)
    except (ImportError, OSError, AttributeError):
        return {}
    digits = uuid.raw.hex()
    groups = (digits[start:end] for start, end in ((0, 8), (8, 12), (12, 16), (16, 20), (20, 32)))
    return {"uuid": "-".join(groups), "capacity": capacity.value or None}
