from datetime import datetime

from dateutil import tz


def test_it():
    for n in range(120_000):
        seconds = n % 720 * 60
        zone = tz.tzoffset(f"station-{n}", seconds)
        assert datetime(2020, 1, 1, tzinfo=zone).utcoffset().total_seconds() == seconds
