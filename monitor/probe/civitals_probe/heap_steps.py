"""For `civitals why`: spells a chain of objects as a person would type it. It never shows a value."""

from __future__ import annotations

import re
import sys
from collections import deque
from types import FrameType, FunctionType, GetSetDescriptorType, MemberDescriptorType
from typing import Any, NamedTuple

from .heap_walk import is_a

_SHORT_KEY = re.compile(r"(?!.*[^\W_]{16})[\w .:/-]{1,24}")  # so long a word may be a token
_LARGEST_KEY = 10**9
_MOCKS_NAMES = {
    "_mock_call_args_list": "call_args_list",
    "_mock_call_args": "call_args",
    "_mock_mock_calls": "mock_calls",
}
_MOCKS_NAMES.update(_mock_return_value="return_value", _mock_method_calls="method_calls")


class Step(NamedTuple):
    text: str  # empty where there is no way to type it, so the path ends before it
    length: int = 1  # of the chain that it covers
    way: str = ""  # a key of the words in `exporters/why_text.py`
    detail: str = ""
    is_an_item: bool = False  # of a container


def name_of(kind: type) -> str:
    return str(type.__getattribute__(kind, "__name__"))


def own_name(found: object) -> str:
    """Of a class, function or logger that can be reached by a name of its own."""
    if is_a(type(found), "logging", "Logger"):
        name = _attributes(found).get("name")
        return "logging.getLogger()" if name == "root" else f"logging.getLogger({name!r})"
    if is_a(type(found), "logging", "Manager"):
        return "logging.Logger.manager"
    if not (issubclass(type(found), type) or type(found) is FunctionType or _is_an_lru_cache(found)):
        return ""
    module, name = (getattr(found, each, "") for each in ("__module__", "__qualname__"))
    holder: object = sys.modules.get(module) if type(module) is str else None
    for part in name.split(".") if type(name) is str else ():
        holder = _attributes(holder).get(part)
    return f"{module}.{name}" if holder is found else ""


def step_from(chain: list[Any], is_a_namespace: bool = False) -> Step:
    """From the first of them to a later one. `is_a_namespace` says that the first is a module's dict."""
    parent, child, kind = chain[0], chain[1], type(chain[0])
    if is_a_namespace:
        return _attribute(parent, child, 1)
    if _is_an_lru_cache(parent):
        return Step("", way="lru_cache")
    if kind is FunctionType and child is parent.__closure__ and len(chain) > 3:
        index = next(at for at, cell in enumerate(child) if cell is chain[2])
        return Step(f".__closure__[{index}].cell_contents", 3, "closure", parent.__code__.co_freevars[index])
    if kind is FrameType:
        return _local(parent, chain)
    if is_a(kind, "_thread", "_local"):
        return _of_a_thread(chain)
    for names in (_attributes(parent), _members(parent)):
        if any(each is child for each in names.values()):
            return _with_its_way(parent, _attribute(names, child, 1), chain)
    if type(child) is dict and _is_the_dict_of(parent, child) and chain[2:]:
        return _with_its_way(parent, _attribute(child, chain[2], 2), chain)
    return _item(parent, child)


def _is_an_lru_cache(found: object) -> bool:
    return name_of(type(found)) == "_lru_cache_wrapper"


def _attributes(found: object) -> Any:
    try:
        getter: Any = type if issubclass(type(found), type) else object
        return dict(getter.__getattribute__(found, "__dict__"))
    except (AttributeError, TypeError):
        return {}


def _is_the_dict_of(parent: object, child: dict[Any, Any]) -> bool:
    names = _attributes(parent)
    return len(names) == len(child) and all(child.get(name) is value for name, value in names.items())


