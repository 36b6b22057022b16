import functools

MIB = 1 << 20


@functools.cache  # the bug: every photo that was ever loaded stays in memory
def load_photo(number: int) -> bytes:
    return bytes([number]) * (20 * MIB)


def test_panorama() -> None:
    """The heaviest test, and harmless: it frees what it takes."""
    panorama = b"\x01" * (280 * MIB)
    assert len(panorama) == 280 * MIB


def test_album_loads() -> None:
    """Passes, and leaves 240 MiB behind."""
    assert all(load_photo(number)[0] == number for number in range(12))


def test_caption() -> None:
    assert "sunset".title() == "Sunset"


def test_thumbnails() -> None:
    """Needs 80 MiB, and passes when run alone."""
    thumbnails = [b"\x02" * MIB for _ in range(80)]
    assert len(thumbnails) == 80
