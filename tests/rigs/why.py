"""Records a job, and asks `civitals why` about it."""

import fcntl
import itertools
import json
import sys

from rigs import CACHE
from rigs.product import Product
from rigs.pythons import environment

_numbers = itertools.count()


def tools_python(*more):
    """With NumPy, and nothing of civitals."""
    folder = CACHE / "-".join(("why", *more))
    with _one_at_a_time(folder):
        if not (folder / "ready").exists():
            environment(folder, sys.executable, "pytest<9.2", "pytest-xdist", "pytest-timeout", "numpy", *more)
            (folder / "ready").touch()
    return folder / "bin/python"


def _one_at_a_time(folder):
    CACHE.mkdir(parents=True, exist_ok=True)
    lock = folder.with_name(folder.name + ".lock").open("w")
    fcntl.flock(lock, fcntl.LOCK_EX)
    return lock


class Why:
    def __init__(self, civitals, python=sys.executable):
        self.civitals = civitals if isinstance(civitals, Product) else Product(civitals)
        self.civitals.env["PYTHONDONTWRITEBYTECODE"] = "1"  # a fix may come within the same second
        self.command = [python, "-m", "pytest", "-q"]

    def record(self, *arguments, limit_mib=None, flags=(), env=None):
        limit = ["sh", "-c", f'ulimit -v {limit_mib << 10}; exec "$@"', "sh"] if limit_mib else []
        result = self.civitals.run(*limit, *self.command, *arguments, flags=flags, env=env)
        self.verdict = result.err
        return result.report

    def keep(self):
        return self.civitals.report_file.replace(self.civitals.folder / f"kept-{next(_numbers)}.json")

    def ask(self, *words, more=(), fault="", **options):
        file = self.civitals.folder / "answer.json"
        file.unlink(missing_ok=True)
        line = ["why", *words, "--json", file, "--", *self.command, *more]
        result = self.civitals.bare(*self.civitals.with_a_fault(fault), *line, **options)
        print(result.out.decode(), result.err)
        result.answer = json.loads(file.read_bytes())
        return result
