import pytest

from civitals.monitor import faults
from rigs import guest
from rigs.ci_host import ci_host
from rigs.gpu import FakeGpu
from rigs.gpu_bench import GpuBench, has_real_gpu
from rigs.machine import Machine
from rigs.product import Product

# These start first. The first two each build a rig, side by side.
LONGEST = (
    "test_guest",
    "test_gpu_verdicts",
    "test_guest_containers",
    "test_guest_installed",
    "test_guest_kubernetes",
    "test_guest_action",
    "test_guest_limits",
    "test_gpu_figures",
    "test_dashboards",
)


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="also run the slow tests")
    parser.addoption("--update-recordings", action="store_true", help="save the slow rigs' recordings in tests/data")
    parser.addoption("--update-golden", action="store_true", help="rewrite tests/golden, and what docs/ generates")


def pytest_collection_modifyitems(config, items):
    items.sort(key=lambda item: (*LONGEST, item.path.stem).index(item.path.stem))
    for item in items:
        if item.get_closest_marker("gpu") and "gpu" not in config.getoption("markexpr"):
            item.add_marker(pytest.mark.skip(reason="fills a real GPU: pass -m gpu"))
        if "slow" in item.keywords and not config.getoption("--slow"):
            item.add_marker(pytest.mark.skip(reason="slow: pass --slow"))


@pytest.fixture
def civitals(tmp_path):
    product = Product(tmp_path)
    yield product
    product.close()


@pytest.fixture
def host():
    with ci_host() as made:
        yield made


@pytest.fixture
def fake_gpu(civitals):
    """Two devices of 1 GiB."""
    gpu = FakeGpu(civitals.folder / "gpu", (1024, 1024))
    civitals.env |= gpu.env
    return gpu


@pytest.fixture
def on_fake(civitals, fake_gpu, request):
    return GpuBench(civitals, request.config.getoption("--update-recordings"))


@pytest.fixture(params=[pytest.param("fake", marks=pytest.mark.slow), pytest.param("real", marks=pytest.mark.gpu)])
def on_gpu(civitals, request):
    if request.param == "fake":
        return request.getfixturevalue("on_fake")
    if not has_real_gpu():
        pytest.skip("this machine has no GPU")
    return GpuBench(civitals, update_recordings=False)


def _machine(version, request, tmp_path_factory):
    more_files = getattr(request.module, "files_for_the_guest", dict)()
    with guest.boot(tmp_path_factory.mktemp("guest"), version, more_files) as shell:
        yield Machine(shell, version, request.config.getoption("--update-recordings"))


@pytest.fixture(scope="module")
def v2(request, tmp_path_factory):
    yield from _machine(2, request, tmp_path_factory)


@pytest.fixture(scope="module")
def v1(request, tmp_path_factory):
    yield from _machine(1, request, tmp_path_factory)


@pytest.fixture(params=["v2", "v1"])
def machine(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def daemon(v2):
    """In the guest, as a user of its own, with no capabilities. It may read the journal."""
    v2.sh(
        "rm -rf /var/lib/civitals\n"
        "systemd-run -q -u agent --uid=civitals -p SupplementaryGroups=systemd-journal "
        "-p RuntimeDirectory=civitals -p StateDirectory=civitals "
        "-p StandardError=truncate:/var/tmp/agent.log -E CIVITALS_DATA_DIR=/var/lib/civitals civitals agent"
    )
    v2.wait_for("[ -S /run/civitals/agent.sock ]")
    yield
    v2.sh("systemctl stop agent")


@pytest.fixture(autouse=True)
def _no_guard_hides_a_fault(request):
    """In this process. A test that provokes one is marked `faulty`."""
    before = faults.count
    yield
    assert (faults.count > before) == bool(request.node.get_closest_marker("faulty"))
