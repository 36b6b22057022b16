"""googletest, for C++."""

import re

from civitals.monitor.frameworks.framework import Framework, Places, Sources


def _definitions(sources: Sources, test: str) -> Places:
    if case := re.fullmatch(r"(?:\w+/)?(\w+)(?:/\w+)?\.(\w+)(?:/\w+)?", test):
        pattern = rf"TEST\w*\(\s*{case[1]},\s*{case[2]}\s*\)"
        yield from sources.search((".cc", ".cpp", ".cxx", ".cu", ".mm"), pattern, case[2])


def _filter_without(began: list[str]) -> str:
    """A suite's tests run together, so the earlier suites are done."""
    last = began[-1].partition(".")[0] if began else ""
    names = (each if (suite := each.partition(".")[0]) == last else f"{suite}.*" for each in began)
    return "--gtest_filter=-" + ":".join(dict.fromkeys(names))


FRAMEWORK = Framework(
    "googletest",
    "GoogleTest",
    isolated="use --gtest_filter, or CMake's gtest_discover_tests",
    without="--gtest_filter=-{}",
    command="./YOUR_TEST_PROGRAM",
    under_gdb="./YOUR_TEST_PROGRAM",
    only=lambda tests: ["--gtest_filter=" + ":".join(tests)],
    guard_ends="run",
    run_all_but=_filter_without,
    definitions=_definitions,
)
