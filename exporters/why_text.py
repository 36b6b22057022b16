"""The answer of `civitals why`, as text."""

from collections.abc import Callable

from civitals.exporters.tables import joined
from civitals.monitor.model.units import duration, size
from civitals.monitor.model.why import Answer, Holder, Site

_MAX_SHOWN = 4
_VERBS = {"descriptors": "Opened", "threads": "Started", "processes": "Started", "time": "It is"}
_WAYS = {
    "": "Empty it when the test ends, or keep less in it.",
    "class": "It is a class attribute, so it lasts as long as the process. Clear it in teardown, or keep it elsewhere.",
    "import": "It is made when the module is imported. Make it when it is first needed, or make it smaller.",
    "callback": "The method is a callback, as of atexit or os.register_at_fork, and that keeps its object. "
    "Unregister it, or register a weak reference.",
    "lru_cache": "It is an lru_cache, which keeps its results and its arguments, `self` too. Use cached_property for "
    "a method, lower maxsize, or call its cache_clear() in teardown.",
    "closure": "It is the variable `{}` of a closure. Drop the function, or don't let it capture that.",
    "logging": "A logging handler keeps its records, with their arguments. Remove the handler in teardown.",
    "thread_local": "It is a thread-local, which lasts as long as its thread. Delete the attribute after use.",
    "traceback": "A saved exception keeps every variable of its traceback. Save str(error), or clear __traceback__.",
    "failed_test": "pytest keeps a failed test's variables until the next test has begun. Fix that test first.",
    "captured": "pytest keeps all that a test prints or logs. Print less, or raise --log-level.",
    "mock": "A mock keeps the arguments of every call. Call reset_mock() in teardown, or make a mock for each test.",
    "view": "A NumPy view keeps the whole array that it is a part of. Keep a .copy() of the view.",
    "fixture": "pytest keeps the value of fixture `{}` until its scope ends. Narrow the scope, or keep less in it.",
    "frame": "It is a variable of `{}`, which has not returned, or whose frame is kept. Let it finish.",
    "graph": "A tensor keeps its whole autograd graph. Keep tensor.detach() or tensor.item().",
    "cycle": "Nothing needs it, but it stays until Python next collects it. Break the cycle, or call gc.collect().",
    "extension": "No Python object leads to it. An extension module has it, or has lost count of a reference.",
    "native": "No Python object owns it. The library that took it has to free it: look for a missing close().",
}


def show(answer: Answer, again: str) -> str:
    """`again` is the command that asks the same once more."""
    is_counted = answer.measure in ("descriptors", "threads", "processes")
    amount: Callable[[float], str] = duration if answer.measure == "time" else "{:,.0f}".format if is_counted else size
    lines = [answer.summary]
    if answer.sites:
        lines += ["", f"{_VERBS.get(answer.measure or '', 'Allocated')} at:"]
        lines += [
            line
            for each in answer.sites[:_MAX_SHOWN]
            for line in _rows(amount(each.amount) * bool(each.amount), _site(each))
        ]
    if answer.holders:
        lines += ["", "Held by:"]
        lines += [line for each in answer.holders[:_MAX_SHOWN] for line in _rows(amount(each.amount), _holder(each))]
    if answer.stacks:
        lines += ["", *answer.stacks.split("\n")]
    lines += [*[""] * bool(answer.notes), *(f"note: {each}" for each in answer.notes)]
    if answer.reproduced:
        lines += ["", f"To run only these tests: {answer.command}"] if answer.command else [""]
        lines.append(f"After the fix, this exits 0: {again}")
    return joined(lines)


def _rows(amount: str, lines: list[str]) -> list[str]:
    return [f"  {'' if index else amount:>9}  {line}" for index, line in enumerate(lines)]


def _site(site: Site) -> list[str]:
    own = f"{site.file}:{site.line} in {site.function}"
    at = site.stack.index(own) if own in site.stack else 0
    within = [f"  inside {each}" for each in site.stack[: min(at, 3)]]
    return [own, *within, *(f"  called from {each}" for each in site.stack[at + 1 : at + 5])]


def _holder(holder: Holder) -> list[str]:
    kind = f" ({holder.type})" * bool(holder.type and not holder.path.endswith(">") and holder.way != "lru_cache")
    part = [f"  its largest part is {holder.largest_part}"] * bool(holder.largest_part)
    return [holder.path + kind, *part, "  " + _WAYS.get(holder.way, _WAYS[""]).format(holder.detail)]
