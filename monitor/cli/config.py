"""The daemon's settings, and remote write's: flags over the environment over the file."""

import argparse
import contextlib
import os
import re
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from civitals.exporters.prometheus import LABEL_NAMES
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
_PUSH = "remote_write_"


@dataclass(frozen=True)
class RemoteWrite:
    """Each key is one of these after `remote_write_`."""

    url: str | None = None
    interval: float = 15.0
    labels: tuple[tuple[str, str], ...] = ()
    tenant: str | None = None
    bearer_token: str | None = field(default=None, repr=False)
    bearer_token_file: Path | None = None
    username: str | None = None
    password: str | None = field(default=None, repr=False)
    password_file: Path | None = None
    ca_file: Path | None = None
    cert_file: Path | None = None
    key_file: Path | None = None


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
    remote_write: RemoteWrite = RemoteWrite()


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


def _url(text: str) -> str:
    """The errors leave it out, since it may hold a secret."""
    if re.match(r"[^/]*//[^/]*@", text := text.strip()):
        raise ValueError("put the credentials in remote_write_username and remote_write_password, not in the URL")
    with contextlib.suppress(ValueError):
        parts = urlsplit(text)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and re.fullmatch("[!-~]+", text):
            return parts.geturl()
    raise ValueError("it is not a URL such as https://prometheus.example:9090/api/v1/write")


def _labels(text: str) -> tuple[tuple[str, str], ...]:
    pairs = []
    for pair in filter(str.strip, text.split(",")):
        name, _, value = map(str.strip, pair.partition("="))
        if not (re.fullmatch(r"(?!__)[A-Za-z_][A-Za-z0-9_]*", name) and value.isprintable() and value):
            raise ValueError(f"{pair[:100]!r} is not NAME=VALUE, as in pool=gpu,site=east")
        if name in LABEL_NAMES:
            raise ValueError(f"the series have a label called {name} of their own")
        pairs.append((name, value))
    return tuple(pairs)


def _interval(text: str) -> float:
    if not 0.1 <= (seconds := parse_duration(text)) <= 60:
        raise ValueError(f"{text!r} is not between 0.1s and 1m, beyond which peaks would go unseen")
    return seconds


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
    "remote_write_url": _url,
    "remote_write_interval": _interval,
    "remote_write_labels": _labels,
    "remote_write_tenant": str.strip,
    "remote_write_bearer_token": str.strip,
    "remote_write_bearer_token_file": _path,
    "remote_write_username": str,
    "remote_write_password": str,
    "remote_write_password_file": _path,
    "remote_write_ca_file": _path,
    "remote_write_cert_file": _path,
    "remote_write_key_file": _path,
}


def load(file: Path | None, listen: Address | None, remote_write_url: str | None = None) -> Config:
    values = (_read(file) if file else {}) | _from_the_environment(key for key in _KEYS if not key.startswith(_PUSH))
    if settings.is_set("CIVITALS_NO_DISCOVERY"):
        values["discovery"] = False
    if listen:
        values["listen"] = listen
    pushing = {key: values.pop(key) for key in list(values) if key.startswith(_PUSH)}
    data_dir = values.pop("data_dir", None) or settings.data_dir()
    return Config(data_dir, **values, remote_write=load_remote_write(remote_write_url, pushing))


def load_remote_write(url: str | None, from_file: dict[str, Any]) -> RemoteWrite:
    values = from_file | _from_the_environment(key for key in _KEYS if key.startswith(_PUSH))
    if url is not None:
        values["remote_write_url"] = _parse("remote_write_url", url, "--remote-write", Path.cwd)
    return RemoteWrite(**{key.removeprefix(_PUSH): value for key, value in values.items()})


def _from_the_environment(keys: Iterable[str]) -> dict[str, Any]:
    given = ((key, f"CIVITALS_{key.upper()}") for key in keys)
    return {key: _parse(key, text, name, Path.cwd) for key, name in given if (text := os.environ.get(name))}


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
