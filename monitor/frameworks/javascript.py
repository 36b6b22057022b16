"""What the JavaScript frameworks have in common. A test's id is `file > describe > title`."""

import re

from civitals.monitor.frameworks.framework import Framework, Places, Sources


def _file_of(test: str) -> str:
    return test.partition(" > ")[0]


def _definitions(sources: Sources, test: str) -> Places:
    title = test.rpartition(" > ")[2]
    return sources.search((_file_of(test).rpartition("/")[2],), rf"""\(\s*(["'`]{re.escape(title)})""", title)


JAVASCRIPT = Framework(
    "",
    has_probe=True,
    runtime="node",
    harness="Node and the test runner",
    retained_memory_is_reliable=False,
    file_of=_file_of,
    only=lambda tests: [*dict.fromkeys(map(_file_of, tests))],
    larger_heap="give Node --max-old-space-size={}: in NODE_OPTIONS, or in its command if that sets one",
    less_garbage="make Node collect sooner, with --max-old-space-size={}",
    definitions=_definitions,
)
