"""One test for each way in which a test can end."""

import unittest

import pytest


@pytest.fixture
def broken_setup():
    raise RuntimeError


@pytest.fixture
def broken_teardown():
    yield
    raise RuntimeError


def test_passed():
    pass


def test_failed():
    raise AssertionError


def test_failed_setup(broken_setup):
    pass


def test_failed_teardown(broken_teardown):
    pass


@pytest.mark.skip
def test_skipped_by_mark():
    pass


def test_skipped_inside():
    pytest.skip("no")


@pytest.mark.xfail
def test_skipped_as_expected_failure():
    raise AssertionError


@pytest.mark.xfail
def test_passed_unexpectedly():
    pass


@pytest.mark.xfail(strict=True)
def test_failed_by_passing():
    pass


@pytest.mark.parametrize("text", ["naïve \x1b[31m", "a]::b[c"])
def test_passed_with(text):
    pass


class TestCase(unittest.TestCase):
    def test_failed(self):
        self.fail()

    def test_skipped(self):
        self.skipTest("no")

    def test_failed_in_a_subtest(self):
        for number in range(3):
            with self.subTest(number=number):
                assert number != 1
