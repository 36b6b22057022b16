"""A real suite: its wall time against bare (the goal is 1.02x), and 20 unchanged runs that must not regress."""

import json
import sys
import tempfile
from pathlib import Path
from statistics import median

from measuring import RUN, against, measured, peers_python

SUITE = ["--pyargs", "networkx.algorithms", "-k", "not isomorphism"]
SMALLER = ["--pyargs", "networkx.generators", "networkx.classes", "networkx.algorithms.flow"]
PAIRS, REPEATS = 4, 20


def wall_time(pytest, folder):
    ratios = []
    for turn in range(PAIRS):  # each goes first as often as the other
        order = [[], RUN] if turn % 2 else [RUN, []]
        seconds = {bool(prefix): measured([*prefix, *pytest, *SUITE], folder).seconds for prefix in order}
        ratios.append(seconds[True] / seconds[False])
        print(f"  bare {seconds[False]:.1f} s, under run {seconds[True]:.1f} s", flush=True)
    ratio = median(ratios)
    print(f"networkx: {ratio:.3f}x bare ({min(ratios):.3f} to {max(ratios):.3f}), {against(1.02, ratio)}")


def regressions(pytest, folder):
    report, found = folder / "report.json", []
    for _ in range(REPEATS):
        measured([*RUN[:-1], "--name", "repeated", "--json", report, "--", *pytest, *SMALLER], folder)
        result = json.loads(report.read_bytes())
        found += [each["victim"] for each in result["findings"] if each["kind"] == "regression"]
    print(f"{REPEATS} unchanged runs of {len(result['tests']):,} tests: {len(found)} regressions", *found)


def main(*parts):
    with tempfile.TemporaryDirectory() as folder:
        for part in (wall_time, regressions):
            if part.__name__ in parts or not parts:
                part([peers_python(), "-m", "pytest", "-q"], Path(folder))


if __name__ == "__main__":
    main(*sys.argv[1:])
