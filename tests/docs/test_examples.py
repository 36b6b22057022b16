"""The output in the manual is what the product prints. `make docs` rewrites it."""

import pytest

from rigs.manual import PAGES, blocks_of, name_of
from rigs.manual_examples import Session, is_example, masked


def pages_with_examples():
    for page in PAGES:
        examples = [*filter(is_example, blocks_of(page.read_text()))]
        starts_processes = any(each.language == "console" for each in examples)
        if examples:
            yield pytest.param(page, id=name_of(page), marks=[pytest.mark.slow] * starts_processes)


@pytest.mark.parametrize("page", [*pages_with_examples()])
def test_examples_show_real_output(page, civitals, request):
    text, session = page.read_text(), Session(civitals)
    played = [(block, session.play(block)) for block in filter(is_example, blocks_of(text))]
    stale = [(block, real) for block, real in played if masked(block.body) != masked(real)]
    if request.config.getoption("--update-golden"):
        for block, real in reversed(stale):
            text = text[: block.span[0]] + real + text[block.span[1] :]
        page.write_text(text)
    else:
        assert "".join(block.body for block, _ in stale) == "".join(real for _, real in stale), "run `make docs`"


def test_no_output_is_written_by_hand():
    by_hand = [
        (name_of(page), line)
        for page in PAGES
        for block in blocks_of(page.read_text())
        for line in block.body.splitlines()
        if line.startswith(("civitals: ", "$ ")) and not is_example(block)
    ]
    assert by_hand == []


def test_only_volatile_figures_are_masked():
    said = "20261231-071443-564be0 failed (exit code 1) after 0.87s, 2 tests:  >=308 MiB at a.py:8"
    assert masked(said) == masked("20270101-000000-abcdef failed (exit code 1) after 1m2s, 2 tests: 1.0 GiB at a.py:8")
    for old, new in (("code 1", "code 0"), ("2 tests", "3 tests"), (":8", ":9"), ("failed", "passed")):
        assert masked(said) != masked(said.replace(old, new))
