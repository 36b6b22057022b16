import pytest

from rigs.product import Product


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="also run the tests that need a slow rig")
    parser.addoption("--update-recordings", action="store_true", help="save the guest's recordings in tests/data")


def pytest_collection_modifyitems(config, items):
    for item in items:
        if "slow" in item.keywords and not config.getoption("--slow"):
            item.add_marker(pytest.mark.skip(reason="needs a slow rig: pass --slow"))


@pytest.fixture
def civitals(tmp_path):
    product = Product(tmp_path)
    yield product
    product.close()
