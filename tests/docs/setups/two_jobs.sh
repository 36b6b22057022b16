# Two recorded jobs, main.json and report.json. In the second, one test takes far more.
cat > test_io.py <<'END'
import os
import time


def test_parse():
    assert len(b"x" * (60 << 20))


def test_load():
    data = b"x" * (int(os.environ["MIB"]) << 20)
    time.sleep(0.3)
    assert data
END
MIB=20 civitals run --json main.json -- pytest
MIB=140 civitals run --json report.json -- pytest
