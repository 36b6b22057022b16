"""The step summary, through GitHub's own renderer."""

import html
import re

import cmarkgfm
import pytest
from cmarkgfm.cmark import Options

from civitals.exporters import markdown
from civitals.monitor.diagnosis.report import diagnose
from rigs import MIB
from rigs.records import Script


def rendered(name):
    script = Script(name=name)
    script.test(f"leaker {name}", keeps=200 * MIB)
    script.refuse(f"victim {name}", 231 * MIB)
    text = markdown.summary(diagnose(script.end(1)))
    return text, cmarkgfm.github_flavored_markdown_to_html(text, Options.CMARK_OPT_UNSAFE)


def tags_outside_code(page):
    return re.findall(r"</?\w+", re.sub(r"</?code[^>]*>", "", page))


@pytest.mark.parametrize(
    "name",
    [
        "<img src=x onerror=alert(1)>",
        "[a](https://a.example) ![b](c) www.a.example a@b.example",
        "`` a ` b ``` **c** _d_ ~~e~~",
        "a\n```\n</details>\n# b\n\n| c |\n|-|",
        "@team #12 :tada: $x$ &lt;",
        "a\\",
    ],
)
def test_a_name_stays_text(name):
    page = rendered(name)[1]
    assert tags_outside_code(page) == tags_outside_code(rendered("plain")[1])
    assert f"victim {name}".replace("\n", "\\n") in html.unescape(page)
    assert not re.search(r"[@#$]|:tada:", re.sub(r"<code.*?</code>", "", page, flags=re.DOTALL))


def test_a_sentence_keeps_its_full_stop_outside_the_code():
    assert "until `gc.collect()`.\n" in rendered("a.py::b")[0]


def test_a_summary_stays_below_githubs_limit():
    assert len(rendered("`\U0001f600" * 200_000)[0].encode()) < MIB
