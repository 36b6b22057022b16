import io
import random

from PIL import Image


def test_it():
    picture = Image.frombytes("RGB", (200, 200), random.Random(1).randbytes(120_000))
    saved = io.BytesIO()
    picture.save(saved, "WEBP", lossless=True)
    rejected = 0
    for n in range(600):
        upload = io.BytesIO(saved.getvalue()[: 100_000 + n])
        try:
            Image.open(upload).load()
        except (OSError, RuntimeError):
            rejected += 1
    assert rejected == 600
