"""Six hours of 500 runners in VictoriaMetrics, and the time of every dashboard query. The goal is 2 s.

Each job is a recording, stretched to 20 minutes. Those are of small suites, so the churn of a large one is added: four
workers that are in a new test at every sample, and top tests that change four times.
"""

import contextlib
import json
import random
import re
import sys
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from civitals.exporters.prometheus import series_of
from rigs import replay
from rigs.grafana import DASHBOARDS, View
from rigs.product import Product
from rigs.prometheus import VictoriaMetrics

GOAL_SECONDS = 2.0
INTERVAL, POINTS, POINTS_OF_A_JOB, WORKERS = 15, 1440, 80, 4
LINGERS = {"job": 20, "finding": 240}  # points after the job's end
# By whether the runner has GPUs. One job in ten has a finding; the rest are the first recording, without its own.
RECORDINGS = {
    False: (
        "memory/near_the_limit-cgroup-v2",
        "memory/earlier_test_leaks-cgroup-v2",
        "memory/too_many_workers-cgroup-v2",
        "time/thrashing-cgroup-v2",
        "time/too_many_threads-cgroup-v2",
    ),
    True: ("gpu/earlier_test_leaks", "gpu/allocator_retries", "gpu/earlier_test_leaks", "gpu/kernel_faults"),
}


def stretched(recording):
    """Each series' values, by the point of the job."""
    statuses, found = replay.statuses(recording), defaultdict(dict)
    for point in range(POINTS_OF_A_JOB):
        for name, labels, value in series_of(statuses[(point + 1) * (len(statuses) - 1) // POINTS_OF_A_JOB]):
            found[name, tuple(labels.items())][point] = float(value)
    return found


class Runner:
    def __init__(self, number, start, jobs):
        self.random, self.start, self.jobs = random.Random(number), start + number % INTERVAL, jobs
        self.target = {"job": "civitals", "instance": f"runner-{number}"}
        self.series = defaultdict(dict)
        for first in range(-self.random.randrange(POINTS_OF_A_JOB), POINTS, POINTS_OF_A_JOB):
            self._add_job(first)

    def _put(self, name, labels, first, values):
        self.series[name, tuple(labels.items())].update((first + at, value) for at, value in values.items())

    def _some_test(self):
        number = self.random.randrange(20_000)
        return f"test/area_{number % 40}/test_module_{number % 400}.py::TestGroup::test_case_{number}[cuda-float32]"

    def _add_job(self, first):
        is_troubled, kind = self.random.random() < 0.1, self.random.randrange(100)
        identity = {"repository": f"acme/{kind % 10}", "job_name": f"job-{kind}", "runner": self.target["instance"]}
        last, slot = POINTS_OF_A_JOB - 1, {"slot": "0"}
        for (name, pairs), values in (self.random.choice(self.jobs[1:]) if is_troubled else self.jobs[0]).items():
            labels = dict(pairs) | (identity if "job_name" in dict(pairs) else {})
            if "victim" in labels and is_troubled:
                run = {"job_id": f"{self.random.getrandbits(64):x}", "run_url": f"https://ci.example/{first}{kind}"}
                named = labels | run | {"victim": self._some_test(), "contributor": self._some_test()}
                ended = self.start + (first + last) * INTERVAL
                self._put(name, named, first + last, dict.fromkeys(range(LINGERS["finding"]), ended))
            elif "test" in labels and "worker" not in labels and last in values:
                held = dict.fromkeys(range(LINGERS["job"]), values[last])
                for turn in range(0, POINTS_OF_A_JOB, len(held)):
                    self._put(name, labels | {"test": self._some_test(), "provisional": "true"}, first + turn, held)
                self._put(name, labels | {"test": self._some_test()}, first + POINTS_OF_A_JOB, held)
            elif "test" not in labels and "victim" not in labels:
                lingering = range(last, last + LINGERS["job"]) if "slot" in labels and last in values else ()
                self._put(name, labels, first, values | dict.fromkeys(lingering, values.get(last)))
        for point in range(POINTS_OF_A_JOB):
            for worker in range(WORKERS):
                where = {"worker": f"gw{worker}", "test": self._some_test(), "phase": "call"}
                self._put("civitals_test_running_seconds", identity | slot | where, first + point, {0: 0.5})

    def lines(self, counts):
        for (name, labels), values in self.series.items():
            if points := sorted(at for at in values if 0 <= at < POINTS):
                counts.update(
                    {"series": 1, name: 1, "provisional": "provisional" in dict(labels), "samples": len(points)}
                )
                metric = {"__name__": name, **self.target, **{key: text for key, text in labels if text}}
                times = [(self.start + at * INTERVAL) * 1000 for at in points]
                yield json.dumps({"metric": metric, "values": [values[at] for at in points], "timestamps": times})


def timed(ask, *arguments):
    started = time.perf_counter()
    answer = ask(*arguments)
    return time.perf_counter() - started, answer


def time_queries(server, start, end):
    victim = View(server, "fleet", start, end, 20).rows("Latest findings")[0]["Caused by"]
    choices = {"runner": {"instance": "runner-0"}, "tests": {"test": victim}}
    for name in sorted(DASHBOARDS):
        view = View(server, name, start, end, 20, **choices.get(name, {}))
        for title, panel in view.panels.items():
            for target in panel["targets"]:
                yield f"{name}: {title} ({target['refId']})", *timed(view.ask, panel, target)
        for variable in (key for key, each in view.variables.items() if each["type"] == "query"):
            yield f"{name}: ${variable}", *timed(view.options, variable)
        if view.metrics["annotations"].get("list"):
            yield f"{name}: annotations", *timed(view.annotations)


def main(runners=500):
    jobs = {has_gpus: [*map(stretched, names)] for has_gpus, names in RECORDINGS.items()}
    with tempfile.TemporaryDirectory() as folder, contextlib.closing(Product(Path(folder))) as civitals:
        server, counts, end = VictoriaMetrics(civitals), Counter(), int(time.time()) - INTERVAL
        start = end - POINTS * INTERVAL
        for number in range(runners):
            server.request(
                "/api/v1/import", "\n".join(Runner(number, start, jobs[number % 2 == 0]).lines(counts)).encode()
            )
        server.stop()  # so that its memory is that of serving
        server.start()
        stored = sum(file.stat().st_size for file in Path(folder, "victoria").glob("[di]*/**/*.bin"))
        print(f"{runners} runners: {counts['samples'] / POINTS / runners:.0f} series each at a time")
        print(f"  {counts['series']:,} series in all, {counts['civitals_test_running_seconds']:,} of running tests")
        print(f"  {counts['provisional']:,} are provisional")
        print(f"  {counts['samples']:,} samples, {stored / 2**20:.0f} MiB on disk")
        for turn in "cold", "warm":
            results = sorted(time_queries(server, start, end), key=lambda each: -each[1])
            print(f"{len(results)} queries, {turn}; without rows: {[what for what, _, rows in results if not rows]}")
            for what, seconds, _ in results[:8]:
                print(f"  {seconds:.2f} s, {seconds / GOAL_SECONDS:.2f} of the goal: {what}")
        peak = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{server.process.pid}/status").read_text())[1]
        print(f"the server's peak memory: {int(peak) / 2**10:.0f} MiB")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
