"""`plan` on real suites: what it predicts from one serial run, against runs with that many workers.

The goals are a measured peak at most 5% above the predicted one, and a time within 15%. Give names to run only those.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

from measuring import RUN

from rigs import CACHE, MIB
from rigs.pythons import environment

PACKAGES = (
    "pytest==9.1.1",
    "pytest-xdist",
    "hypothesis",
    "networkx==3.6.1",
    "scipy",
    "scikit-learn",
    "sympy",
    "pandas",
)
SUITES = {
    "networkx": ["networkx.generators", "networkx.classes", "networkx.algorithms.flow"],
    "scipy": ["scipy.cluster", "scipy.ndimage", "-m", "not slow"],
    "scikit-learn": ["sklearn.tree", "sklearn.impute"],
    "sympy": ["sympy.sets", "sympy.logic", "sympy.ntheory", "-m", "not slow and not tooslow"],
    "pandas": ["pandas.tests.reshape", "-m", "not slow"],
}
CORES, REPEATS = len(os.sched_getaffinity(0)), 2


def python():
    folder = CACHE / "real-suites"
    if not (folder / "ready").exists():
        environment(folder, sys.executable, *PACKAGES)
        (folder / "ready").touch()
    return folder / "bin/python"


def job(suite, folder, name, *arguments):
    report = Path(folder, f"{name}.json")
    ours = {"CIVITALS_DATA_DIR": folder, "CIVITALS_RUNTIME_DIR": folder, "CIVITALS_NO_DISCOVERY": "1"}
    env = os.environ | ours | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    pytest = [python(), "-m", "pytest", "-q", "-p", "no:cacheprovider", "--pyargs", *SUITES[suite], *arguments]
    subprocess.run([*RUN[:-1], "--json", report, "--", *pytest], cwd=folder, env=env, capture_output=True)
    return report


def compare(suite, folder):
    job(suite, folder, "warm", "--collect-only")  # or the first run would compile
    serial = job(suite, folder, "serial")
    plan = json.loads(subprocess.check_output([RUN[0], "plan", serial, "--cpus", str(CORES), "--format", "json"]))
    reports = [job(suite, folder, each, "-n", str(plan["workers"])) for each in range(REPEATS)]
    jobs = [json.loads(each.read_bytes())["job"] for each in reports]
    peak, seconds = max(it["peak_memory_bytes"] for it in jobs), median(it["duration_seconds"] for it in jobs)
    print(
        f"{suite}, {plan['tests']:,} tests, -n {plan['workers']}: "
        f"peak {peak / MIB:.0f} MiB, {peak / plan['peak_memory_bytes']:.2f} of the predicted; "
        f"{seconds:.1f} s, {seconds / plan['duration_seconds']:.2f} of the predicted",
        flush=True,
    )


if __name__ == "__main__":
    for each in sys.argv[1:] or SUITES:
        with tempfile.TemporaryDirectory() as made:
            compare(each, made)
