"""Whose code a frame is: the project's, a library's, or the test harness's."""

import re

from civitals.monitor.model.marks import Frame

_LIBRARY_FILE = re.compile(
    r"^<|(^|/)(lib(64)?/(python|pypy)[\d.]+t?|site-packages|dist-packages)/|/bin/py\.?test$"
    r"|^node:|(^|/)node_modules/|^$"
)
_HARNESS_FILE = re.compile(
    r"(^|[/<])(_pytest|pytest/__main__\.py$|pluggy|xdist|execnet|civitals_probe|pytest_(timeout|rerunfailures)\.py$"
    r"|unittest/(case|suite|runner|main|loader|__main__)\.py$)"
    r"|(^|/)node_modules/(jest(-[\w-]+)?|@jest|@vitest|vitest|vite-node|tinypool|mocha)/"
    r"|^node:(internal/test_runner/|async_hooks$)"
)
# A JVM gives a file without its folder, so there the class tells.
_JVM_FILE = re.compile(r"\.(java|kt|scala|groovy|gradle|kts|clj)$|^(Native Method|Unknown Source)$")
_JVM_HARNESS = re.compile(
    r"(org\.junit|junit|org\.testng|org\.apache\.maven|org\.codehaus\.plexus|org\.eclipse\.aether"
    r"|(worker\.)?org\.gradle|net\.rubygrapefruit|civitals)\."
)
_JVM_ITSELF = re.compile(r"(javax?|jdk|sun|com\.sun|kotlinx?|scala|groovy|org\.codehaus\.groovy|clojure)\.")
_PUBLISHER = re.compile(r"((?:(?:com|org|net|edu|gov|dev|[a-z]{2})\.(?:github\.)?)?\w+)\.[^.]+\.")


def is_library(frame: Frame) -> bool:
    if _JVM_FILE.search(frame.file):
        return bool(_JVM_ITSELF.match(frame.function) or _JVM_HARNESS.match(frame.function))
    return bool(_LIBRARY_FILE.search(frame.file))


def is_harness(frame: Frame) -> bool:
    if _JVM_FILE.search(frame.file):
        return bool(_JVM_HARNESS.match(frame.function))
    return bool(_HARNESS_FILE.search(frame.file))


def publisher_of(frame: Frame) -> str:
    """The start of a JVM frame's package, such as `com.example`: all that tells the project from its dependencies."""
    found = _PUBLISHER.match(frame.function) if _JVM_FILE.search(frame.file) else None
    return found[1] if found else ""
