"""For `civitals why`: walks all objects outwards from the modules, and adds up what is new below each.

It runs none of the objects' own Python code: no `isinstance`, no attribute look-up, no `__sizeof__` of a class's own.
"""

from __future__ import annotations

import gc
import sys
import threading
from types import FrameType, MethodDescriptorType, ModuleType
from typing import Any, Callable, Iterable, Iterator

from .exceptions import with_callers
from .why_sites import whose

_MAX_GRAPH_NODES = 1_000_000
_FRAMEWORKS = ("_pytest", "pytest", "pluggy", "xdist", "__main__")


def is_a(kind: type, module: str, name: str) -> bool:
    known = getattr(sys.modules.get(module), "__dict__", {}).get(name)
    return any(each is known for each in type.__getattribute__(kind, "__mro__"))


class HostSizes:
    """How large each object is, and what it refers to that the collector doesn't know of."""

    is_on_a_gpu = False

    def __init__(self) -> None:
        self._storages: dict[int, int] = {}  # by address, the id of the tensor that stands for each

    def forget(self) -> None:
        self._storages = {}

    def measurer(self, kind: type) -> Callable[[Any], int]:
        if is_a(kind, "torch", "Tensor"):
            return self._of_a_tensor
        if self.is_on_a_gpu:
            return lambda _: 0
        if is_a(kind, "mmap", "mmap"):
            return len
        if is_a(kind, "_io", "StringIO"):  # its __sizeof__ leaves out the text
            return sys.modules["_io"].StringIO.tell  # type: ignore[no-any-return]
        names = (vars(each).get("__sizeof__") for each in type.__getattribute__(kind, "__mro__"))
        return next(each for each in names if type(each) is MethodDescriptorType)

    def _of_a_tensor(self, tensor: Any) -> int:
        base = sys.modules["torch"].Tensor
        if (base.device.__get__(tensor).type == "cpu") == self.is_on_a_gpu:
            return 0
        storage = base.untyped_storage(tensor)
        is_the_first = self._storages.setdefault(storage.data_ptr(), id(tensor)) == id(tensor)
        return int(storage.nbytes()) if is_the_first else 0


class GpuSizes(HostSizes):
    is_on_a_gpu = True


def _more_referents(kind: type) -> Callable[[Any], Iterable[object]] | None:
    if is_a(kind, "numpy", "ndarray"):
        return _of_an_array
    if is_a(kind, "torch", "Tensor"):
        return _of_a_tensor
    if is_a(kind, "builtins", "dict"):
        return dict.keys  # the collector passes over keys that are all strings
    return (lambda frame: frame.f_locals.values()) if kind is FrameType else None


def _of_an_array(array: Any) -> Iterable[object]:
    plain = sys.modules["numpy"].ndarray
    base, holds_objects = plain.base.__get__(array), plain.dtype.__get__(array).kind == "O"
    return [base, *(plain.flat.__get__(array) if holds_objects and base is None else ())]


def _of_a_tensor(tensor: Any) -> Iterator[object]:
    """Its graph keeps every tensor that a backward pass would need."""
    base = sys.modules["torch"].Tensor
    nodes = [base.grad_fn.__get__(tensor)]
    if nodes[0] is None:
        yield base.grad.__get__(tensor)
        return
    seen = set(nodes)
    for node in nodes:
        for name in (each for each in dir(node) if each.startswith("_saved_") or each == "variable"):
            try:
                saved = getattr(node, name)
            except RuntimeError:  # a backward pass has freed it
                continue
            yield from (base.detach(it) for it in (saved if type(saved) is tuple else [saved]) if isinstance(it, base))
        later = [each for each, _ in node.next_functions if each is not None and each not in seen]
        seen.update(later)
        nodes += later * (len(nodes) < _MAX_GRAPH_NODES)


class Tree:
    """Each object below the one through which it was first reached. Objects go by their places in the lists."""

    def __init__(self) -> None:
        self.objects: list[object] = []
        self.parents: list[int] = []  # -1 for a root
        self.amounts: list[int] = []  # what is new of it, and in the end of all that is below it
        self.names: dict[int, str] = {}  # of the roots


