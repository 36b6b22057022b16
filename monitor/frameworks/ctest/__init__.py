"""CMake's ctest."""

from civitals.monitor.frameworks.framework import Framework

FRAMEWORK = Framework(
    "ctest",
    "CTest",
    fewer_workers="Run ctest with -j {}",
    heavy_tests="give the heavy tests a RESOURCE_LOCK",
    guard_ends="test",
    drivers=("ctest", "ctest3"),
)
