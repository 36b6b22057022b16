"""A large job's finished tests, a few hundred to a compressed block. As objects they take 30 times the room."""

import zlib
from typing import TypeVar

import msgspec
from msgspec import Struct

_T = TypeVar("_T")
_MAX_BYTES = 128 << 20  # more than 256 tests can take, with 64 others beside each and the longest names
_encoder = msgspec.msgpack.Encoder()


class PackedTests(Struct, frozen=True):
    """Consecutive tests of one worker. History files hold these too."""

    worker: str
    at_seconds: float
    until_seconds: float
    count: int
    has_failures: bool
    start_level: int | None  # the least memory with which one began
    most: dict[str, float]  # the highest of each figure, so that a search can pass over the block
    results: bytes  # a list of `AttemptResult`
    figures: bytes  # each test's `Figures`, by its id


class AllTests(Struct, frozen=True):
    outcomes: dict[str, int]  # each test once, by its last attempt
    blocks: list[PackedTests]  # by their start


def pack(value: object) -> bytes:
    return zlib.compress(_encoder.encode(value), 1)


def unpack(data: bytes, decoder: msgspec.msgpack.Decoder[_T]) -> _T:
    """Raises ValueError. A job can write to the history of a `run` that has no daemon."""
    try:
        return decoder.decode(zlib.decompressobj().decompress(data, _MAX_BYTES))
    except zlib.error as error:
        raise ValueError(str(error)) from error
