"""Makes suites that run out of memory for a planted cause, among decoys. Sizes are fractions of the room."""

import random
from dataclasses import dataclass, field

from rigs import SCENARIOS

CAUSES = ("test", "leak", "family", "fixture", "import", "plugin", "thread")
KERNEL_CAUSES = (*CAUSES, "child", "workers")  # an address-space limit is each process's own
_SAFE = 0.86  # nothing before the victim is meant to take more
_VERDICTS = {"family": "leak", "import": "harness", "plugin": "harness", "workers": "parallelism"}
_VERDICTS |= {"thread": "background", "child": "background"}

_HEADER = """\
import gc, subprocess, threading, time
import pytest
from props import MIB, ROOM, block, child, grow

KEPT, LENT = [], {}

def objects(fraction):
    return [bytes(400) + b"%d" % n for n in range(int(fraction * ROOM / 460))]

def pieces(fraction):
    return [b"\\x01" * 30_000 for _ in range(int(fraction * ROOM / 30_100))]
"""
# The suite's own account of what happened, which owes nothing to civitals.
_CONFTEST = """\
import os, resource
import pytest
from props import ROOM, block

ATTACHED = []
LOG = os.open(os.environ["PLANTED_LOG"], os.O_WRONLY | os.O_APPEND | os.O_CREAT)

def pytest_sessionstart(session):
    controller = session.config.pluginmanager.has_plugin("dsession")
    if os.environ.get("SCENARIO_RLIMIT") and not controller:
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + ROOM, resource.RLIM_INFINITY))

def pytest_runtest_setup(item):
    os.write(LOG, f"began {item.name}\\n".encode())

@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item, call):
    yield
    if call.when == "call":
        os.write(LOG, f"{'failed' if call.excinfo else 'passed'} {item.name}\\n".encode())
        ATTACHED.extend(block(mark.args[0]) for mark in item.iter_markers("attach"))
"""


@dataclass
class Suite:
    seed: int
    planted: str
    room_mib: int
    files: dict = field(default_factory=dict)
    arguments: list = field(default_factory=list)
    victims: tuple = ()  # the test that is meant to be hit; with `workers`, any of these
    culprit: str = ""  # how the first contributor's name ends

    @property
    def cause(self):
        return _VERDICTS.get(self.planted, self.planted)

    def judge(self, report, log):
        """One of `right`, `unknown`, `wrong`, `wrong victim`, and `misfire` if another test than planned was hit."""
        events = [line.split(" ", 1) for line in log.splitlines()]
        passed = {name for event, name in events if event == "passed"}
        hit = next((name for event, name in events if event == "began" and name not in passed), None)
        verdicts = report.verdicts
        if not verdicts or verdicts[0][0] not in ("oom_kill", "alloc_failure") or verdicts[0][2] != hit:
            return "wrong victim" if hit else "misfire"
        if hit not in self.victims:
            return "misfire"
        if verdicts[0][1] == "unknown":
            return "unknown"
        first = report.finding["contributors"][0]["name"]
        named = first.rstrip(")").endswith(self.victims if self.planted == "workers" else self.culprit)
        return "right" if verdicts[0][1] == self.cause and named else "wrong"


class _Writer:
    """Appends tests to one file, and keeps count of what they hold."""

    def __init__(self, chance, names):
        self.chance, self.names, self.text, self.held, self.lent = chance, names, _HEADER, 0.0, {}

    def test(self, body, decorators="", arguments=""):
        name = f"test_{next(self.names)}"
        self.text += f"\n{decorators}def {name}({arguments}):\n    {body}\n"
        return name

    def memory(self, fraction):
        return f"{self.chance.choice(['block', 'block', 'grow', 'objects', 'pieces'])}({fraction:.4f})"

    def keep(self, fraction):
        self.held += fraction
        return self.test(f"KEPT.append({self.memory(fraction)})")

    def spike(self, least):
        if self.held + least < _SAFE:
            self.test(f"assert {self.memory(self.chance.uniform(least, _SAFE - self.held))}")

    def lend(self, most):
        """A later test frees it, all at once or in two halves."""
        if (most := min(most, _SAFE - self.held)) > 0.05:
            fraction, key = self.chance.uniform(0.04, most), len(self.text)
            self.test(f"LENT[{key}] = [{self.memory(fraction / 2)} for _ in range(2)]")
            self.held, self.lent[key] = self.held + fraction, fraction

    def give_back(self):
        for key in self.chance.sample(list(self.lent), len(self.lent)):
            if self.chance.random() < 0.3:
                self.test(f"LENT[{key}].pop()")
            self.test(f"del LENT[{key}]")
            self.held -= self.lent.pop(key)
            self.noise(2)

    def garbage(self):
        if self.held < 0.6:
            self.test(f"cycle = [{self.memory(self.chance.uniform(0.05, 0.2))}]; cycle.append(cycle)")
            self.test("gc.collect()")

    def class_fixture(self):
        if self.held < 0.7:
            name, memory = next(self.names), self.memory(self.chance.uniform(0.1, _SAFE - self.held))
            self.text += (
                f"\n@pytest.fixture(scope='class')\ndef {name}():\n    return {memory}\n"
                f"\nclass Test{name.title()}:\n    def test_{name}(self, {name}):\n        assert {name}\n"
            )

    def noise(self, most):
        for _ in range(self.chance.randrange(most + 1)):
            bodies = ["pass", "time.sleep(0.02)", "assert block(0.01)", "KEPT.append(bytes([1]) * 40_000)"]
            self.test(self.chance.choice(bodies))

    def decoys(self, higher_than):
        moves = [lambda: self.spike(higher_than), lambda: self.lend(0.8), self.garbage, self.class_fixture]
        self.spike(higher_than)
        for move in self.chance.choices(moves, k=self.chance.randrange(1, 5)):
            self.noise(4)
            move()
        self.give_back()


