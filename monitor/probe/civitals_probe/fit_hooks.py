"""The tests' side of --fit: a heavy test asks `run` for its turn. Any fault lets it go at once."""

from __future__ import annotations

import _socket
import gc
import sys
from typing import Any, Generator

from . import libc
from .debug import log_fault
from .gpu_libraries import release_torch_cache, torch_device_in_use
from .linux_calls import Real, read_file
from .portable_recorder import PortableRecorder
from .pytest_hooks import hook
from .pytest_names import fixture_name
from .safe_names import text

SOCKET, NEEDS = "fit.sock", "fit.json"
_SILENCE = 10.0  # `run` speaks each second while it keeps a test waiting
_Socket = _socket.socket  # tests replace the `socket` module's


class FitHooks:
    def __init__(self, recorder: PortableRecorder, folder: str) -> None:
        self._recorder, self._folder = recorder, folder
        self._needs = Real.decode(read_file(f"{folder}/{NEEDS}").decode())
        self._alive: set[str] = set()

    @hook(hookwrapper=True, optionalhook=True, tryfirst=True)
    def pytest_xdist_auto_num_workers(self) -> Generator[None, Any, None]:
        outcome = yield
        if not outcome.excinfo and 0 < self._needs["workers"] < (outcome.get_result() or 0):
            self._ask(say="fewer_workers", wanted=outcome.get_result())
            outcome.force_result(self._needs["workers"])

    def pytest_collection_finish(self) -> None:
        self._ask(say="worker", device=_device())

    @hook(hookwrapper=True)
    def pytest_fixture_setup(self, fixturedef: Any) -> Generator[None, Any, None]:
        if fixturedef.scope != "function" and (name := fixture_name(fixturedef.argname)) in self._needs["fixtures"]:
            self._alive.add(name)
            fixturedef.addfinalizer(lambda: self._alive.discard(name))
        yield

    @hook(hookwrapper=True, tryfirst=True)  # outside pytest-timeout's clock, and every other
    def pytest_runtest_protocol(self, item: Any) -> Generator[None, Any, None]:
        need = self._wait_for_room(item)
        yield
        if need:
            self._give_back(on_gpu=need[1] > 0)
            self._ask(say="done")

    def _wait_for_room(self, item: Any) -> list[float] | None:
        try:
            test, needs = text(item.nodeid), self._needs
            of_its_family = needs["families"].get(test.partition("[")[0]) if "[" in test else None
            memory, gpu, seconds = needs["tests"].get(test) or of_its_family or (0, 0, 0.0)
            for name in {fixture_name(each) for each in getattr(item, "fixturenames", ())} - self._alive:
                more = needs["fixtures"].get(name, (0, 0, 0.0))
                memory, gpu, seconds = memory + more[0], gpu + more[1], seconds + more[2]
            if memory < needs["light"][0] and gpu < needs["light"][1]:
                return None
            held = release_torch_cache() if gpu else 0  # or the others would wait for what this one only sits on
            since = Real.now()
            request = {"memory": memory, "gpu_memory": gpu, "seconds": seconds, "held_on_gpu": held}
            answer = self._ask(say="start", device=_device(), **request)
            if b"m" in answer or b"g" in answer:
                measure, amount = ("gpu_memory", gpu) if b"g" in answer else ("memory", memory)
                self._recorder.mark("held", id=test, since=since, measure=measure, amount=amount)
            return [memory, gpu]
        except Exception:
            log_fault()
            return None

    def _give_back(self, on_gpu: bool) -> None:
        try:
            gc.collect()
            libc.trim_heap()
            if on_gpu:
                release_torch_cache()
        except Exception:
            log_fault()

    def _ask(self, **request: object) -> bytes:
        """Returns what `run` said by the time that it hung up, or died. No descriptor is kept for a test to close."""
        answer = b""
        try:
            folder, connection = Real.open(self._folder, Real.READ), _Socket(_socket.AF_UNIX)
            try:
                connection.settimeout(_SILENCE)
                connection.connect(f"/proc/self/fd/{folder}/{SOCKET}")  # an address holds only 107 bytes
                connection.sendall(Real.encode(request).encode() + b"\n", _socket.MSG_NOSIGNAL)
                while said := connection.recv(64):
                    answer += said
            finally:
                connection.close()
                Real.close(folder)
        except OSError:
            pass
        return answer


def _device() -> str:
    """A UUID, the start of one, or a number."""
    try:
        in_use = "torch._C" in sys.modules and torch_device_in_use()
    except Exception:
        in_use = None
    return text(in_use or Real.environment.get("CUDA_VISIBLE_DEVICES", "0").partition(",")[0], 100)
