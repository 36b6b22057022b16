# A recorded job whose tests fill a global cache.
mkdir app
cat > app/models.py <<'END'
LOADED = {}


def load(name):
    LOADED[name] = b"x" * (16 << 20)
    return LOADED[name]
END
cat > test_models.py <<'END'
import pytest

from app import models


@pytest.mark.parametrize("size", range(8))
def test_load(size):
    assert models.load(size)
END
civitals run -- pytest
