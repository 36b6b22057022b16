"""Tests that run in an environment of their own, and civitals installed as its users install it."""

import re
import subprocess
import sys
import zipfile

import pytest
from pytest import approx

from civitals.monitor.run.jvm_probe import JAR
from rigs import MIB, REPOSITORY, SCENARIOS, program
from rigs.pythons import environment, interpreter


@pytest.mark.slow
@pytest.mark.parametrize(
    ("python", "pytest_version"),
    [("3.8", "7.0"), ("3.9", "8.4"), ("3.10", "7.4"), ("3.11", "8.0"), ("3.12", "9.0"), ("3.13", "9")],
)
def test_with_nothing_of_ours_installed(civitals, python, pytest_version):
    plugins = ["pytest-xdist", "pytest-forked", *(["pytest-subtests"] if pytest_version < "9" else [])]
    folder = environment(civitals.folder / "venv", interpreter(python), f"pytest=={pytest_version}.*", *plugins)

    def start(*arguments, **options):
        return civitals.start(folder / "pytest", *arguments, cwd=SCENARIOS, **options)

    for mode in ([], ["-n", "2"]):
        report = civitals.finish(start("outcomes.py", *mode)).report
        assert len(report["tests"]) == 14
        assert all(f"test_{test['outcome']}" in name for name, test in report.tests.items()), report.tests
    report = civitals.finish(start("memory/earlier_test_leaks.py", env={"SCENARIO_RLIMIT": "RLIMIT_AS"})).report
    assert (report.verdicts, report.contributors[0]) == ([("alloc_failure", "leak", "test_victim")], "test_leaker")
    assert report.tests["test_spike"]["memory_growth_bytes"] == approx(160 * MIB, rel=0.05)
    assert civitals.finish(start("false_alarms/segfault.py", "--forked")).report.verdicts == [
        ("crash", "signal", "test_segfault")
    ]
    stuck = start("time/deadlock.py", "-k", "not fork")
    civitals.wait_until_ready()
    stuck.terminate()
    assert "at take_twice (" in civitals.finish(stuck).report.finding["stack"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("python", "versions"),
    [
        ("3.8", "pytest==7.0.0 pluggy==0.12.0 pytest-xdist==2.5.0"),
        ("3.11", "pytest==7.2.1 pluggy==1.0.0 pytest-xdist==3.1.0"),  # Debian 12's
        ("3.13", "pytest pluggy pytest-xdist"),
    ],
)
def test_the_oldest_and_the_newest_pluggy_and_xdist(civitals, python, versions):
    folder = environment(civitals.folder / "venv", interpreter(python), *versions.split())
    civitals.write(
        "test_it.py", "def test_right(): pass\ndef test_wrong(): assert 0\ndef test_greedy(): bytes(1 << 60)"
    )
    for mode in ([], ["-n", "2"]):
        report = civitals.run(folder / "pytest", *mode, env={"CIVITALS_DEBUG": "faults"}).report
        outcomes = {name: test["outcome"] for name, test in report.tests.items()}
        assert outcomes == {"test_right": "passed", "test_wrong": "failed", "test_greedy": "failed"}
        assert (report.verdicts, len(report["tests"])) == ([("alloc_failure", "test", "test_greedy")], 3)
        assert not (civitals.folder / "faults").exists()


@pytest.mark.slow
def test_tox(civitals):
    folder = environment(civitals.folder / "venv", sys.executable, "tox")
    config = "[testenv]\nskip_install = true\ndeps = pytest\ncommands = pytest -q\nsetenv = "
    civitals.write("tox.ini", config + "PYTHONPATH=src")
    civitals.write("test_it.py", "def test_greedy(): bytes(1 << 60)")
    report = civitals.run(folder / "tox", "-e", "py").report
    assert report.verdicts == [("alloc_failure", "unknown", "test_greedy")]
    setting = re.search("TOX_OVERRIDE='(.*?)'", report["notes"][-1])[1]
    civitals.write("tox.ini", config + report["notes"][-1].split()[-1])
    report = civitals.run(folder / "tox", "-e", "py", env={"TOX_OVERRIDE": setting}).report
    assert report.verdicts == [("alloc_failure", "test", "test_greedy")]


@pytest.mark.parametrize("own_sitecustomize", [False, True])
def test_python_2_in_the_job(civitals, own_sitecustomize):
    if own_sitecustomize:
        civitals.write("lib/sitecustomize.py", "import sys\nif sys.version_info < (3,): print('theirs')")
    command, env = [interpreter("2.7"), "-c", "import sys; print sys.path"], {"PYTHONPATH": "lib"}
    bare, watched = civitals.bare(*command, env=env), civitals.run(*command, env=env)
    assert (watched.code, watched.out, watched.out.startswith(b"theirs")) == (0, bare.out, own_sitecustomize)
    assert watched.err.startswith("civitals: ")


@pytest.fixture
def clone(civitals):
    """A repository of the working tree as it is now."""
    git, folder = program("git"), civitals.folder / "clone"
    subprocess.run([git, "init", "--quiet", folder], check=True)
    inside = [
        git,
        f"--git-dir={folder}/.git",
        f"--work-tree={REPOSITORY}",
        "-c",
        "user.name=t",
        "-c",
        "user.email=t@test",
    ]
    subprocess.run([*inside, "add", "--all"], check=True, cwd=REPOSITORY)
    subprocess.run([*inside, "commit", "--quiet", "--message=All"], check=True)
    subprocess.run([git, "reset", "--quiet", "--hard"], check=True, cwd=folder)
    return folder


@pytest.mark.slow
@pytest.mark.parametrize("way", ["wheel", "git", "make"])
def test_the_demo_after_installing(civitals, clone, way):
    if way == "make":
        command = [program("make"), "-C", clone, "demo"]
    elif way == "git":
        command = [
            environment(civitals.folder / "venv", interpreter("3.10"), f"git+file://{clone}") / "civitals",
            "demo",
        ]
    else:
        subprocess.run(
            [sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", civitals.folder, clone], check=True
        )
        (wheel,) = civitals.folder.glob("*.whl")
        assert zipfile.ZipFile(wheel).read("civitals/monitor/probe/jvm/civitals-probe.jar") == JAR.read_bytes()
        command = [environment(civitals.folder / "venv", interpreter("3.13"), wheel) / "civitals", "demo"]
    result = civitals.bare(*command)
    assert result.code == 0, result.err
    assert "alloc_failure/leak" in result.err
    assert "240 MiB  Left by earlier tests: test_photo_service.Photos.test_album_loads" in result.err
