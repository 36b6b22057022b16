"""What the GPU scenarios are made of. Sizes are fractions of the device, so that they fit any card."""

import ctypes
import os
import sys
import time

MIB = 1 << 20
FIXED = bool(os.environ.get("SCENARIO_FIXED"))  # the verdict's advice has been followed


def share(fraction, device=0):
    import torch

    return int(fraction * torch.cuda.get_device_properties(device).total_memory) // (2 * MIB) * (2 * MIB)


def tensor(fraction, device=0):
    return of_bytes(share(fraction, device), device)


def of_bytes(size, device=0):
    import torch

    return torch.empty(size, dtype=torch.uint8, device=f"cuda:{device}")


def array(fraction):
    """JAX's, in pieces: each passes through the host's memory."""
    import jax
    import numpy

    piece = numpy.zeros(int(_capacity_by_jax() * fraction / 16), numpy.uint8)
    return [jax.device_put(piece).block_until_ready() for _ in range(16)]


def _capacity_by_jax():
    import jax

    return jax.devices()[0].memory_stats()["bytes_limit"] / float(
        os.environ.get("XLA_PYTHON_CLIENT_MEM_FRACTION", 0.75)
    )


def raw(fraction):
    """Straight from the driver, as a library with an allocator of its own takes it."""
    cuda, context, total, address = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p(), ctypes.c_size_t(), ctypes.c_uint64()
    cuda.cuInit(0)
    cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
    cuda.cuCtxSetCurrent(context)
    cuda.cuDeviceTotalMem_v2(ctypes.byref(total), 0)
    if status := cuda.cuMemAlloc_v2(ctypes.byref(address), ctypes.c_size_t(int(fraction * total.value))):
        name = ctypes.c_char_p()
        cuda.cuGetErrorName(status, ctypes.byref(name))
        raise RuntimeError(f"Call to cuMemAlloc results in {name.value.decode()}")
    return address


def be_seen():
    """Returns once the agent has taken a whole poll. Only the fake NVML can tell."""
    state = os.environ.get("FAKE_GPU")
    if state is None or os.path.exists(f"{state}/no-driver"):
        time.sleep(1)
        return
    before = os.path.getsize(f"{state}/polls")
    while os.path.getsize(f"{state}/polls") < before + 2:
        time.sleep(0.02)


def break_the_context():
    import torch

    kept = of_bytes(1)
    if "FAKE_GPU" in os.environ:
        ctypes.CDLL("libcuda.so.1").fake_gpu_illegal_access()
    else:
        kept[torch.tensor([10**9], device="cuda")]
    torch.cuda.synchronize()


def child(code):
    """The command for a Python child that can use these props."""
    here = os.path.dirname(__file__)
    return [sys.executable, "-c", f"import sys, time; sys.path.insert(0, {here!r}); from gpu_props import *; {code}"]
