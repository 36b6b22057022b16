"""`civitals plan`, checked by running what it says."""

import json
import re
import shlex
import tarfile

import pytest
from pytest import approx

from rigs import DATA, MIB
from rigs.product import PYTEST, Product

pytestmark = pytest.mark.slow

SUITE = """
    import os, time, pytest

    @pytest.fixture(scope="session", autouse=True)
    def corpus():
        return b"x" * (60 << 20)

    @pytest.mark.parametrize("mib", [150, 120, 90])
    def test_heavy(mib):
        data = b"x" * (mib << 20)
        open(f"holds {mib}", "w").close()
        while "PYTEST_XDIST_WORKER" in os.environ and sum(it.startswith("holds") for it in os.listdir()) < 3:
            time.sleep(0.02)
        time.sleep(0.5)

    @pytest.mark.parametrize("case", range(12))
    def test_light(case):
        time.sleep(0.15)
"""


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    product = Product(tmp_path_factory.mktemp("plan"))
    product.write("test_it.py", SUITE)
    product.saved = product.write("serial.json", json.dumps(product.run(*PYTEST).report))
    return product


def test_the_peak_is_that_of_the_worst_order(recorded, civitals):
    plan = recorded.json("plan", "--memory", "770MiB")
    assert (plan["workers"], plan["limited_by"], plan["workers_with_fit"] > 3) == (3, "memory", True)
    assert [(each["name"].split("::")[-1], each["in_every_worker"]) for each in plan["heavy_tests"]] == [
        ("test_heavy[150]", False),
        ("test_heavy[120]", False),
        ("test_heavy[90]", False),
        ("corpus", True),
    ]
    civitals.write("test_it.py", SUITE)
    measured = civitals.run(*PYTEST, "-n3", "-k", "heavy").report["job"]["peak_memory_bytes"]
    assert measured == approx(plan["peak_memory_bytes"], rel=0.05)
    again = civitals.json("plan", "--memory", "770MiB")
    assert (again["workers"], again["peak_memory_bytes"]) == (3, approx(measured, rel=0.05))


def test_other_bounds(recorded):
    assert [recorded.json("plan", *each)["workers"] for each in (["--cpus", "2"], ["--memory", "99GiB"])] == [2, 15]
    assert recorded.cli("plan", "--memory", "200MiB").out.startswith(b"Not even one worker fits in 200 MiB of memory.")
    assert recorded.json("plan")["machine"]["memory_bytes"] > 100 * MIB
    assert recorded.json("plan", "--cpus", "1", "--time-limit", "0.2s")["shards"] is None


def test_pytest_split_reads_the_durations(recorded):
    whole = recorded.json("plan", "--cpus", "1")["duration_seconds"]
    said = recorded.cli("plan", "--cpus", "1", "--time-limit", f"{whole - 0.8:.2f}", "--durations", "my times").out
    assert b"use 2 shards" in said
    flags = shlex.split(re.search(r"  pytest (.*)", said.decode())[1])
    shards = [recorded.bare(*PYTEST, "--co", *(it.replace("N", group) for it in flags)).out for group in "12"]
    first, second = (re.findall(rb"test_it.py::\S+", each) for each in shards)
    assert len({*first, *second}) == len(first) + len(second) == 15
    assert b"No test durations found" not in shards[0]


def test_a_killed_job_and_bad_input_are_told_of(civitals):
    assert "no job has been recorded" in civitals.cli("plan").err
    civitals.run("true")
    assert "nothing to plan by" in civitals.cli("plan").err
    civitals.write("test_it.py", "import os\ndef test_dies(): os.kill(os.getpid(), 9)")
    civitals.run(*PYTEST)
    assert "1 test never got to the end" in civitals.json("plan")["notes"][0]
    assert "can't write" in civitals.cli("plan", "--durations", "no/such/file").err


def test_a_report_of_the_last_release(civitals):
    with tarfile.open(DATA / "release_8854fa2.tar.gz") as stored:
        name = next(each for each in stored.getnames() if each.endswith(".json") and "report" in each)
        file = civitals.write("old.json", stored.extractfile(name).read().decode())
    plan = civitals.json("plan", file, "--memory", "8GiB")
    assert plan["workers"] > 0 and any("earlier release" in each for each in plan["notes"])
