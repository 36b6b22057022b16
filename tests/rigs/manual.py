"""The manual's pages, and the blocks of code on them."""

import re
import shlex
from dataclasses import dataclass

from rigs import REPOSITORY

PAGES = [REPOSITORY / "README.md", REPOSITORY / "CONTRIBUTING.md", *sorted(REPOSITORY.glob("docs/**/*.md"))]
_FENCE = re.compile(r"^ *```(?P<language>\w*)(?P<options>.*)\n(?P<body>(?:.*\n)*?) *```$", re.MULTILINE)


@dataclass
class Block:
    language: str
    options: dict[str, str]  # as NAME=VALUE after the language, where GitHub doesn't show them
    body: str
    span: tuple[int, int]  # of the body, in the page


def name_of(page):
    return str(page.relative_to(REPOSITORY))


def blocks_of(text):
    return [
        Block(
            it["language"], dict(each.split("=", 1) for each in shlex.split(it["options"])), it["body"], it.span("body")
        )
        for it in _FENCE.finditer(text)
    ]


def prose_of(text):
    return _FENCE.sub("", text)
