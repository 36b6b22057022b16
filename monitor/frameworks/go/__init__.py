"""go test."""

import re

from civitals.monitor.frameworks.framework import Framework, Places, Sources


def _definitions(sources: Sources, test: str) -> Places:
    if function := re.fullmatch(r"(?:\S+\.)?((?:Test|Example|Fuzz)\w*)", test):
        yield from sources.search(("_test.go",), rf"\bfunc {function[1]}\(", function[1])


def _only(tests: list[str]) -> list[str]:
    """A subtest runs with its whole test."""
    names = (found[1] for each in tests if (found := re.search(r"(?:^|\.)((?:Test|Example|Fuzz)\w*)(?:/|$)", each)))
    return ["-count=1", "-run", f"^({'|'.join(dict.fromkeys(names))})$"]


FRAMEWORK = Framework(
    "go",
    "GoTest",
    fewer_workers="Run go test with `-p {}`",
    fewer_threads="Run go test with `-parallel 1`",
    less_garbage="set GOMEMLIMIT={}MiB",
    retained_memory_is_reliable=False,
    command="go test ./...",
    time_limit="-timeout {}s",
    exit_call="os.Exit() or log.Fatal()",
    only=_only,
    definitions=_definitions,
)
