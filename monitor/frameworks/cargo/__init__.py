"""cargo test, for Rust."""

import re

from civitals.monitor.frameworks.framework import Framework, Places, Sources


def _definitions(sources: Sources, test: str) -> Places:
    """Not a plain function that another framework's test happens to be named after."""
    if path := re.fullmatch(r"(?:\w+::)*(\w+)", test):
        yield from sources.search((".rs",), rf"#\[[\w:]*test[^{{}};]{{0,400}}?\b(fn) {path[1]}\(", path[1])


FRAMEWORK = Framework(
    "cargo",
    "CargoTest",
    fewer_threads="Run cargo test with `-- --test-threads 1`",
    isolated="run the tests with `cargo nextest run`",
    without="-- --exact --skip {}",
    command="cargo test",
    only=lambda tests: ["--", "--test-threads=1", "--exact", *tests],
    definitions=_definitions,
)