def plant(seed, kernel):
    """For a `kernel` limit, which the job's processes share, or else for an address-space limit."""
    chance = random.Random(f"{seed} {kernel}")
    causes = KERNEL_CAUSES if kernel else CAUSES
    suite = Suite(seed, causes[seed % len(causes)], 200 if kernel else chance.randrange(200, 500))
    names = (f"n{number}" for number in chance.sample(range(10_000), 10_000))
    main, other = _Writer(chance, names), _Writer(chance, names)
    workers = 2 if suite.planted == "workers" else chance.choice([0, 0, 0, 1, 2])
    if suite.planted == "workers":
        _plant_workers(suite, main, other)
    else:
        _plant_in_one(suite, main)
        other.noise(10)
    suite.files |= {"conftest.py": _CONFTEST, "pytest.ini": "[pytest]\nmarkers = attach\n", "test_main.py": main.text}
    suite.files["props.py"] = (SCENARIOS / "props.py").read_text()
    if workers == 2:
        other.test("pass")
        suite.files["test_other.py"] = other.text
    suite.arguments = ["-x", *(["-n", str(workers), "--dist=loadfile", "--max-worker-restart=0"] if workers else [])]
    return suite


def _plant_in_one(suite, main):
    chance = main.chance
    size = chance.uniform(0.05, 0.2) if suite.planted == "test" else chance.uniform(0.56, 0.72)
    main.decoys(higher_than=size + 0.02)
    for _ in range(chance.randrange(3)):
        main.keep(chance.uniform(0.01, 0.035))
    main.lend(_SAFE - size - main.held)  # held while the culprit runs, and freed after it
    main.noise(5)
    suite.culprit = _culprit(suite, main, size)
    main.noise(5)
    main.give_back()
    main.spike(0.02)
    demand = chance.uniform(1.3, 3) if suite.planted == "test" else chance.uniform(1.2 - size, 0.8)
    victim = main.test(f"assert {chance.choice(['block', 'grow'])}({demand:.4f})")
    main.noise(3)
    suite.victims = (victim,)
    suite.culprit = victim if suite.planted == "test" else suite.culprit


def _culprit(suite, main, size):
    """Writes it, and returns how its name ends. Where the victim is the cause, this is a smaller leak."""
    chance, name = main.chance, next(main.names)
    if suite.planted in ("test", "leak"):
        return main.keep(size)
    main.held += size
    cases = chance.randrange(8, 60)
    each_case = f"@pytest.mark.parametrize('case', range({cases}))\n"
    if suite.planted == "family":
        return main.test(f"KEPT.append({main.memory(size / cases)})", each_case, "case")
    if suite.planted == "plugin":
        main.test("pass", f"@pytest.mark.attach({size / cases:.5f})\n{each_case}", "case")
        return "conftest.py"
    if suite.planted == "fixture":
        scope = chance.choice(["session", "module"])
        main.text += f"\n@pytest.fixture(scope={scope!r})\ndef {name}():\n    return {main.memory(size)}\n"
        main.test(f"assert {name}", arguments=name)
        return name
    if suite.planted == "import":
        suite.files[f"{name}.py"] = f"{_HEADER}\nTABLES = {main.memory(size)}\n"
        main.test(f"import {name}")
        return name
    work = f"KEPT.append(grow({size:.4f}, pause=0.006))"
    if suite.planted == "thread":
        work = f"threading.Thread(target=lambda: ({work}, LENT.update(done=1), time.sleep(600)), daemon=True).start()"
        culprit, done = main.test(work), "'done' in LENT"
    else:
        code = f"held = props.grow({size - 0.03:.4f}, pause=0.006); print(flush=True); input()"
        culprit = main.test(f"KEPT.append(subprocess.Popen(child({code!r}), stdin=-1, stdout=-1)); LENT[0] = KEPT[-1]")
        done = "LENT[0].stdout.readline()"
    main.noise(5)
    main.test(f"while not {done}: time.sleep(0.05)")  # an innocent test, during which it all arrives
    if suite.planted == "child":  # the kernel picks the largest, unless told otherwise
        main.test("open('/proc/self/oom_score_adj', 'w').write('1000')")
    return culprit


def _plant_workers(suite, *writers):
    victims = []
    for writer in writers:
        writer.noise(8)
        writer.keep(0.02)
        size = writer.chance.uniform(0.6, 0.8)
        victims.append(writer.test(f"held = grow({size:.4f}, pause=0.02); time.sleep(8)"))
    suite.victims = tuple(victims)
