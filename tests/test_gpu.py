"""GPU memory through the real pynvml, over a fake driver."""

import ctypes.util
import subprocess

import pytest

from rigs import MIB, REPOSITORY, program, wait_for
from rigs.product import PYTEST

SUITE = """
    import os, pathlib, time

    def hold(device, amount):
        state = pathlib.Path(os.environ["FAKE_NVML"], f"{device}-{os.getpid()}")
        state.write_text(str(amount))
        return state

    def test_cpu_only():
        time.sleep(0.5)

    def test_two_devices():
        held = [hold(0, 300 << 20), hold(1, 200 << 20)]
        while not os.path.exists("go"):
            time.sleep(0.05)
        for state in held:
            state.unlink()

    def test_after():
        hold(0, -1)
        time.sleep(1)
"""


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    folder = tmp_path_factory.mktemp("nvml")
    source = REPOSITORY / "tests/rigs/fake_nvml.c"
    subprocess.run([program("gcc"), "-shared", "-fPIC", "-o", folder / "libnvidia-ml.so.1", source], check=True)
    return folder


@pytest.fixture
def gpu(civitals, library):
    state = civitals.folder / "gpu"
    state.mkdir()
    civitals.env |= {"LD_LIBRARY_PATH": str(library), "FAKE_NVML": str(state)}
    return state


def test_memory_by_device_job_and_test(civitals, gpu):
    (gpu / "0-1").write_text(str(1000 * MIB))  # somebody else's
    civitals.write("test_it.py", SUITE)
    daemon, job = civitals.daemon(), civitals.start(*PYTEST)
    wait_for(lambda: [each.value for each in daemon.series("civitals_job_gpu_memory_bytes")] == [500 * MIB])
    used = {each.labels["uuid"]: each.value for each in daemon.series("civitals_gpu_memory_used_bytes")}
    assert used == {"GPU-fake-0": (256 + 1000 + 300) * MIB}  # the other device's is unknown, not 0
    assert [each.value for each in daemon.series("civitals_gpu_utilization_ratio")] == [0.4]
    civitals.write("go", "")
    result = civitals.finish(job)
    peaks = {name: test["gpu_peak_bytes"] for name, test in result.report.tests.items()}
    assert peaks == {"test_cpu_only": None, "test_two_devices": 500 * MIB, "test_after": None}
    assert "peak GPU memory 500 MiB" in result.err


def test_a_driver_that_hangs_costs_only_gpu_readings(civitals, gpu):
    (gpu / "hang").touch()
    civitals.write("test_it.py", "import time\ndef test_it(): time.sleep(0.5)")
    result = civitals.run(*PYTEST)
    assert result.code == 0
    assert result.report["job"]["cpu_seconds"] > 0
    assert "answer" in result.report["sources"]["nvidia"]


def test_a_library_without_a_driver(civitals, gpu):
    (gpu / "no-driver").touch()
    daemon = civitals.daemon()
    wait_for(lambda: civitals.run("true").report["sources"]["nvidia"] == "NVML: Driver Not Loaded")
    assert [each.value for each in daemon.series("civitals_agent_source_up", source="nvidia")] == [0]


@pytest.mark.skipif(ctypes.util.find_library("nvidia-ml") is not None, reason="this machine has the driver")
def test_no_gpu_is_normal(civitals):
    result = civitals.run("sleep", "0.5")
    assert (result.report["sources"]["nvidia"], result.report["sources"]["processes"]) == ("no NVIDIA driver", "ok")
    assert "NVIDIA" not in result.err
