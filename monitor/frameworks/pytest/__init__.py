"""pytest. Under `run`, the probe follows it."""

import re

from civitals.monitor.frameworks.framework import Framework, Places, Sources
from civitals.monitor.model.case_ids import family

INSTALL_FORKED = 'pip install pytest-forked "pytest<9.2"'  # under 9.2, pytest-forked 1.7.5 fails every test


def _definitions(sources: Sources, test: str) -> Places:
    path, *names = test.partition("[")[0].split("::")
    names = [each.partition("@")[0] for each in names]  # xdist appends the test's group
    return sources.in_python(path, names) if path.endswith(".py") else ()


def _groups_of(test: str) -> list[str]:
    whole = family(test)
    path = whole.partition("::")[0]
    ends = [each.start() for each in re.finditer("/", path)] + [each.start() for each in re.finditer("::", whole)]
    return [*(whole[:end] for end in ends), whole]


FRAMEWORK = Framework(
    "pytest",
    "PytestLog",
    has_probe=True,
    runtime="python",
    harness="Python, pytest and its plugins",
    fewer_workers="Run with `-n {}`",
    more_workers="run the tests side by side with `-n auto` (pytest-xdist)",
    isolated=f"run `pytest --forked` (after `{INSTALL_FORKED}`)",
    for_each_test='give fixture `{}` scope="function"',
    without="--deselect {}",
    skips_by_prefix=True,
    interrupt_words=("pytest", "py.test"),
    heavy_tests="keep the heavy tests on one worker (xdist's loadgroup)",
    can_be_fitted=True,
    command="pytest",
    under_gdb="python -m pytest",
    exit_call="os._exit() or exit()",
    only=lambda tests: [re.sub(r"@[^]:/]*$", "", each) for each in tests],  # xdist appends the test's group
    groups_of=_groups_of,
    to_survive_a_kill="With pytest-xdist, even at -n 1, only the one test would be lost",
    collects_files=True,
    keeps_failed_variables=True,
    definitions=_definitions,
)
