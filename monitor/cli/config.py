"""The daemon's settings: flags over the environment over the file."""

import argparse
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from civitals.monitor import settings
from civitals.monitor.cli.arguments import DEFAULT_LISTEN, Address, address
from civitals.monitor.diagnosis.live import STALL_SECONDS
from civitals.monitor.errors import UserError
from civitals.monitor.model.units import parse_duration, parse_size

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

_MAX_FILE_BYTES = 1 << 20


@dataclass(frozen=True)
class Config:
    data_dir: Path
    listen: Address = address(DEFAULT_LISTEN)  # noqa: RUF009
    runtime_dir: Path | None = None
    spool_dir: Path | None = None
    discovery: bool = True
    stall_after: float = STALL_SECONDS
    job_ends_after: float = 30.0
    lock_memory: bool = False
    retention_age: float = parse_duration("30d")
    retention_size: int = parse_size("5GiB")
    tls_cert_file: Path | None = None
    tls_key_file: Path | None = None
    tls_client_ca_file: Path | None = None


def _switch(text: str) -> bool:
    if text.lower() not in ("true", "false", "1", "0"):
        raise ValueError(f"{text!r} is neither true nor false")
    return text.lower() in ("true", "1")


def _path(text: str) -> Path:
    if not text or "\0" in text:
        raise ValueError(f"{text!r} is not a path")
    return Path(os.path.expanduser(text))


def _with_unit(parse: Callable[[str], float]) -> Callable[[str], float]:
    """`retention_age = 30` could be meant as days, and would delete everything."""

    def checked(text: str) -> float:
        amount = parse(text)
        if not text.strip()[-1].isalpha():
            raise ValueError(f"{text!r} has no unit, as in {'30d' if parse is parse_duration else '5GiB'}")
        return amount

    return checked


_KEYS: dict[str, Callable[[str], Any]] = {
    "listen": address,
    "data_dir": _path,
    "runtime_dir": _path,
    "spool_dir": _path,
    "discovery": _switch,
    "stall_after": parse_duration,
    "job_ends_after": parse_duration,
    "lock_memory": _switch,
    "retention_age": _with_unit(parse_duration),
    "retention_size": _with_unit(parse_size),
    "tls_cert_file": _path,
    "tls_key_file": _path,
    "tls_client_ca_file": _path,
}


def load(file: Path | None, listen: Address | None) -> Config:
    values = _read(file) if file else {}
    for key in _KEYS:
        if text := os.environ.get(variable := f"CIVITALS_{key.upper()}"):
            values[key] = _parse(key, text, variable, Path.cwd)
    if settings.is_set("CIVITALS_NO_DISCOVERY"):
        values["discovery"] = False
    if listen:
        values["listen"] = listen
    return Config(values.pop("data_dir", None) or settings.data_dir(), **values)


def _read(file: Path) -> dict[str, Any]:
    try:
        with file.open(encoding="utf-8-sig") as opened:
            text = opened.read(_MAX_FILE_BYTES + 1)
        if len(text) > _MAX_FILE_BYTES:
            raise ValueError("it is over 1 MiB")
        table = tomllib.loads(text)
    except UnicodeError as error:
        raise UserError(f"can't read {file}: it is not UTF-8") from error
    except (OSError, ValueError) as error:
        raise UserError(f"can't read {file}: {getattr(error, 'strerror', error)}") from error
    values = {}
    for key, value in table.items():
        if key not in _KEYS:
            near = get_close_matches(key[:100], _KEYS, 1) or [each for each in _KEYS if key in each.split("_")]
            hint = f"did you mean {' or '.join(near)}?" if near else f"the keys are {', '.join(_KEYS)}"
            raise UserError(f"{file}: there is no key {key[:100]!r}; {hint}")
        if not isinstance(value, str | int | float):
            raise UserError(f"{file}: {key} takes one value")
        values[key] = _parse(key, str(value), f"{file}: {key}", lambda: file.absolute().parent)
    return values


def _parse(key: str, text: str, origin: str, base: Callable[[], Path]) -> Any:
    try:
        value = _KEYS[key](text)
    except (ValueError, argparse.ArgumentTypeError) as error:
        raise UserError(f"{origin}: {error}") from error
    return base() / value if isinstance(value, Path) and not value.is_absolute() else value