def _members(found: object) -> dict[str, object]:
    """Slots, and the attributes of types that are written in C."""
    members = {}
    for kind in type.__getattribute__(type(found), "__mro__"):
        is_known = kind.__module__ in ("builtins", "functools", "_asyncio", "weakref") or name_of(kind) == "ndarray"
        for name, descriptor in vars(kind).items():
            is_safe = type(descriptor) is GetSetDescriptorType and is_known and name not in ("__dict__", "__class__")
            if type(descriptor) is MemberDescriptorType or (is_safe and (name == "base" or kind.__module__ != "numpy")):
                try:
                    members[name] = descriptor.__get__(found)
                except Exception:
                    continue
    return members


def _attribute(names: dict[Any, Any], child: object, length: int) -> Step:
    name = next((key for key, value in list(names.items()) if value is child and type(key) is str), None)
    return Step(f".{name[:100]}" if name else "", length)


def _with_its_way(parent: object, step: Step, chain: list[Any]) -> Step:
    kind, name = type(parent), step.text[1:]
    if name == "_mock_children" and len(chain) > step.length + 1:
        return _attribute(chain[step.length], chain[step.length + 1], step.length + 1)
    if name in _MOCKS_NAMES:
        return step._replace(text="." + _MOCKS_NAMES[name], way="mock" * ("call" in name))
    if name == "base" and is_a(kind, "numpy", "ndarray"):
        return step._replace(way="view" * _is_a_small_part(parent, chain[1]))
    if name in ("__traceback__", "tb_frame", "tb_next"):
        return step._replace(way="traceback")
    if is_a(kind, "logging", "Handler"):
        return step._replace(way="logging")
    if name == "cached_result" and name_of(kind).endswith("FixtureDef"):
        return step._replace(way="fixture", detail=str(_attributes(parent).get("argname")))
    return step._replace(way="class") if issubclass(kind, type) else step


def _is_a_small_part(view: object, base: object) -> bool:
    """A view of all of it, as a reshaped array is, wastes nothing."""
    size = sys.modules["numpy"].ndarray.nbytes.__get__
    return not is_a(type(base), "numpy", "ndarray") or bool(2 * size(view) < size(base))


def _local(frame: FrameType, chain: list[Any]) -> Step:
    if chain[1] is frame.f_back:
        return Step(".f_back")
    for length in range(1, min(3, len(chain))):  # a cell, or the frame's own dict, may lie between
        name = next((key for key, value in frame.f_locals.items() if value is chain[length]), None)
        if name:
            return Step(f".f_locals[{name!r}]", length, "frame", frame.f_code.co_name)
    return Step("")


def _of_a_thread(chain: list[Any]) -> Step:
    """It has a dict for each thread, in a dict."""
    dicts = next((at for at, each in enumerate(chain[1:4], 1) if type(each) is not dict), min(3, len(chain)))
    dicts = min(dicts, 3)
    step = _attribute(chain[dicts - 1], chain[dicts], dicts) if 1 < dicts < len(chain) else Step("")
    return step._replace(way="thread_local")


def _item(parent: Any, child: object) -> Step:
    kind = type(parent)
    if is_a(kind, "torch", "Tensor"):
        has_a_graph = sys.modules["torch"].Tensor.grad_fn.__get__(parent) is not None
        return Step("", way="graph") if has_a_graph else Step(".grad")
    if issubclass(kind, dict):
        keys = [key for key, value in dict.items(parent) if value is child][:1]
        return Step(f"[{_shown(keys[0])}]" if keys else "", is_an_item=True)
    for sequence in (list, tuple, deque):
        if issubclass(kind, sequence):
            index = next((at for at, each in enumerate(sequence.__iter__(parent)) if each is child), None)
            return Step("" if index is None else f"[{index}]", is_an_item=True)
    return Step("", is_an_item=True)


def _shown(key: Any) -> str:
    kind = type(key)
    is_short = (kind is str and _SHORT_KEY.fullmatch(key)) or (kind in (int, bool) and abs(key) < _LARGEST_KEY)
    return repr(key) if is_short or key is None else f"<{name_of(kind)}>"
