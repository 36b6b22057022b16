"""CMake's ctest."""

import re

from civitals.monitor.frameworks.framework import Framework

FRAMEWORK = Framework(
    "ctest",
    "CTest",
    fewer_workers="Run ctest with `-j {}`",
    heavy_tests="give the heavy tests a RESOURCE_LOCK",
    command="ctest",
    only=lambda tests: [
        "-j1",
        "-R",
        "^(" + "|".join(re.sub(r"[][.^$*+?()|\\]", r"\\\g<0>", it) for it in tests) + ")$",
    ],
    guard_ends="test",
    drivers=("ctest", "ctest3"),
)
