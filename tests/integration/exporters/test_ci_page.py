"""Annotations and summaries, read back by the rules of GitHub's runner and Azure's agent."""

import re
from pathlib import Path

import pytest

from civitals.exporters import annotations, terminal
from civitals.monitor.diagnosis.report import diagnose
from civitals.monitor.frameworks.source_locations import Checkout
from rigs import MIB, REPOSITORY, SCENARIOS
from rigs.product import COMMAND, PYTEST
from rigs.providers import JOBS
from rigs.records import Script

LIMITED = {"SCENARIO_RLIMIT": "RLIMIT_AS"}


def unescaped(text, codes):
    for code, character in codes.items():
        text = text.replace(code, character)
    return text


def github_commands(log):
    codes = {"%0D": "\r", "%0A": "\n", "%3A": ":", "%2C": ",", "%25": "%"}
    assert "##[" not in log
    return [
        (
            name,
            {key: unescaped(value, codes) for key, value in re.findall(r"(\w+)=([^,]*)", pairs)},
            unescaped(data, codes),
        )
        for name, pairs, data in re.findall(r"^\s*::(\w+) ?(.*?)::(.*)", log, re.MULTILINE)
    ]


def azure_commands(log):
    codes = {"%3B": ";", "%0D": "\r", "%0A": "\n", "%5D": "]", "%AZP25": "%"}
    return [
        (
            name,
            {key: unescaped(value, codes) for key, value in re.findall(r"(\w+)=([^;]*)", pairs)},
            unescaped(data, codes),
        )
        for name, pairs, data in re.findall(r"##vso\[([\w.]+) ?([^\]]*)\](.*)", log)
    ]


def line_of(function):
    lines = (SCENARIOS / "memory/earlier_test_leaks.py").read_text().split("\n")
    return str(next(number for number, line in enumerate(lines, 1) if line.startswith(f"def {function}(")))


def test_on_github_the_victim_and_the_culprit_are_annotated_once(civitals):
    summary = civitals.write("summary.md", "The job's own")
    env = JOBS["github"] | LIMITED | {"GITHUB_WORKSPACE": str(REPOSITORY), "GITHUB_STEP_SUMMARY": str(summary)}
    env["RUNNER_TEMP"] = str(civitals.folder)
    result = civitals.run(COMMAND, "run", "--", *PYTEST, "memory/earlier_test_leaks.py", cwd=SCENARIOS, env=env)
    commands = github_commands(result.err)
    assert [(name, each["file"], each["line"]) for name, each, _ in commands] == [
        ("error", "tests/scenarios/memory/earlier_test_leaks.py", line_of(function))
        for function in ("test_victim", "test_leaker")
    ]
    assert commands[0][2].startswith(
        "civitals: ERROR alloc_failure/leak in memory/earlier_test_leaks.py::test_victim (call)\n"
    )
    assert summary.read_text().startswith("The job's own\n###")
    assert summary.read_text().count("#### Error") == 1


def test_on_azure(civitals):
    env = {"BUILD_SOURCESDIRECTORY": str(SCENARIOS), "AGENT_TEMPDIRECTORY": str(civitals.folder)}
    issue, _, upload = azure_commands(
        civitals.scenario("memory/earlier_test_leaks.py", env=JOBS["azure"] | LIMITED | env).err
    )
    assert issue[:2] == (
        "task.logissue",
        {"type": "error", "sourcepath": "memory/earlier_test_leaks.py", "linenumber": line_of("test_victim")},
    )
    assert (upload[0], "alloc_failure/leak" in Path(upload[2]).read_text()) == ("task.uploadsummary", True)


def test_elsewhere_there_is_markdown_and_a_line_to_search_for(civitals):
    file = civitals.folder / "verdict.md"
    result = civitals.run("sh", "-c", "kill -9 $$", flags=["--markdown", file], env=JOBS["gitlab"])
    assert (github_commands(result.err), azure_commands(result.err)) == ([], [])
    assert "\ncivitals: ERROR killed/signal\n" in result.err
    assert "#### Error. Killed by a signal\n\n`killed/signal`" in file.read_text()


@pytest.mark.parametrize(
    ("script", "switches", "there_already"),
    [("true", {}, 0), ("kill -9 $$", {"CIVITALS_NO_SUMMARY": "1"}, 0), ("kill -9 $$", {}, MIB - 100)],
    ids=["no trouble", "switched off", "the job's own summary would be lost"],
)
def test_when_nothing_is_added_to_the_page(civitals, script, switches, there_already):
    summary = civitals.write("summary.md", "x" * there_already)
    env = JOBS["github"] | switches | {"GITHUB_STEP_SUMMARY": str(summary), "CIVITALS_NO_ANNOTATIONS": "1"}
    result = civitals.run("sh", "-c", script, env=env)
    assert (github_commands(result.err), summary.stat().st_size) == ([], there_already)


