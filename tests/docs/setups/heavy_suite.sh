# A recorded job with a heavy import, one heavy test and many light ones.
echo 'WEIGHTS = b"x" * (150 << 20)' > model.py
cat > test_model.py <<'END'
import time

import pytest

import model


def test_train():
    assert len(b"x" * (200 << 20)) > len(model.WEIGHTS)


@pytest.mark.parametrize("case", range(60))
def test_predict(case):
    time.sleep(0.01)
END
civitals run -- pytest
