"""For `civitals why`: picks the few objects that hold most of what is new, and gives the path to each."""

from __future__ import annotations

import gc
import re
from collections import Counter
from types import FunctionType, MethodType
from typing import Iterator

from .heap_steps import Step, name_of, own_name, step_from
from .heap_walk import HeapWalk, Tree
from .safe_names import text

_LEAST, _LEAST_IN_C = 0.05, 0.15  # of the whole
_MOST_OF_AN_ITEM, _MOST_OF_ATTRIBUTES = 0.8, 0.6  # of their holder's; with less, that is the better name
_MAX_HOLDERS, _MAX_STEPS, _MAX_CHAIN = 8, 14, 60


def holders_in(heap: HeapWalk, total: int, unseen: int) -> list[dict[str, object]]:
    """Each with the fields of a `model.why.Holder`."""
    least = max(1, int(_LEAST * total))
    found = list(_Paths(heap.from_the_roots(), least).holders())
    reached = heap.new_in_all
    if total - reached >= least:
        gc.set_debug(gc.DEBUG_SAVEALL)
        gc.collect()
        gc.set_debug(0)
        garbage, gc.garbage[:] = gc.garbage[:], []
        for way, objects in (("cycle", garbage), ("extension", gc.get_objects())):
            tree = heap.from_objects(objects)
            amount = min(total - reached, sum(tree.amounts[each] for each in tree.names))
            if amount >= (least if way == "cycle" else _LEAST_IN_C * total):
                method = _callback_in(tree, amount) if way == "extension" else ""
                found.append(_without_a_path("callback" if method else way, amount, method or _main_kind(tree)))
                reached += amount
    if total - reached >= max(least, total / 2):
        found.append(_without_a_path("native" if unseen >= (total - reached) / 2 else "extension", total - reached, ""))
    return sorted(found, key=lambda each: -int(str(each["amount"])))[:_MAX_HOLDERS]


def _without_a_path(way: str, amount: int, kind: str) -> dict[str, object]:
    words = {"cycle": "garbage in a cycle", "native": "native memory"}.get(way, "held by C code")
    return {"path": f"<{words}{': ' * bool(kind)}{kind}>", "amount": amount, "type": kind, "way": way}


def _callback_in(tree: Tree, whole: int) -> str:
    """The method through which C code holds most of it, by itself or in a list."""
    methods: Counter[str] = Counter()
    for found, parent, amount in zip(tree.objects, tree.parents, tree.amounts):
        if type(found) is MethodType and type(found.__func__) is FunctionType and (parent < 0 or parent in tree.names):
            methods[found.__func__.__qualname__] += amount
    return next((text(name, 200) for name, amount in methods.most_common(1) if amount > whole / 2), "")


def _main_kind(tree: Tree) -> str:
    """A class of somebody's own says more than a dict."""
    kinds: Counter[type] = Counter()
    for found, amount in zip(tree.objects, tree.amounts):
        kinds[type(found)] += amount * (1 if type(found).__module__ == "builtins" else 1000)
    return name_of(kinds.most_common(1)[0][0])


