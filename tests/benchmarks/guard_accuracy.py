"""The guards: 200 runs with limits near the tests' figures, and in the guest the fastest growth that `auto` catches.

Give `near_limits`, `fastest_growth` or `at_full_speed` to run only that part.
"""

import contextlib
import random
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import measuring  # noqa: F401 - for the rigs

from rigs import MIB, guest
from rigs.machine import PYTEST as IN_THE_GUEST
from rigs.machine import Machine
from rigs.product import PYTEST, Product

RUNS, SECONDS, MEGABYTES = 200, 0.2, 30
NEAR = """
import time, unittest
class Near(unittest.TestCase):
    pass
def case(seconds, megabytes):
    def test(self):
        began, data = time.monotonic(), b"x" * int(megabytes * 2**20)
        time.sleep(max(0, began + seconds - time.monotonic()))
    return test
for number, figures in enumerate({figures}):
    setattr(Near, f"test_{{number:02}}", case(*figures))
"""
GROWS = """
import os, time
def test_grows():
    step, pause, kept = int(os.environ["STEP"]) << 20, float(os.environ["PAUSE"]), []
    while len(kept) * step < 700 << 20:
        kept.append(b"x" * step)
        time.sleep(pause)
def test_after(): pass
"""
STAND_IN = """
from civitals.monitor.run.memory_room import MemoryRoom, Room
from civitals.monitor.run.process_sizes import ProcessSizes
sizes = ProcessSizes()
MemoryRoom.rooms = lambda self: [Room((512 << 20) - sizes.total(sizes.members().values()), 512 << 20, "/job", 0)]
"""


def one_run(seed):
    """Each test is within a tenth of a limit, or for time up to twice it, and a trivial one follows it."""
    chance = random.Random(seed)
    near = [(SECONDS * chance.uniform(0.9, 2), 1) for _ in range(3)]
    near += [(0.08, MEGABYTES * chance.uniform(0.9, 1.1)) for _ in range(3)]
    figures = [each for test in chance.sample(near, len(near)) for each in (test, (0.01, 0))]
    command = ([sys.executable, "-m", "unittest"], PYTEST, PYTEST, [*PYTEST, "-n2"])[seed % 4]
    with tempfile.TemporaryDirectory() as folder:
        civitals = Product(Path(folder))
        civitals.write("test_it.py", NEAR.format(figures=figures))
        flags = ["--test-timeout", str(SECONDS), "--test-memory", f"{MEGABYTES}MiB"]
        report = civitals.run(*command, flags=flags).report
    found, ended = Counter(missing=len(figures) - len(report["tests"])), {it["test"] for it in report.get("events", ())}
    for test in report["tests"]:
        seconds, megabytes = figures[int(test["id"][-2:])]
        is_over = max(seconds, test["duration_seconds"]) >= SECONDS or megabytes > MEGABYTES
        is_ended = test["outcome"] != "passed"
        is_wrong = is_ended != (test["id"] in ended) or (is_ended and not is_over)
        found["wrong" if is_wrong else "ended" if is_ended else "over, and passed" if is_over else "within"] += 1
        if is_wrong:
            print(f"seed {seed}: {test}, planned as {seconds:.3f} s and {megabytes:.1f} MiB")
    return found


def near_limits():
    with ThreadPoolExecutor(2) as pool:
        total = sum(pool.map(one_run, range(RUNS)), Counter())
    print(f"{RUNS} runs:", ", ".join(f"{total[each]} {each}" for each in ("within", "ended", "over, and passed")))
    print(f"{total['wrong']} ended wrongly, {total['missing']} never ran")


def fastest_growth():
    with tempfile.TemporaryDirectory() as folder, guest.boot(Path(folder), 2) as shell:
        machine = Machine(shell, 2, False)
        machine.write("/var/tmp/grows/test_it.py", GROWS)
        for step, pause in ((1, 0.01), (1, 0), (8, 0), (32, 0), (600, 0)):
            command = f"env STEP={step} PAUSE={pause} {IN_THE_GUEST} -p no:cacheprovider /var/tmp/grows"
            with contextlib.redirect_stdout(None):
                report = machine.run(command, flags="--test-memory auto", limit=512).report
            describe("the guest", step, report)


def at_full_speed():
    """The guest is emulated, and so is slow to take memory. Here nothing enforces the limit."""
    for step in (1, 1, 1, 8, 8, 8, 32, 32, 32, 600):
        with tempfile.TemporaryDirectory() as folder:
            civitals = Product(Path(folder))
            civitals.write("test_it.py", GROWS)
            options = {"flags": ["--test-memory", "auto"], "env": {"STEP": str(step), "PAUSE": "0"}}
            describe("a stand-in limit", step, civitals.run_with_a_fault(STAND_IN, *PYTEST, **options).report)


def describe(where, step, report):
    test = report["tests"][0]
    rate = test["memory_growth_bytes"] / MIB / (report.finding["at_seconds"] - test["at_seconds"])
    result = "one failed test" if report["tests"][1:] else f"the run was lost ({report.finding['kind']})"
    peak = report["job"]["peak_memory_bytes"] / MIB
    print(f"{where}, steps of {step} MiB, {rate:.0f} MiB/s: {result}, at {peak:.0f} of 512 MiB", flush=True)


if __name__ == "__main__":
    for part in (near_limits, fastest_growth, at_full_speed):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
