"""Says who holds and who wants a JVM's locks."""

from civitals.monitor.diagnosis.advice.wait_words import words_for
from civitals.monitor.diagnosis.evidence.waits import Wait, Waits

_MAX_NAMED = 4
_ORDER = (
    "Take these locks in the same order everywhere{at}, or release one before taking the next. "
    "More time won't help a deadlock."
)


def about_a_deadlock(stall: Waits) -> tuple[str, str]:
    """A sentence for the summary, and the advice. Both are empty if the JVM found none."""
    caught = [each for each in stall.waits if each.thread.is_deadlocked]
    if not caught:
        return "", ""
    parts = [
        f'thread "{each.thread.name}" wants {_lock_of(each)}{_at(each)}, which "{each.thread.held_by}" holds'
        for each in caught[:_MAX_NAMED]
    ]
    more = f"; and {len(caught) - _MAX_NAMED} more" if caught[_MAX_NAMED:] else ""
    places = " and ".join(dict.fromkeys(each.place for each in caught[:_MAX_NAMED] if each.place))
    return f"The JVM found a deadlock: {'; '.join(parts)}{more}.", _ORDER.format(at=f" ({places})" if places else "")


def about_its_holder(stall: Waits) -> tuple[str, str] | None:
    """What follows "waits for a lock", and the advice. The JVM names the holder of a monitor, but not of a Lock."""
    root = stall.root
    holder = next((each for each in stall.threads_of(root) if each.thread.name == root.thread.held_by), None)
    if holder is None or not root.thread.held_by:
        return None
    doing = words_for(holder.what, "jvm")[0] or "is"
    return (
        f', which thread "{holder.thread.name}" holds while it {doing}{_at(holder)}',
        f"Move what that thread does{_at(holder)} out of the synchronized block, or make it end.",
    )


def _lock_of(wait: Wait) -> str:
    return f"a lock ({wait.thread.wants})" if wait.thread.wants else "a lock"


def _at(wait: Wait) -> str:
    return f" at {wait.place}" if wait.place else ""
