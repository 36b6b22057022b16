"""Figures as people read and write them."""

import math
import re
import signal

from civitals.monitor.model.signals import Signal

MIB = 1 << 20
_NUMBER = r"(\d{1,9}(?:\.\d{1,9})?)"
_DURATION = rf"(?:{_NUMBER}d)?(?:{_NUMBER}h)?(?:{_NUMBER}m)?(?:{_NUMBER}s?)?"
_SIZE = rf"(?i){_NUMBER} ?(?:([KMGT])(i)?)?B?"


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


def rough_duration(seconds: float) -> str:
    """For an estimate or an age. It is rounded up."""
    if seconds > 2 * 86400:
        return count(math.ceil(seconds / 86400), "day")
    step = 1 if seconds < 20 else 10 if seconds < 180 else 60 if seconds < 3600 else 600
    whole = max(1, math.ceil(seconds / step)) * step
    return f"{whole}s" if whole < 60 else duration(whole).removesuffix("00s").removesuffix("00m")


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + ("" if number == 1 else "es" if noun.endswith("s") else "s")


def signal_name(number: int) -> str:
    return next((known.name for known in (*Signal, *signal.Signals) if known == number), f"signal {number}")


def parse_duration(text: str) -> float:
    parts = re.fullmatch(_DURATION, text.strip())
    amounts = zip(parts.groups(), (86400, 3600, 60, 1), strict=True) if parts else ()
    seconds = sum(float(part or 0) * unit for part, unit in amounts)
    if not 0 < seconds < 1e12:
        raise ValueError(f"{text!r} is not a duration above zero, such as 90s, 34m or 1h30m")
    return seconds


def parse_size(text: str) -> int:
    parts = re.fullmatch(_SIZE, text.strip())
    power = " KMGT".index((parts[2] or " ").upper()) if parts else 0
    amount = int(float(parts[1]) * (1024 if parts[3] else 1000) ** power) if parts else 0
    if not amount:
        raise ValueError(f"{text!r} is not a size above zero, such as 500MiB or 2GiB")
    return amount


def parse_size_with_unit(text: str) -> int:
    """A bare number is more likely to mean MiB or GiB than bytes."""
    if text.strip().replace(".", "").isdigit():
        raise ValueError(f"{text!r} needs a unit, as in 500MiB or 2GiB")
    return parse_size(text)
