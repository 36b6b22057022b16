"""Every link in the manual leads somewhere, and so does every mention of a page in the code."""

import re

import pytest

from rigs import REPOSITORY
from rigs.manual import PAGES, name_of, prose_of


def links_on(page):
    prose = re.sub(r"`[^`\n]*`", "", prose_of(page.read_text()))
    return [each for each in re.findall(r"\]\(([^)\s]+)\)", prose) if "://" not in each]


def anchors_on(page):
    """As GitHub makes them."""
    headings = re.findall(r"(?m)^#+ (.*)", prose_of(page.read_text()))
    return {re.sub(r"[^\w\- ]", "", each.lower()).replace(" ", "-") for each in headings}


def leads_somewhere(link, folder, page=None):
    path, _, anchor = link.partition("#")
    target = folder / path if path else page
    return target.exists() and (not anchor or anchor in anchors_on(target))


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links(page):
    assert [each for each in links_on(page) if not leads_somewhere(each, page.parent, page)] == []


def test_the_index_lists_every_page():
    index = REPOSITORY / "docs/README.md"
    listed = {(index.parent / each.partition("#")[0]).resolve() for each in links_on(index)}
    assert set(PAGES) - listed == {index, REPOSITORY / "README.md"}


def test_pages_that_the_code_names():
    files = (each for folder in ("monitor", "exporters", "deploy") for each in (REPOSITORY / folder).rglob("*.*"))
    text = "".join(each.read_text() for each in files if each.suffix in (".py", ".sh", ".yml", ".yaml", ".json"))
    named = set(re.findall(r"\bdocs/[\w/-]+\.md(?:#[\w-]+)?", text))
    assert named and [each for each in named if not leads_somewhere(each, REPOSITORY)] == []
