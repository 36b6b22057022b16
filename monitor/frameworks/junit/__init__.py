"""JUnit 4 and 5, under Maven, Gradle or a launcher. Each of those has settings of its own, so each is a row."""

import re

from civitals.monitor.frameworks.framework import Framework, Places, Sources

_ID = re.compile(r"((?:[\w$]+\.)*?[A-Z][\w$]*)(?:\.(\w*).*)?", re.DOTALL)  # packages are in lower case


def _class_of(test: str) -> str:
    found = _ID.fullmatch(test)
    return found[1] if found else ""


def _definitions(sources: Sources, test: str) -> Places:
    if found := _ID.fullmatch(test):
        *_, name = found[1].partition("$")[0].split(".")
        pattern = rf"\b(?:void|fun|def) +{found[2]}\(" if found[2] else rf"\bclass +{name}\b"
        endings = tuple(f"{name}.{each}" for each in ("java", "kt", "groovy"))
        yield from sources.search(endings, pattern, found[2] or name)


_JUNIT = Framework(
    "junit",
    has_probe=True,
    runtime="jvm",
    harness="the JVM and its classes",
    retained_memory_is_reliable=False,
    file_of=_class_of,
    fewer_threads="Run the tests one at a time (junit.jupiter.execution.parallel.enabled=false)",
    larger_heap="run java with -Xmx{}m",
    fresh_heap="run each class in a JVM of its own",
)
FRAMEWORK = _JUNIT._replace(reader="JUnit", definitions=_definitions)
SUREFIRE = _JUNIT._replace(
    name="surefire",
    command="mvn test",
    only=lambda tests: ["-Dtest=" + ",".join(dict.fromkeys(map(_class_of, tests)))],
    fewer_workers="Give Surefire forkCount={} (with -D or in the POM)",
    larger_heap="put -Xmx{}m in Surefire's argLine",
    fresh_heap="give Surefire reuseForks=false (with -D or in the POM)",
)
MAVEN = SUREFIRE._replace(  # with forkCount=0
    name="maven",
    larger_heap="put -Xmx{}m in MAVEN_OPTS",
    fresh_heap="give Surefire forkCount=1 and reuseForks=false (with -D or in the POM)",
)
GRADLE = _JUNIT._replace(
    name="gradle",
    command="gradle test",
    only=lambda tests: [f"--tests={each}" for each in dict.fromkeys(map(_class_of, tests))],
    fewer_workers="Set maxParallelForks = {} in Gradle's test task",
    larger_heap='set maxHeapSize = "{}m" in Gradle\'s test task',
    fresh_heap="set forkEvery = 1 in Gradle's test task",
)
