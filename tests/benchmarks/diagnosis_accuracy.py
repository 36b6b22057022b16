"""How often the verdict is right, over generated suites that really run out of memory.

The goals: the victim always; cause and first contributor in 97%; `unknown` for the rest.
"""

import argparse
import contextlib
import io
import sys
import tempfile
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from rigs import guest, planted_runs
from rigs.machine import Machine
from rigs.product import Product

JUDGEMENTS = ("right", "unknown", "wrong", "wrong victim", "misfire")


def refusals(seeds, folder):
    for seed in seeds:
        (folder / str(seed)).mkdir()
        with contextlib.closing(Product(folder / str(seed))) as civitals:
            yield planted_runs.under_an_address_limit(civitals, seed)


def kills(seeds, folder):
    with guest.boot(folder, 2) as shell:
        for seed in seeds:
            with contextlib.redirect_stdout(io.StringIO()):  # the job's log
                outcome = planted_runs.under_a_cgroup_limit(Machine(shell, 2, False), seed)
            yield outcome


def tally(title, outcomes):
    counts = Counter()
    for suite, judgement, report in outcomes:
        counts[suite.planted, judgement] += 1
        if judgement != "right":
            said = report.finding["summary"] if report["findings"] else "nothing"
            print(f"  seed {suite.seed}, {suite.planted} {suite.culprit}: {judgement}: {said}", flush=True)
    print(f"{title:<24}" + "".join(f"{each:>14}" for each in JUDGEMENTS))
    for planted in dict.fromkeys(planted for planted, _ in counts):
        print(f"  {planted:<22}" + "".join(f"{counts[planted, each]:>14}" for each in JUDGEMENTS))
    return Counter(judgement for _, judgement in counts.elements())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--refusals", type=int, default=217, help="runs under an address-space limit")
    parser.add_argument("--kills", type=int, default=30, help="runs in the guest, which takes root")
    parser.add_argument("--first-seed", type=int, default=0)
    arguments, total = parser.parse_args(), Counter()
    for title, run, number in (
        ("address-space limit", refusals, arguments.refusals),
        ("kernel kills", kills, arguments.kills),
    ):
        with tempfile.TemporaryDirectory() as folder:
            seeds = range(arguments.first_seed, arguments.first_seed + number)
            total += tally(title, run(seeds, Path(folder))) if number else Counter()
    judged = total.total() - total["misfire"]
    print(f"victim right in {total.total() - total['wrong victim']} of {total.total()}")
    print(
        f"where the planned test was hit: {total['right']} of {judged} right ({total['right'] / judged:.1%}), ", end=""
    )
    print(f"{total['unknown']} unknown, {total['wrong']} wrong")


if __name__ == "__main__":
    main()
