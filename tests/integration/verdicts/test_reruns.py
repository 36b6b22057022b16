"""The command that a verdict gives for running a test alone runs that test, and no other."""

import re
import shlex
import sys

import pytest

from rigs import program
from rigs.product import as_typed

SUITE = """
    import os, unittest
    class Case(unittest.TestCase):
        def test_a(self): os.environ["SPOILT"] = "1"
        def test_b(self): "SPOILT" in os.environ and os.abort()
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("runner", "file"),
    [("pytest", "test_it.py"), ("unittest", "test_it.py"), ("unittest discover -s 'my tests'", "my tests/test_it.py")],
)
def test_a_test_that_crashes_only_after_another_passes_alone(civitals, runner, file):
    civitals.write(file, SUITE)
    finding = civitals.run(sys.executable, "-m", *shlex.split(runner)).report.finding
    alone = civitals.run(*as_typed(finding["rerun"]))
    assert ("PYTHONPATH" in finding["rerun"]) == ("/" in file)
    assert (finding["kind"], alone.code) == ("crash", 0)
    assert [each["id"] for each in alone.report["tests"]] == [finding["victim"]]


@pytest.mark.slow
def test_a_crash_can_be_skipped_and_shown_in_gdb(civitals):
    program("gdb")
    civitals.write("test_it.py", "import os\ndef test_crashes(): os.abort()\ndef test_other(): pass")
    skip, _, debug = civitals.run(sys.executable, "-m", "pytest").report.finding["advice_steps"]
    assert civitals.bare(sys.executable, "-m", "pytest", *shlex.split(skip["text"].split("`")[1])).code == 0
    assert re.search(rb"(?m)^#\d+ .*abort", civitals.bare(*as_typed(debug["command"])).out)


def test_it_runs_from_a_folder_below_pytests_root(civitals):
    civitals.write("pytest.ini", "[pytest]")
    folder = civitals.write("package/test_it.py", "import os\ndef test_it(): os.abort()").parent
    finding = civitals.run(sys.executable, "-m", "pytest", cwd=folder).report.finding
    alone = civitals.run(sys.executable, "-m", *shlex.split(finding["rerun"]), cwd=folder)
    assert alone.report.finding["victim"] == finding["victim"] == "package/test_it.py::test_it"
