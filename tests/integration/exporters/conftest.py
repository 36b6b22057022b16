import itertools

import pytest

from civitals.monitor.cli import formats
from civitals.monitor.replay.reports import report_of
from rigs import stored
from rigs.browser import chromium, use_scheme, use_width
from rigs.page import Page


@pytest.fixture(scope="module")
def driver():
    with chromium() as made:
        yield made


@pytest.fixture
def show(driver, tmp_path):
    """Opens a report, or a page's bytes."""
    numbers = itertools.count()

    def show(report, fragment="", width=1280):
        file = tmp_path / f"page{next(numbers)}.html"
        file.write_bytes(report if isinstance(report, bytes) else formats.encode(report, "html"))
        use_width(driver, width)
        driver.get(file.as_uri() + fragment)
        assert driver.execute_script("return document.body.dataset.readyAt"), driver.get_log("browser")
        return Page(driver)

    use_scheme(driver, "light")
    yield show
    assert driver.get_log("browser") == []  # a script's error, or anything that the page tried to load


@pytest.fixture
def recorded(tmp_path):
    return lambda name: report_of(stored.unpack(name, tmp_path))
