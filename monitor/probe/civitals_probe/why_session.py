"""For `civitals why`: one rerun of the chosen tests. It knows nothing of any one framework."""

from __future__ import annotations

import importlib
import os
import resource
import signal
import sys
from types import CodeType, FrameType
from typing import Any, Callable, Iterable, Optional, TypeVar

from . import exceptions, libc
from .debug import in_words, log_fault
from .linux_calls import Real, read_file
from .why_meter import Meter
from .why_sites import Sites, Stack, stack_at

VARIABLE, REQUEST = "CIVITALS_WHY_DIR", "request.json"
STOP_SIGNAL = signal.SIGURG
_Test = TypeVar("_Test")
_Leave = Callable[[Optional[CodeType], object], Callable[[], None]]
_METERS = {
    "memory": ("why_memory", "Resident"),
    "tracemalloc": ("why_memory", "Retained"),
    "tracemalloc peak": ("why_memory", "Peak"),
    "memray": ("why_memory", "Native"),
    "gpu_memory": ("why_gpu", "OnGpu"),
    "descriptors": ("why_handles", "Descriptors"),
    "threads": ("why_handles", "Tasks"),
    "processes": ("why_handles", "Tasks"),
    "time": ("why_meter", "Meter"),
}


class _Process:
    rerun: Rerun | None = None


def rerun() -> Rerun | None:
    """This process's, unless a session has taken it already."""
    if os.environ.get(VARIABLE) and _Process.rerun is None:
        _Process.rerun = Rerun(os.environ[VARIABLE])
    return _Process.rerun if os.environ.get(VARIABLE) else None


