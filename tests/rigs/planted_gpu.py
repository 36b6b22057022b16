"""Generates a suite from a seed that runs out of GPU memory for one planted reason, among decoys."""

import random
import re
from typing import NamedTuple

from rigs.gpu import FakeGpu
from rigs.gpu_bench import GpuBench

PREAMBLE = """
import gc, subprocess, time, unittest, pytest, torch
from gpu_props import child, of_bytes, share, tensor
KEPT, LENT = [], []
class Cycle:
    def __init__(self, size): self.weights, self.me = tensor(size), self
"""
# By what is planted: the cause, and the culprit's code. `{n}` is its name, and `{size}` its part of the device.
CULPRITS = {
    "greedy": ("test", ""),
    "global": ("leak", "def {n}(): KEPT.append(tensor({size}))"),
    "family": ("leak", "@pytest.mark.parametrize('i', range(40))\ndef {n}(i): KEPT.append(tensor({size} / 40))"),
    "traceback": ("leak", "def {n}():\n x = tensor({size})\n assert not len(x)"),
    "cycle": ("leak", "def {n}(): gc.collect(); Cycle({size})"),
    "fixture": (
        "fixture",
        "@pytest.fixture(scope='session')\ndef {n}(): return tensor({size})\ndef test_user({n}): pass",
    ),
    "cache": ("cache", "def {n}(): torch.cuda.empty_cache(); tensor({size})"),
    "pins": (
        "fragmentation",
        "def {n}():\n torch.cuda.empty_cache(); [tensor({size} / 8) for _ in range(8)]; rest = []\n"
        " for _ in range(8): KEPT.append(of_bytes(2 << 20)); rest.append(of_bytes(share({size} / 8) - (2 << 20)))",
    ),
    "cap": ("cap", "def {n}(): torch.cuda.empty_cache(); torch.cuda.set_per_process_memory_fraction(0.2)"),
}
HARMLESS = (
    "def {n}(): tensor({size})",
    "def {n}(): [tensor({size} / 5) for _ in range(5)]",
    "def {n}(): tensor({size}); torch.cuda.reset_peak_memory_stats(); torch.cuda.reset_accumulated_memory_stats()",
    "def {n}(subtests):\n for i in (1, 3):\n  with subtests.test(i=i): tensor({size} / i)",
    "def {n}(): time.sleep(0.3)",
    "def {n}(): assert tensor({size}) is None",
)
# These would undo some culprits' work, or take a part in it.
MEDDLING = (
    "def {n}(): KEPT.append(tensor(0.01))",
    "def {n}(): LENT.append(tensor({size} / 2))\ndef {n}_returns(): LENT.clear()",
    "def {n}(): Cycle({size} / 2)\ndef {n}_collects(): gc.collect()",
    "def {n}():\n with pytest.raises(torch.OutOfMemoryError): tensor(3)",
    "def {n}(): torch.cuda.empty_cache()",
    "class Test{n}(unittest.TestCase):\n @classmethod\n def setUpClass(cls): cls.model = tensor({size})\n"
    " @classmethod\n def tearDownClass(cls): del cls.model\n def test_it(self): pass",
)
VICTIMS = (
    "def {n}(): tensor({size})",
    "def {n}(): [tensor({size} / 3) for _ in range(3)]",
    "def {n}():\n first = tensor({size} / 4)\n second = tensor({size} * 3 / 4)",
    "@pytest.fixture\ndef data(): return tensor({size})\ndef {n}(data): pass",
)
IN_A_CHILD = "def {n}(): subprocess.run(child('tensor({size})'), check=True, capture_output=True)"


class Plan(NamedTuple):
    source: str
    capacity_mib: int
    cause: str
    culprit: str
    victim: str


def plan(seed):
    chance, planted = random.Random(seed), list(CULPRITS)[seed % len(CULPRITS)]
    (cause, code), held = CULPRITS[planted], chance.uniform(0.58, 0.75)
    names = (f"test_{number}" for number in chance.sample(range(1000, 9999), 40))
    culprit, victim = next(names), next(names)
    culprit = culprit.replace("test_", "fixture_") if planted == "fixture" else culprit

    def decoys(styles, most, largest):
        chosen = chance.choices(styles, k=chance.randint(0, most))
        return [each.format(n=next(names), size=round(chance.uniform(0.01, largest), 3)) for each in chosen]

    after = {"traceback": (), "cycle": HARMLESS[:3], "cache": HARMLESS[:5], "pins": HARMLESS[4:5]}
    styles = after.get(planted, HARMLESS + MEDDLING)
    asked = chance.uniform(1.05, 1.6) if planted == "greedy" else chance.uniform(1.02 - held, held - 0.1)
    style = IN_A_CHILD if planted == "cache" else VICTIMS[0] if planted == "pins" else chance.choice(VICTIMS)
    parts = [
        PREAMBLE,
        *decoys(HARMLESS + MEDDLING, 8, 0.3),
        "def test_settles(): gc.collect()",
        code.format(n=culprit, size=round(held, 3)),
        *(decoys(styles, 5, 0.08) if styles else ()),
        style.format(n=victim, size=round(asked, 3)),
    ]
    capacity = chance.choice((8192, 16384, 24576, 81920))
    return Plan("\n".join(parts), capacity, cause, victim if planted == "greedy" else culprit, victim)


def judge(civitals, seed):
    """`right`, `unknown`, `wrong`, or `undecided` if the planned victim was not the first to run out."""
    planned = plan(seed)
    civitals.env |= FakeGpu(civitals.folder / "gpu", [planned.capacity_mib]).env | {"COLUMNS": "300"}
    bench = GpuBench(civitals, update_recordings=False)
    bench.write(planned.source)
    result = civitals.finish(bench.start("-rfE", cwd=civitals.folder))
    hit = re.findall(r"::(\w+)\S* - (?:torch.OutOfMemory|subprocess.CalledProcess)", result.out.decode())
    if hit != [planned.victim]:
        return "undecided"
    verdicts = result.report.verdicts
    if verdicts == [("gpu_oom", "unknown", planned.victim)]:
        return "unknown"
    right = (
        verdicts == [("gpu_oom", planned.cause, planned.victim)] and result.report.contributors[0] == planned.culprit
    )
    return "right" if right else "wrong"
