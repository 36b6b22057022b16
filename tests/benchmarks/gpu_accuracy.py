"""How often a planted cause of a GPU OOM is found, under the real PyTorch on the fake driver."""

import argparse
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from rigs.planted_gpu import judge
from rigs.product import Product


def outcome_of(seed):
    with tempfile.TemporaryDirectory() as folder, closing(Product(Path(folder))) as civitals:
        outcome = judge(civitals, seed)
        if outcome in ("wrong", "unknown"):
            print(f"seed {seed}: {outcome}: {[each['summary'] for each in civitals.report()['findings']]}", flush=True)
        return outcome


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument("--runs", type=int, default=108)
    arguments = parser.parse_args()
    with ThreadPoolExecutor(2) as pool:
        print(dict(Counter(pool.map(outcome_of, range(arguments.first_seed, arguments.first_seed + arguments.runs)))))


if __name__ == "__main__":
    main()