class Rerun:
    def __init__(self, folder: str) -> None:
        self.request: dict[str, Any] = {**Real.decode(read_file(f"{folder}/{REQUEST}").decode()), "folder": folder}
        self._result: dict[str, Any] = {"pid": Real.getpid(), "outcomes": {}, "since": Real.now()}
        self._meter: Meter | None = None
        self._is_due = self._is_measured = self._is_enough = False
        self._times_own_code = self.request["measure"] == "time" and not self.request["is_a_hang"]
        self._in_fixtures = 0
        self._refusal: tuple[Stack, int] | None = None
        libc.allow_tracing_by(self.request["why_pid"])
        if self.request["moment"] == "import":
            self._watch_imports()

    def claim(self, framework: str) -> None:
        """A session that one of the tests starts is part of that test."""
        os.environ.pop(VARIABLE, None)
        self.tell(framework=framework, test="")
        signal.signal(STOP_SIGNAL, self._on_signal)

    def tell(self, **changes: object) -> None:
        """Writes the fields of a `model.why.Trial`. Only the progress is written often, and it is small."""
        self._result.update(changes, since=Real.now())
        is_progress = changes.keys() <= {"test"}
        fields = {key: self._result.get(key, "") for key in ("pid", "test", "since")} if is_progress else self._result
        if self._result["pid"] == Real.getpid():
            stem = f"{self.request['folder']}/{Real.getpid()}"
            descriptor = Real.open(stem + ".new", Real.OVERWRITE, 0o600)
            Real.write(descriptor, Real.encode({**fields, "done": len(self._result["outcomes"])}).encode())
            Real.close(descriptor)
            Real.replace(stem + ".new", stem + (".progress" if is_progress else ".trial"))

    def choose(self, collected: Iterable[tuple[str, _Test]]) -> list[tuple[str, _Test]]:
        """In the recorded order. None at all if one that matters is missing."""
        by_id, wanted = dict(collected), self.request["tests"]
        missing = [each[0] for each in self.request["required"] if by_id.keys().isdisjoint(each)]
        chosen = [(each, by_id[each]) for each in wanted if each in by_id and not missing]
        listed = list(by_id) if self.request["lists_tests"] else []
        self.tell(missing=missing, tests=[name for name, _ in chosen], collected=listed)
        if self.request["moment"] == "import" and self.request["is_before_tests"]:
            self._measure()
        return [] if listed else chosen

    def before_test(self, test: str) -> None:
        self.tell(test=test)
        if self.request["moment"] == "retained" and test == self.request["victim"]:
            self._measure()
        elif test in self.request["measured"]:
            self._is_due = True

    def before_own_code(self) -> None:
        """Tracing begins as late as it can, since a shared fixture may be slow enough without it."""
        if self._is_due and not self._in_fixtures:
            self._begin()

    def before_call(self, test: str) -> None:
        self.before_own_code()
        if self.request["moment"] == "fixture" and test == self.request["victim"]:
            self._measure()

    def after_test(self, test: str, outcome: str) -> None:
        self._result["outcomes"][test] = outcome
        if self._times_own_code:
            self.tell(test="")
        if test == self.request["victim"] and self.request["moment"] == "peak":
            self._measure()

    def after_tests(self) -> None:
        self._measure()
        self.tell(test="", is_over=True)

    def enter_fixture(self, name: str, is_shared: bool = True) -> _Leave:
        """Returns what to call once it is set up, which returns what to call once it is torn down."""
        is_the_subject, left_out = name == self.request["subject"], self.request["left_out"]
        is_left_out = (left_out is None or name in left_out) if is_shared else self.request["moment"] == "fixture"
        if is_left_out and not is_the_subject:
            return self._leave_out()
        if is_the_subject and self.request["moment"] != "import":
            self._begin()
        self.before_own_code()

        def leave(code: CodeType | None, value: object) -> Callable[[], None]:
            if is_the_subject and self.request["moment"] == "peak":
                self._measure()
            return lambda: None

        return leave

    def _leave_out(self) -> _Leave:
        meter, self._in_fixtures = None if self._in_fixtures else self._meter, self._in_fixtures + 1
        test = self._result["test"]
        if self._times_own_code:
            self.tell(test="")
        if meter:
            meter.enter_fixture()

        def leave(code: CodeType | None, value: object) -> Callable[[], None]:
            self._in_fixtures -= 1
            if self._times_own_code:
                self.tell(test=test)
            return meter.leave_fixture(code, value) if meter and self._meter else lambda: None

        return leave

    def failed_with(self, error: BaseException) -> None:
        """A request that is refused here too has come back, though nothing was taken."""
        refusal = (self._meter or self._is_due) and exceptions.refused_allocation(error, limited=False)
        if refusal and not refusal["raised_by_code"] and self.request["measure"] == "memory":
            stack = tuple((file, line) for file, line, _ in exceptions.frames(error))
            self._refusal = stack, int(str(refusal["requested"] or 0))

    def around_import(self, name: str) -> Callable[[], None]:
        """Returns what to call after it."""
        if self.request["moment"] != "import" or name != self.request["subject"] or self._is_measured or self._meter:
            return lambda: None
        self._begin()
        if self._meter:
            self._meter.fallback = stack_at(sys._getframe())
        return self._measure

    def _watch_imports(self) -> None:
        machinery: Any = sys.modules["_frozen_importlib"]
        original = machinery._find_and_load

        def find_and_load(name: str, *arguments: object) -> object:
            after = self.around_import(name)
            try:
                return original(name, *arguments)
            finally:
                after()

        machinery._find_and_load = find_and_load

    def _begin(self) -> None:
        self._is_due = False
        if self._meter or self._is_measured:
            return
        for limit in (resource.RLIMIT_AS, resource.RLIMIT_DATA, resource.RLIMIT_NOFILE):  # `why` protects the machine
            resource.setrlimit(limit, (resource.getrlimit(limit)[1],) * 2)
        for name in self.request["imports"]:  # the report takes them off the tests, and tracing one is slow
            try:
                importlib.import_module(name)
            except Exception:
                log_fault()
        tracer = self.request["tracer"]
        tracer += " peak" * (tracer == "tracemalloc" and self.request["moment"] == "peak")
        module, kind = _METERS[tracer or self.request["measure"]]
        try:
            meter = getattr(importlib.import_module(f"{__name__.rpartition('.')[0]}.{module}"), kind)
            meter = meter(self.request, self._stop)
            meter.begin()
        except Exception as error:
            self._give_up(error)
        else:
            self._meter = meter
            self.tell(began_at=Real.now())

    def _measure(self) -> None:
        meter, self._meter, was_measured, self._is_measured = self._meter, None, self._is_measured, True
        if was_measured:
            return
        try:
            measured_at, found = Real.now(), meter.finish() if meter else {}
        except Exception as error:
            self._give_up(error)
            return
        if self._refusal and self.request["moment"] == "peak":
            sites = Sites(self.request["root"])
            sites.add(*self._refusal)  # its size may be unknown
            found.update(amount=int(str(found.get("amount", 0))) + sites.total, was_refused=True)
            found["sites"] = [*sites.largest(), *found.get("sites", ())]  # type: ignore[misc]
        self.tell(**found, measured_at=measured_at)

    def _give_up(self, error: Exception) -> None:
        log_fault()
        self._is_measured = True
        self.tell(problem=str(error) if type(error).__name__ == "NoGpu" else f"tracing failed ({in_words(error)})")

    def _on_signal(self, number: int, frame: FrameType | None) -> None:
        if "stop" in Real.listdir(self.request["folder"]):
            self._stop()

    def _stop(self) -> None:
        """The tests have taken enough. Their fixtures are still torn down."""
        if not self._is_enough:
            self._is_enough = True
            self._measure()
            self.tell(was_stopped=True, is_over=True)
            raise KeyboardInterrupt
