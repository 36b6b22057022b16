from datetime import date

from babel import Locale
from babel.dates import format_date


def test_it():
    locale = Locale.parse("en_US")
    for n in range(105_000):
        text = format_date(date(2021, 3, 4), f"'Order {n} was sent on' d.M.y", locale=locale)
        assert text == f"Order {n} was sent on 4.3.2021"