class HeapWalk:
    def __init__(self, sizes: HostSizes) -> None:
        self._sizes = sizes
        self._old: dict[int, int] = {}  # sizes by id
        self.new_in_all = 0  # that the last walk from the roots reached
        self._seen: set[int] = set()
        self._held_back: list[object] = []
        self._kinds: dict[int, tuple[Callable[[Any], int], Callable[[Any], Iterable[object]] | None]] = {}

    def mark_as_old(self) -> None:
        tree = self._walk_from_the_roots()
        self._seen.update(map(id, vars(tree).values()))
        self._extend(tree, [("", each) for each in gc.get_objects() if id(each) not in self._seen], self._seen)
        self._old = {id(each): size for each, size in zip(tree.objects, tree.amounts) if size}
        self._kinds, self._seen = {}, set()

    def leave_out(self, value: object) -> None:
        """A fixture's, as it is now. What tests add to it later still counts."""
        tree, seen = Tree(), {*self._old, *(id(each) for each in (*sys.modules.values(), sys.modules))}
        self._extend(tree, [("", value)], seen)
        self._old.update(zip(map(id, tree.objects), tree.amounts))

    def from_the_roots(self) -> Tree:
        tree = self._added_up(self._walk_from_the_roots())
        self.new_in_all = sum(tree.amounts[each] for each in tree.names)
        return tree

    def _walk_from_the_roots(self) -> Tree:
        """The test framework's own come last: what the project holds too would stay without it."""
        self._sizes.forget()
        modules = [(name, each) for name, each in list(sys.modules.items()) if issubclass(type(each), ModuleType)]
        ours = [each for name, each in modules if "civitals" in name]
        frames = sys._current_frames()
        threads = {each.ident: each.name for each in threading.enumerate()}
        tree, main = Tree(), frames.pop(threading.get_ident()).f_back  # or this frame would hold itself
        seen = {id(each) for each in (sys.modules, self, tree, frames, *ours, *map(vars, ours))}
        seen.update(id(it) for _, each in modules for it in (each, object.__getattribute__(each, "__dict__")))
        named = sorted(((name, each) for name, each in modules if "civitals" not in name), key=_precedence)
        first = [(name, object.__getattribute__(each, "__dict__")) for name, each in named]
        last = [each for each in first if each[0].partition(".")[0] in _FRAMEWORKS]
        first = [each for each in first if each[0].partition(".")[0] not in _FRAMEWORKS]
        for ident, frame in frames.items():
            first += [(f"<thread {threads.get(ident, ident)}>", each) for each in with_callers(frame)]
        last += [("<the test framework>", each) for each in with_callers(main) if _is_not_ours(each)]
        self._extend(tree, first, seen, is_held_back=_is_the_frameworks)
        self._extend(tree, [("<the test framework>", each) for each in self._held_back] + last, seen)
        self._held_back, self._seen = [], seen
        seen.update(map(id, (vars(self), *vars(self).values(), vars(tree))))
        return tree

    def from_objects(self, objects: Iterable[object]) -> Tree:
        """Those that the last walk didn't reach. First come those that none of the others leads to."""
        tree, unreached = Tree(), [each for each in objects if id(each) not in self._seen]
        inner = set(map(id, gc.get_referents(*unreached)))
        for each in sorted(unreached, key=lambda each: id(each) in inner):
            if id(each) not in self._seen:
                self._extend(tree, [("", each)], self._seen)
        return self._added_up(tree)

    def _added_up(self, tree: Tree) -> Tree:
        old, parents = self._old, tree.parents
        tree.amounts = amounts = [max(0, size - old.get(id(it), 0)) for it, size in zip(tree.objects, tree.amounts)]
        for index in range(len(amounts) - 1, -1, -1):
            if amounts[index] and parents[index] >= 0:
                amounts[parents[index]] += amounts[index]
        return tree

    def _extend(
        self,
        tree: Tree,
        roots: list[tuple[str, object]],
        seen: set[int],
        is_held_back: Callable[[type], bool] | None = None,
    ) -> None:
        objects, parents, amounts, kinds = tree.objects, tree.parents, tree.amounts, self._kinds
        index, referents = len(objects), gc.get_referents
        held_back: dict[int, bool] = {}
        for name, root in roots:
            tree.names[len(objects)] = name
            seen.add(id(root))
            objects.append(root)
            parents.append(-1)
        while index < len(objects):
            found = objects[index]
            kind = type(found)
            if id(kind) not in kinds:
                kinds[id(kind)] = self._sizes.measurer(kind), _more_referents(kind)
            if is_held_back and id(kind) not in held_back:
                held_back[id(kind)] = is_held_back(kind)
            measure, more = kinds[id(kind)]
            size, children = 0, referents(found)
            try:
                size = measure(found)
                if more:
                    children += more(found)
            except Exception:  # a closed mapping, a tensor with no storage, or another thread at work
                pass
            if is_held_back and held_back[id(kind)]:
                self._held_back.append(found)
                size, children = 0, []
            amounts.append(size)
            for child in children:
                if id(child) not in seen:
                    seen.add(id(child))
                    objects.append(child)
                    parents.append(index)
            index += 1


def _is_the_frameworks(kind: type) -> bool:
    """Its nodes, configuration and plugins, through which everything can be reached."""
    module = str(type.__getattribute__(kind, "__dict__").get("__module__"))
    return module.startswith(("_pytest.", "pluggy.")) and module not in ("_pytest.logging", "_pytest._code.code")


def _precedence(named: tuple[str, ModuleType]) -> int:
    """A test's module only imports the name that its project has defined."""
    file = str(object.__getattribute__(named[1], "__dict__").get("__file__"))
    is_a_test = named[0].rpartition(".")[2].startswith(("test", "conftest")) or named[0].endswith("_test")
    return 2 if whose(file) != "project" else int(is_a_test)


def _is_not_ours(frame: FrameType) -> bool:
    return "civitals" not in str(frame.f_globals.get("__name__"))
