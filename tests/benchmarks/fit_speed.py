"""--fit at -n 4, against the largest plain -n that passes. The goal is 0.8 of its time.

Four heavy tests lie among light ones, and no two fit together. The tests sleep, as if each worker had a core.
Give `memory` (in the guest), `fake_gpu` or `real_gpu` to run only that part. The last runs only when it is named.
"""

import contextlib
import sys
import tempfile
from pathlib import Path

from measuring import against

from rigs import guest
from rigs.gpu import FakeGpu
from rigs.gpu_bench import GpuBench
from rigs.machine import PYTEST, Machine
from rigs.product import Product

SHAPE = {"SCENARIO_HEAVY_TESTS": "4", "SCENARIO_LIGHT_TESTS": "9"}


def compare(where, run):
    for workers in (4, 3, 2, 0):
        plain = run(workers)
        print(f"{where}, -n {workers}: {plain['job']['status']}", *{each[0] for each in plain.verdicts}, flush=True)
        if plain["job"]["status"] == "passed":
            break
    fitted = run(4, "--fit", "auto")
    seconds, safe = (each["job"]["duration_seconds"] for each in (fitted, plain))
    print(f"{where}, -n 4 --fit auto: {fitted['job']['status']} in {seconds:.0f} s against {safe:.0f} s,", end=" ")
    print(f"{seconds / safe:.2f}x, {against(0.8, seconds / safe)}", flush=True)


def memory(folder):
    with guest.boot(folder, 2) as shell:
        machine = Machine(shell, 2, False)
        shape = " ".join(f"{name}={value}" for name, value in SHAPE.items())
        suite = f"env {shape} SCENARIO_SECONDS=2.5 SCENARIO_ROOM_MIB=300 {PYTEST} memory/heavy_and_light.py"
        earlier = []

        def run(workers, *flags):
            flags = " ".join([*flags, "--baseline", f"{earlier[-1].folder}/report.json"] if flags else [])
            with contextlib.redirect_stdout(None):
                earlier.append(machine.run(f"{suite} -n {workers} --max-worker-restart=0", flags=flags, limit=600))
            return earlier[-1].report

        compare("the guest", run)


def fake_gpu(folder):
    _on_a_gpu("the fake GPU", folder, FakeGpu(folder / "gpu", (16384,)).env)


def real_gpu(folder):
    _on_a_gpu("the GPU", folder, {})


def _on_a_gpu(where, folder, env):
    bench = GpuBench(Product(folder), update_recordings=False)
    env |= SHAPE | {"SCENARIO_SECONDS": "1"}
    compare(where, lambda workers, *flags: bench.run("gpu/heavy_and_light.py", f"-n{workers}", flags=flags, env=env))


if __name__ == "__main__":
    for part in sys.argv[1:] or ("memory", "fake_gpu"):
        with tempfile.TemporaryDirectory() as made:
            {each.__name__: each for each in (memory, fake_gpu, real_gpu)}[part](Path(made))
