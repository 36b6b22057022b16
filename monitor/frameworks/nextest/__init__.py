"""cargo-nextest, for Rust."""

from civitals.monitor.frameworks.framework import Framework

FRAMEWORK = Framework(
    "nextest",
    "Nextest",
    fewer_workers="Run nextest with `-j {}`",
    heavy_tests="put the heavy tests in a test group",
    command="cargo nextest run",
    only=lambda tests: ["-j1", "-E", " | ".join(f"test(={each})" for each in tests)],
    guard_ends="test",
)
