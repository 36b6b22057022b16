"""A daemon's series and the time of a scrape: during a job of 20,000 tests, and then over 1,000 jobs."""

import contextlib
import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from rigs.product import COMMAND, PYTEST, Product

GOAL_SERIES, GOAL_SECONDS = 2000, 0.05
SUITE = """
import os, pytest
KEPT = []
@pytest.mark.parametrize("case", [f"{os.environ['CIVITALS_NAME']}-{each}" for each in range(int(os.environ["TESTS"]))])
def test_it(case):
    KEPT.append(bytes(range(256)) * 16)
def test_refused():
    bytes(1 << 60)
"""


def scrape_while(is_running, daemon, interval, what):
    times, series = [], []
    while is_running():
        time.sleep(interval)
        started = time.perf_counter()
        text = daemon.text()
        times.append(time.perf_counter() - started)
        series.append(sum(not line.startswith("#") for line in text.splitlines()))
    median, slowest = statistics.median(times), max(times)
    print(f"{what}: at most {max(series)} series, {max(series) / GOAL_SERIES:.2f} of the goal")
    print(f"  {len(times)} scrapes: median {median * 1000:.0f} ms, {median / GOAL_SECONDS:.2f} of the goal; ", end="")
    print(f"slowest {slowest * 1000:.0f} ms; {sum(each > GOAL_SECONDS for each in times)} over the goal", flush=True)


def main(jobs=1000):
    with tempfile.TemporaryDirectory() as folder, contextlib.closing(Product(Path(folder))) as civitals:
        civitals.write("test_it.py", SUITE)
        civitals.env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
        daemon = civitals.daemon()

        def run(name, tests):
            job = civitals.spawn([COMMAND, "run", "--", *PYTEST], env={"CIVITALS_NAME": name, "TESTS": str(tests)})
            assert civitals.finish(job).code == 1

        with ThreadPoolExecutor(1) as runner:
            large = runner.submit(run, "large", 20_000)
            scrape_while(lambda: not large.done(), daemon, 3, "a job of 20,000 tests")
            large.result()
            many = runner.submit(lambda: [run(f"job{number}", 10) for number in range(jobs)])
            scrape_while(lambda: not many.done(), daemon, 2, f"{jobs} jobs, each with a finding and names of its own")
            many.result()


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
