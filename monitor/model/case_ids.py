"""The ids of tests and their cases."""

import re
from collections.abc import Callable, Sequence

_GOOGLETEST_CASE = re.compile(r"((?:\w+/)?\w+\.\w+)/\w+")


def family(test_id: str) -> str:
    """The id that the cases of a parametrized test share. A path may hold brackets too."""
    path, separator, name = test_id.partition("::")
    if not separator and (case := _GOOGLETEST_CASE.fullmatch(path)):
        return case[1]
    return path + separator + name.partition("[")[0]


def one_of(tests: Sequence[str]) -> str:
    return "one of " + ", ".join(tests[:4]) + (f" and {len(tests) - 4} more" if tests[4:] else "")


def fewest_names(wanted: list[str], others: list[str], groups_of: Callable[[str], list[str]]) -> list[str]:
    """Each wanted test by its widest group that holds none of the others. `groups_of` gives the widest first."""
    mixed = {group for each in others for group in groups_of(each)}
    return list(dict.fromkeys(next((it for it in groups_of(each) if it not in mixed), each) for each in wanted))
