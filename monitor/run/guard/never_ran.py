"""Says which tests are lost with a process that had to be ended, and how to run them."""

import contextlib
import os

import msgspec
from msgspec.structs import replace

from civitals.monitor.model.case_ids import fewest_names
from civitals.monitor.model.marks import MAX_NAMES_OF_THE_REST, Guarded
from civitals.monitor.run.guard.running_tests import RunningTest


class _Listed(msgspec.Struct):
    """What the probe's `Guard.list_tests` writes."""

    tests: list[str]
    root: str


def with_the_rest(mark: Guarded, test: RunningTest) -> Guarded:
    """xdist's workers list no tests, and a forked test takes none with it."""
    if test.stem is None or test.stem.name != str(test.state.pid):
        return mark
    with contextlib.suppress(OSError, ValueError):
        listed = msgspec.json.decode(test.stem.with_suffix(".tests").read_bytes(), type=_Listed)
        done = listed.tests.index(test.state.test) + 1
        names = fewest_names(listed.tests[done:], listed.tests[:done], test.framework.groups_of)
        if listed.root not in ("", "."):
            parts = (each.partition("::") for each in names)
            names = [os.path.relpath(f"{listed.root}/{path}") + colons + rest for path, colons, rest in parts]
        return replace(mark, never_ran=len(listed.tests) - done, rest=names[:MAX_NAMES_OF_THE_REST], names=len(names))
    return mark
