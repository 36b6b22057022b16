"""Figures as people read them."""

import signal

MIB = 1 << 20


def size(amount: float) -> str:
    for unit, scale in (("TiB", 1 << 40), ("GiB", 1 << 30)):
        if amount >= scale:
            return f"{amount / scale:.1f} {unit}"
    return f"{amount / MIB:.1f} MiB" if MIB / 20 <= amount < 10 * MIB else f"{amount / MIB:.0f} MiB"


def duration(seconds: float) -> str:
    if seconds < 59.95:
        return f"{seconds:.2f}s" if seconds < 0.995 else f"{seconds:.1f}s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes}m{rest:02d}s" if minutes < 60 else f"{minutes // 60}h{minutes % 60:02d}m"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + ("" if number == 1 else "es" if noun.endswith("s") else "s")


def signal_name(number: int) -> str:
    return next((known.name for known in signal.Signals if known == number), f"signal {number}")
