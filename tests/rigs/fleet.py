"""A small fleet with everything wrong in it. Prometheus scrapes its agents, and they push to VictoriaMetrics too.

cpu-1 and gpu-1 are real daemons, the second on a fake GPU. Cgroups exist only in the guest, so guest-1 to guest-3
replay its recordings through the real exporters. Each server also gets two jobs of runners that have no daemon.
"""

import contextlib
import time
from types import SimpleNamespace

from msgspec.structs import replace

from civitals.exporters import metrics_server
from civitals.monitor.cli.config import RemoteWrite
from civitals.monitor.cli.remote_write import receiver_for, start_pushing
from civitals.monitor.model.agent_status import UnclaimedKill
from rigs import SCENARIOS, replay, wait_for
from rigs.gpu import FakeGpu
from rigs.gpu_bench import GpuBench
from rigs.product import COMMAND, PYTEST, Product
from rigs.prometheus import Prometheus, VictoriaMetrics, free_address
from rigs.providers import JOBS

ODD_NAME = 'unit (py3.12, "a\\b") [1/2] $x|y'
_REFUSED = {"SCENARIO_RLIMIT": "RLIMIT_AS"}
_REPLAYED_TICKS_A_SECOND = 15
_CACHES = """
import time
from gpu_props import be_seen, tensor
def test_fills_the_cache():
    tensor(0.25, device=3)
    be_seen()
def test_waits():
    time.sleep(600)
"""
_TAKES_TURNS = """
import time, pytest
@pytest.mark.parametrize("case", "ab")
def test_heavy(case):
    data = b"x" * (30 << 20)
    time.sleep(1)
"""


def _job(name, repository="acme/photos"):
    return JOBS["github"] | {"CIVITALS_NAME": name, "GITHUB_REPOSITORY": repository}


def _machine(stack, folder, name, server):
    (folder / name).mkdir()
    machine = stack.enter_context(contextlib.closing(Product(folder / name)))
    pushing = {"URL": server.write_url, "INTERVAL": "1s", "LABELS": f"instance={name}"}
    machine.env |= {f"CIVITALS_REMOTE_WRITE_{key}": value for key, value in pushing.items()}
    return machine


class _Replayer:
    """It stays at the first tick until it is started."""

    def __init__(self, stack, recording, instance, server, **identity):
        self._statuses, self.started = replay.statuses(recording, runner=instance, **identity), None
        self.unclaimed = []
        self.address = f"127.0.0.1:{metrics_server.serve('127.0.0.1', 0, self.status, lambda: None, None)}"
        config = RemoteWrite(server.write_url, 1.0, (("instance", instance),))
        stack.callback(start_pushing(config, receiver_for(config), self.status, print).flush, 60, last=True)

    def status(self):
        tick = int((time.monotonic() - self.started) * _REPLAYED_TICKS_A_SECOND) if self.started else 0
        status = self._statuses[min(tick, len(self._statuses) - 1)]
        return replace(status, unclaimed_kills=self.unclaimed[:], unclaimed_kill_count=len(self.unclaimed))


