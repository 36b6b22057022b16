"""Whatever a job or a test is called, it can be chosen in a dashboard. On the real Prometheus."""

import time

import pytest

from rigs.grafana import DASHBOARDS, View
from rigs.product import PYTEST
from rigs.prometheus import Prometheus

ODD = """a`b"c'd\\e $x|(y"""
SHOWN = ODD.replace("`", "'")


@pytest.mark.slow
def test_quotes_of_each_kind_and_a_backslash(civitals):
    daemon, start = civitals.daemon(), time.time() - 2
    prometheus = Prometheus(civitals, runner=daemon.address)
    suite = f"import pytest, time\n@pytest.mark.parametrize('text', [{ODD!r}, 'plain'])\n"
    civitals.write("test_it.py", suite + "def test_it(text): time.sleep(0.3)")
    for name in ODD, "plain":
        assert civitals.run(*PYTEST, env={"CIVITALS_NAME": name}).code == 0
    prometheus.wait_for('count(civitals_test_duration_seconds{provisional=""}) == 4')
    end = int(time.time()) + 2
    prometheus.wait_for(f"timestamp(civitals_host_cpus) > {end}")

    assert View(prometheus, "fleet", start, end, 1).options("job_name") == [SHOWN, "plain"]
    tests = View(prometheus, "tests", start, end, 1, job_name=SHOWN)
    (row,) = (each for each in tests.rows("Slowest") if "plain" not in each["Test"])
    assert row["Test"] == "test_it.py::test_it[{}]".format(SHOWN.replace("\\", "\\\\"))
    one = tests.click("Slowest", row, "Test")
    assert one.lines("This test's time").keys() == {f"{SHOWN}: Time", "plain: Time"}
    for name in DASHBOARDS:
        view = View(prometheus, name, start, end, 1)
        chosen = {"job_name": [SHOWN, "plain"], "test": row["Test"]}
        view.chosen = {key: value for key, value in chosen.items() if key in view.variables}
        for panel in view.panels.values():
            for target in panel["targets"]:
                view.ask(panel, target)  # a syntax error raises