@pytest.mark.parametrize(
    "name",
    [
        "a\n::stop-commands::x",
        "%0A::add-mask::x%0D",
        "##[error]a ##vso[task.complete result=Succeeded;]",
        "\x1b[2J,line=1;]",
        "x" * 9000,
    ],
    ids=range(5),
)
def test_a_name_stays_text_and_within_the_limits(name):
    script = Script()
    script.test(f"leaker{name}", keeps=200 * MIB)
    script.refuse(name, 231 * MIB)
    report = diagnose(script.end(1))
    found = annotations.annotations_of(report, report.findings * 20, lambda test: annotations.Place(test[:99], 7))
    on_github = github_commands(terminal.verdict(report) + "".join(map(annotations.for_github, found)))
    on_azure = azure_commands(terminal.verdict(report) + "".join(map(annotations.for_azure, found)))
    assert [(kind, each["line"]) for kind, each, _ in on_github] == [("error", "7")] * 6
    assert [(kind, each["linenumber"]) for kind, each, _ in on_azure] == [("task.logissue", "7")] * 6
    for _, _, message in (*on_github, *on_azure):
        assert len(message) < 4096
        assert not re.search(r"^\s*::|##\w*\[|[\x1b\r]", message, re.MULTILINE)


@pytest.mark.parametrize(("leakers", "files"), [(2, ["victim", "leaker0"]), (100, ["victim"])])
def test_one_of_many_small_leaks_is_not_blamed(leakers, files):
    script = Script()
    for each in range(leakers):
        script.test(f"leaker{each}", keeps=200 * MIB // leakers + MIB * (each == 0))
    script.refuse("victim", 232 * MIB)
    report = diagnose(script.end(1))
    found = annotations.annotations_of(report, report.findings[:1], lambda test: annotations.Place(test, 1))
    assert [each.place.file for each in found] == files


FILES = {
    "pkg/tests/test_a.py": "class Ops:\n    @decorated\n    def test_add(self): ...\n    def test_add_(self): ...\n",
    "one/test_twin.py": "def test(): ...",
    "two/test_twin.py": "def test(): ...",
    "broken.py": "def (",
    "src/net_test.cc": "// TEST\nTEST_P(Net,\n  Large) {}\n",
    "store/store_test.go": "package store\n\nfunc TestBig(t *testing.T) {}",
    "src/lib.rs": "#[test]\n#[ignore]\nfn parses() {}\nfn smoke() {}",
    "test_b.py": "def test_io(): ...\nif X:\n    def test_io_gpu(): ...\nclass Sub(B):\n    def test_add(self): ...",
    "pkg/test_b.py": "\ndef test_in_pkg(): ...",
}


@pytest.mark.parametrize(
    ("test", "place"),
    [
        ("tests/test_a.py::Ops::test_add[a::b]", ("pkg/tests/test_a.py", 3)),
        ("test_a.OpsCUDA.test_add_cuda_float32", ("pkg/tests/test_a.py", 3)),
        ("pkg/tests/test_a.py::Ops::test_inherited", ("pkg/tests/test_a.py", 1)),
        ("broken.py::test", ("broken.py", None)),
        ("Sizes/Net.Large/3", ("src/net_test.cc", 2)),
        ("example.org/shop/store.TestBig", ("store/store_test.go", 3)),
        ("config::tests::parses", ("src/lib.rs", 3)),
        ("smoke", None),  # a ctest test
        ("test_b.py::test_io_gpu", ("test_b.py", 3)),
        ("test_b.py::test_io@group", ("test_b.py", 1)),
        ("test_b.py::Sub::test_add_many", ("test_b.py", 4)),
        ("test_b.py::test_in_pkg", ("pkg/test_b.py", 2)),
        ("test_b.py::test_imported", ("test_b.py", None)),
        ("test_twin.py::test", None),
        ("../outside.py::test", None),
        ("link.py::test", ("link.py", None)),  # it leads out of the checkout, and is not read
    ],
)
def test_where_a_test_is_written(civitals, test, place):
    for name, source in FILES.items():
        civitals.write(f"top/{name}", source)
    top = civitals.folder / "top"
    (top / "link.py").symlink_to(civitals.write("outside.py", "def test(): ..."))
    assert Checkout(top, top).place_of(test) == place