@contextlib.contextmanager
def fleet(folder):
    with contextlib.ExitStack() as stack:
        servers, start = stack.enter_context(contextlib.closing(Product(folder))), time.time() - 2
        victoria = VictoriaMetrics(servers)
        cpu, gpu = (_machine(stack, folder, name, victoria) for name in ("cpu-1", "gpu-1"))
        devices = FakeGpu(folder / "devices", (1024,) * 4)
        gpu.env |= devices.env
        devices.flag("utilization-0", 60)
        _hold_a_device(gpu)
        agents = {
            "cpu-1": cpu.daemon(env={"CIVITALS_STALL_AFTER": "1s"}),
            "gpu-1": gpu.daemon(),
            "guest-1": _Replayer(
                stack,
                "memory/earlier_test_leaks-cgroup-v2",
                "guest-1",
                victoria,
                moved=("m2_leak.py", "memory/earlier_test_leaks.py"),
                name="killed",
                repository="acme/guest",
            ),
            "guest-2": _Replayer(stack, "time/thrashing-cgroup-v2", "guest-2", victoria, name="thrashes"),
            "guest-3": _Replayer(stack, "time/too_many_threads-cgroup-v2", "guest-3", victoria, name="quota"),
        }
        prometheus = Prometheus(servers, gone=free_address(), **{name: each.address for name, each in agents.items()})
        prometheus.wait_for("count(civitals_gpu_xid_errors_total) == 4")
        for number in "123":
            agents[f"guest-{number}"].started = time.monotonic()

        deadlock = [*PYTEST, "time/deadlock.py::test_quick", "time/deadlock.py::test_deadlock"]
        cpu.spawn([COMMAND, "run", "--", *deadlock], cwd=SCENARIOS, env=_job("hangs"))
        cpu.spawn([COMMAND, "run", "--", "sleep", "600"], env=_job("sleeps"))
        cpu.scenario("memory/earlier_test_leaks.py", env=_job("unit") | _REFUSED)
        late = cpu.spawn([COMMAND, "run", "--timeout", "9s", "--", *deadlock], cwd=SCENARIOS, env=_job("late"))
        bench = GpuBench(gpu, update_recordings=False)
        bench.run("gpu/allocator_retries.py", env=_job("retries", "acme/models"))
        bench.write(_CACHES)
        gpu.spawn([COMMAND, "run", "--", bench.python, "-m", "pytest"], env=_job("caches", "acme/models"))

        cpu.write("turns/test_turns.py", _TAKES_TURNS)
        for more in [], ["-n2"]:
            cpu.run(*PYTEST, *more, flags=["--fit", "100MiB"], cwd=cpu.folder / "turns", env=_job("turns"))

        victoria.stop()
        outage = [time.time()]
        cpu.scenario("memory/earlier_test_leaks.py", env=_job(ODD_NAME) | _REFUSED)
        bench.run("gpu/earlier_test_leaks.py", env=_job("train", "acme/models"))
        outage.append(time.time())
        victoria.start()

        for server in (prometheus, victoria):
            server.wait_for('civitals_host_unclaimed_oom_kills_total{instance="guest-3"} == 0')
        agents["guest-3"].unclaimed = [
            UnclaimedKill(*each, time.time()) for each in (("java", "search"), ("rsync", ""))
        ]
        devices.xid(2, 48)
        assert cpu.finish(late).code == 124
        for number, server in enumerate((prometheus, victoria)):
            _run_without_a_daemon(stack, folder / f"for-{number}", server)
        victoria.wait_for("civitals_gpu_xid_errors_total > 0")
        devices.flag("lost-2")
        wait_for(lambda: agents["gpu-1"].series("civitals_gpu_up", uuid=devices.uuids[2])[0].value == 0)
        for server in (prometheus, victoria):
            server.wait_for("civitals_host_unclaimed_oom_kills_total == 2")
            server.wait_for('civitals_test_stalled_seconds{job_name="hangs"}')
            server.wait_for('civitals_allocator_reserved_bytes{job_name="caches"} > 0')
            server.wait_for('count(civitals_finding_timestamp_seconds{instance=~"guest-."}) == 3')
        end = int(time.time()) + 2
        for server in (prometheus, victoria):  # until every agent has reported after the end
            server.wait_for(f"count(timestamp(civitals_host_cpus{{instance=~'.*-.'}}) > {end + 1}) == {len(agents)}")
        yield SimpleNamespace(
            scraped=prometheus, pushed=victoria, start=start, end=end, outage=outage, uuids=devices.uuids
        )


def _hold_a_device(gpu):
    code = "from gpu_props import *; raw(0.5); print(flush=True); time.sleep(600)"
    gpu.spawn([PYTEST[0], "-c", code], cwd=SCENARIOS, env={"CUDA_VISIBLE_DEVICES": "1"}).stdout.readline()


def _run_without_a_daemon(stack, folder, server):
    """One job runs out of memory and ends. The other's machine is pulled away."""
    folder.mkdir()
    _machine(stack, folder, "brief", server).scenario("memory/one_test_too_large.py", env=_job("brief") | _REFUSED)
    doomed = _machine(stack, folder, "reclaimed", server).start("sleep", "600", env=_job("reclaimed"))
    server.wait_for('max_over_time(civitals_job_status{job_name="reclaimed"}[1m])')
    doomed.kill()
