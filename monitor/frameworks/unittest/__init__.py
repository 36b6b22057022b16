"""unittest. Under `run`, the probe follows it."""

from civitals.monitor.frameworks.framework import Framework, Places, Sources
from civitals.monitor.frameworks.pytest import INSTALL_FORKED


def _definitions(sources: Sources, test: str) -> Places:
    parts = test.split(".")
    if len(parts) >= 3 and all(each.isidentifier() for each in parts[:-1]):
        yield from sources.in_python("/".join(parts[:-2]) + ".py", [parts[-2], parts[-1].partition("[")[0]])


FRAMEWORK = Framework(
    "unittest",
    "UnittestLog",
    has_probe=True,
    runtime="python",
    harness="Python and the tests' imports",
    isolated=f"unittest can't, so switch to `pytest --forked` (after `{INSTALL_FORKED}`)",
    for_each_test="move what `{}` starts into setUp",
    command="python -m unittest",
    under_gdb="python -m unittest",
    exit_call="os._exit() or exit()",
    search_path="PYTHONPATH",
    only=lambda tests: [each.partition("[")[0] for each in tests],
    groups_of=lambda test: [test.rsplit(".", parts)[0] for parts in (2, 1)],  # a package would select nothing
    definitions=_definitions,
)