class _Paths:
    def __init__(self, tree: Tree, least: int) -> None:
        self._tree, self._least = tree, least
        self._large: dict[int, list[int]] = {}  # each object's children that are worth naming
        self._heaviest: dict[int, int] = {}  # child of each object
        amounts = tree.amounts
        for index, parent in enumerate(tree.parents):
            if amounts[index] >= least:
                self._large.setdefault(parent, []).append(index)
            if amounts[index] and parent >= 0 and amounts[index] > amounts[self._heaviest.setdefault(parent, index)]:
                self._heaviest[parent] = index

    def holders(self) -> Iterator[dict[str, object]]:
        for root in self._large.get(-1, ()):
            name = self._tree.names[root]
            yield from self._below(root, name, [], is_a_module=not name.startswith("<"))

    def _chain_from(self, *start: int) -> list[int]:
        chain = list(start)
        while chain[-1] in self._heaviest and len(chain) < _MAX_CHAIN:
            chain.append(self._heaviest[chain[-1]])
        return chain

    def _step(self, chain: list[int], is_a_module: bool = False) -> Step:
        return step_from([self._tree.objects[each] for each in chain[:5]], is_a_module)

    def _ways_on(self, index: int, is_a_module: bool) -> Iterator[tuple[Step, int]]:
        """To each large part of it. An object's attributes may all lie behind its one dict."""
        for child in self._large.get(index, ()):
            for onward in [[each] for each in self._large.get(child, ())] or [[]]:
                chain = self._chain_from(index, child, *onward)
                step = self._step(chain, is_a_module)
                if self._tree.amounts[chain[step.length]] >= self._least or not step.text:
                    yield step, chain[step.length]
                if step.length == 1:
                    break

    def _below(self, index: int, path: str, steps: list[Step], is_a_module: bool) -> Iterator[dict[str, object]]:
        amounts = self._tree.amounts
        path = path if is_a_module else self._shorter(index, path)
        onward = [(step, to) for step, to in self._ways_on(index, is_a_module) if step.text]
        items = [(step, to) for step, to in onward if step.is_an_item]
        if items:
            onward = [each for each in items if amounts[each[1]] >= _MOST_OF_AN_ITEM * amounts[index]]
        is_a_list = len(steps) > 1 and any(step.text == steps[-1].text == steps[-2].text for step, _ in onward)
        is_enough = sum(amounts[to] for _, to in onward) >= _MOST_OF_ATTRIBUTES * amounts[index]
        ends_soon = is_a_list and steps[-1].way == "traceback" and len(self._chain_from(index)) < _MAX_CHAIN
        is_deep = len(steps) >= _MAX_STEPS or (is_a_list and not ends_soon)
        if is_a_module or (is_enough and not is_deep and not any(step.way == "mock" for step in steps)):
            for step, to in onward:
                yield from self._below(to, path + step.text, [*steps, step], is_a_module=False)
        else:
            yield self._holder(index, path, steps)

    def _shorter(self, index: int, path: str) -> str:
        found = self._tree.objects[index]
        name = own_name(found)
        is_a_global = name.startswith("logging.get") and path.count(".") <= 2 and not path.startswith("logging")
        return path if is_a_global else name or path

    def _holder(self, index: int, path: str, steps: list[Step]) -> dict[str, object]:
        """How it holds on may show only further down, in its largest part."""
        chain, example, is_spelled = self._chain_from(index), path, True
        below: list[Step] = []
        while chain[1:] and len(below) < _MAX_STEPS:
            below.append(step := self._step(chain))
            is_spelled = is_spelled and bool(step.text)
            example, chain = example + step.text * is_spelled, chain[step.length :]
        told = [each for each in (*steps, *below) if each.way]
        # A class attribute or a variable is only where it begins.
        way = next((each for each in told if each.way not in ("class", "frame")), told[0] if told else Step(""))
        way = next((each for each in told if each.way == "view"), way) if way.way != "lru_cache" else way
        if path.startswith("sys.last_"):
            way = Step("", way="failed_test")
        elif "._report_sections" in example:
            way, path, example = Step("", way="captured"), "<captured output>", "<captured output>"
        elif way.way == "fixture":
            path = example = f"<pytest fixture {way.detail}>" + path.partition(".cached_result[0]")[2]
        elif argument := re.fullmatch(r"<the test framework>.*\.funcargs\['(\w+)'\](.*)", path):
            way = Step("", way="fixture", detail=argument[1])
            path = example = f"<pytest fixture {argument[1]}>{argument[2]}"
        elif path.startswith("<the test framework>") and way.way == "traceback":
            way = Step("", way="failed_test")
        return {
            "path": text(path, 400),
            "amount": self._tree.amounts[index],
            "type": name_of(type(self._tree.objects[index])),
            "way": way.way,
            "detail": text(way.detail, 200),
            "largest_part": text(example, 400) if example != path else "",
        }
