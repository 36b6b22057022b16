"""Each way of holding on to memory: the line that took it, and the path to it."""

import sys

import pytest

from rigs.why import Why, tools_python

pytestmark = pytest.mark.slow

APP = """
    import functools, logging, logging.handlers, threading, ctypes, collections, dataclasses
    from unittest import mock
    MODELS, ERRORS, VIEWS, INDEX, LOCAL = {}, [], [], {}, threading.local()
    CLIENT = mock.Mock()
    logging.getLogger("app.audit").addHandler(logging.handlers.BufferingHandler(1000))
    logging.getLogger("app.audit").propagate = False

    def blob():
        return b"SECRET" * (7 << 20)

    class Model:
        everyone = []
        def __init__(self):
            self.name, self.weights = "SECRET", blob()
        def close(self): pass

    class Slotted:
        __slots__ = ("data",)
    SLOTTED = Slotted()

    class Repo:
        @functools.lru_cache(None)
        def size(self):
            self.data = blob()

    def make_counter():
        seen = []
        def count(each): seen.append(each)
        return count
    count = make_counter()

    def fails():
        payload = blob()
        raise ValueError
"""
CASES = {
    "global": ("cache.MODELS['large'] = cache.Model()", "app.cache.MODELS['large'].weights", ""),
    "long_key": ("cache.INDEX['SECRET' * 9] = cache.blob()", "app.cache.INDEX[<str>]", ""),
    "token": ("cache.INDEX['SECRET0123456789'] = cache.blob()", "app.cache.INDEX[<str>]", ""),
    "callback": ("import atexit; atexit.register(cache.Model().close)", "<held by C code: Model.close>", "callback"),
    "class": ("for _ in range(3): cache.Model.everyone.append(cache.Model())", "app.cache.Model.everyone", "class"),
    "slots": ("cache.SLOTTED.data = cache.blob()", "app.cache.SLOTTED.data", ""),
    "lru_cache": ("cache.Repo().size()", "app.cache.Repo.size", "lru_cache"),
    "closure": ("cache.count(cache.blob())", "app.cache.count.__closure__[0].cell_contents[0]", "closure"),
    "logging": (
        "for _ in range(2): cache.logging.getLogger('app.audit').error('sent', extra={'it': cache.blob()})",
        "logging.getLogger('app.audit').handlers[0].buffer",
        "logging",
    ),
    "thread_local": ("cache.LOCAL.session = cache.blob()", "app.cache.LOCAL.session", "thread_local"),
    "traceback": (
        "try: cache.fails()\n    except ValueError as error: cache.ERRORS.append(error)",
        "app.cache.ERRORS[0].__traceback__.tb_next.tb_frame.f_locals['payload']",
        "traceback",
    ),
    "mock": ("for _ in range(9): cache.CLIENT.send(cache.blob()[: 5 << 20])", "app.cache.CLIENT.", "mock"),
    "view": ("import numpy; cache.VIEWS.append(numpy.ones(5 << 20)[:3])", "app.cache.VIEWS[0].base", "view"),
    "reshaped": ("import numpy; cache.VIEWS.append(numpy.ones(5 << 20).reshape(2, -1))", "app.cache.VIEWS[0].base", ""),
    "many": ("cache.MODELS.update((each, {'n': each}) for each in range(150_000))", "app.cache.MODELS", ""),
    "fixture": ("store.append(cache.blob())", "<pytest fixture store>[0]", "fixture"),
    "failed": ("data = cache.blob(); assert not data", "", "failed_test"),
    "cycle": ("import gc; gc.disable(); it = cache.Model(); it.me = it", "<garbage in a cycle: Model>", "cycle"),
    "lost_reference": (
        "cache.ctypes.pythonapi.Py_IncRef(cache.ctypes.py_object(cache.Model()))",
        "<held by C",
        "extension",
    ),
    "thread": (
        "def work(data): cache.threading.Event().wait()\n"
        "    cache.threading.Thread(target=lambda: work(cache.blob()), name='pump', daemon=True).start()\n"
        "    import time; time.sleep(0.5)",
        "<thread pump>.f_locals['data']",
        "frame",
    ),
}


@pytest.fixture(scope="module")
def why(tmp_path_factory):
    why = Why(tmp_path_factory.mktemp("holders"), tools_python())
    why.civitals.write("app/__init__.py", "")
    why.civitals.write("app/cache.py", APP)
    suite = "import pytest\nfrom app import cache\n@pytest.fixture(scope='session')\ndef store(): return []\n"
    suite += "".join(f"def test_{name}(store):\n    {code}\n" for name, (code, _, _) in CASES.items())
    why.civitals.write("test_it.py", suite + "def test_last(): pass")
    why.record("-k", "not (cycle or failed or thread) or thread_local")
    why.saved = {None: why.keep()}
    for name in ("cycle", "failed", "thread"):
        why.record(f"test_it.py::test_{name}", "test_it.py::test_last")
        why.saved[name] = why.keep()
    return why


@pytest.mark.parametrize("name", CASES)
def test_holder(why, name):
    result = why.ask(why.saved.get(name) or why.saved[None], "--test", f"test_{name}")
    (_, path, way), (holder, *_), (site, *_) = CASES[name], result.answer["holders"], result.answer["sites"]
    is_whole = not path.endswith((".", " C")) and path
    assert (holder["path"] if is_whole else holder["path"][: len(path)], holder["way"]) == (path, way)
    assert (result.code, holder["amount"]) == (1, pytest.approx(result.answer["amount"], rel=0.35))
    place = ("test_it.py", f"test_{name}") if name in ("mock", "view", "reshaped", "many") else ("app/cache.py", "blob")
    assert (site["file"], site["function"]) == place
    assert "SECRET" not in result.out.decode() + result.err + str(result.answer)
    assert not any(each in str(site["stack"]) for each in ("pytest", "pluggy", "civitals", sys.base_prefix))
