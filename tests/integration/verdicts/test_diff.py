"""`civitals diff` and `import`, and the growth that no old test answers for."""

import json
import shutil

import pytest

from rigs import MIB
from rigs.product import PYTEST

pytestmark = pytest.mark.slow
SUITE = """
    import os, pytest, tables
    KEPT = []
    def mebibytes(name):
        return b"x" * (int(os.environ.get(name, 0)) << 20)
    @pytest.fixture(scope="session")
    def model():
        return mebibytes("FIXTURE")[:1]  # so that only its peak tells
    def test_old(model):
        mebibytes("OLD")
    @pytest.mark.parametrize("n", range(40))
    def test_many(n):
        KEPT.append(mebibytes("EACH"))
    if "NEW" in os.environ:
        @pytest.mark.parametrize("text", ["a|b`c"])
        def test_new(text):
            mebibytes("NEW")
"""


@pytest.fixture
def job(civitals):
    civitals.write("test_it.py", SUITE)
    civitals.write("tables.py", "import os\nTABLE = b'x' * (int(os.environ.get('IMPORT', 0)) << 20)")

    def job(file, **env):
        result = civitals.run(*PYTEST, flags=["--name", "suite"], env={name: str(value) for name, value in env.items()})
        shutil.copy(civitals.report_file, civitals.folder / file)
        return result

    return job


@pytest.mark.parametrize(
    ("change", "type_", "name"),
    [
        ({"OLD": 120}, "test", "test_it.py::test_old"),
        ({"NEW": 120}, "test", "test_it.py::test_new[a|b`c]"),
        ({"FIXTURE": 120}, "fixture", "model"),
        ({"IMPORT": 120}, "import", "tables"),
        ({"EACH": 3}, "job", "suite"),
    ],
    ids=lambda each: next(iter(each)) if isinstance(each, dict) else "",
)
def test_each_way_to_grow_is_a_regression_and_is_in_the_diff(civitals, job, change, type_, name):
    job("base.json")
    report = job("new.json", **change).report
    regressions = [each for each in report["findings"] if each["kind"] == "regression"]
    assert [each["contributors"][0]["name"] for each in regressions] == [name]
    changes = civitals.json("diff", "base.json", report["job"]["id"])["changes"]
    found = next(each for each in changes if each["type"] == type_)
    assert {each["type"] for each in changes} == {type_, "job"}
    assert (found["name"], found["measure"]) == (name, "memory")
    assert found["after"] - (found["before"] or 0) == pytest.approx(120 * MIB, rel=0.1)


def test_the_tables_and_an_unchanged_job(civitals, job):
    job("base.json", OLD=100)
    assert job("same.json", OLD=100).report["findings"] == []
    assert (
        "Nothing that could be compared changed by more than noise."
        in civitals.cli("diff", "base.json", "same.json").out.decode()
    )
    job("new.json", NEW=200)
    text, markdown = (
        civitals.cli("diff", "base.json", "new.json", "--format", each).out.decode() for each in ("text", "markdown")
    )
    assert [line.split()[0] for line in text.splitlines() if "::" in line] == ["+200", "-100"]
    assert "| +200 MiB | new | 200 MiB | memory | test `` test_it.py::test_new[a\\|b`c] `` |" in markdown


def test_a_report_with_no_fixtures_or_imports_says_what_it_lacks(civitals, job):
    report = job("base.json").report
    civitals.write("base.json", json.dumps({key: report[key] for key in report.keys() - {"shared"}}))
    job("new.json", FIXTURE=120)
    diff = civitals.json("diff", "base.json", "new.json")
    assert [each["type"] for each in diff["changes"]] == ["job"]
    assert "fixtures and imports are not compared" in diff["notes"][0]


def test_imported_reports_are_history(civitals, job):
    first = job("main.json", CIVITALS_DATA_DIR=civitals.folder / "elsewhere").report["job"]["id"]
    civitals.write("bad.json", "{")
    result = civitals.cli("import", "bad.json", "main.json", "main.json")
    assert (result.code, result.out) == (1, b"Imported 1 report. 1 had been added before.\n")
    assert "bad.json" in result.err
    assert job("new.json", OLD=120).report.warnings == [("regression", "memory", "test_old")]
    assert civitals.json("jobs")[1]["id"] == civitals.json("report", first)["job"]["id"] == first
    for file in civitals.folder.glob("data/jobs/*/history-*"):
        file.unlink()
    assert len(civitals.json("history", "test_old")["tests"]) == 2
    assert "has no recording" in civitals.cli("export", first, "file").err
