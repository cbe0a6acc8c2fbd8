import html
import random

import pytest

from wakeful import Every, Schedule
from wakeful.adapters.web.markdown import MAX_DEPTH, MAX_LENGTH, Element, tree_of

TAGS = set("div p h1 h2 h3 h4 h5 h6 blockquote ul ol li pre code em strong s a br hr".split())  # noqa: SIM905
TAGS |= {"table", "thead", "tbody", "tr", "th", "td"}


def written(node):
    if isinstance(node, str):
        return html.escape(node, quote=False)
    attributes = "".join(f" {name}={value}" for name, value in node.attributes.items())
    return f"<{node.tag}{attributes}>{''.join(map(written, node.children))}</>"


def elements(node):
    if isinstance(node, Element):
        yield node
        for child in node.children:
            yield from elements(child)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("one\ntwo **x**", "<p>one<br></>two <strong>x</></>"),
        ("3. a\n4. `b`", "<ol start=3><li>a</><li><code>b</></></>"),
        ("```py\nif a:\n    <b>\n```", "<pre><code>if a:\n    &lt;b&gt;\n</></>"),
        (
            "a|\n-:|\nb|",
            "<table><thead><tr><th align=right>a</></></><tbody><tr><td align=right>b</></></></>",
        ),
        ("<script>x</script>", "<p>&lt;script&gt;x&lt;/script&gt;</>"),
        ("![chart](https://a.example/c.png)", "<p><a href=https://a.example/c.png>chart</></>"),
        ("[![b](http://a.example/b)](mailto:a@a.example)", "<p><a href=mailto:a@a.example>b</></>"),
        ("[a](/api/status) [b](//a.example) [c](ftp://a.example)", "<p>a b c</>"),
        ("![a](data:image/png;base64,AAAA)", "<p>a</>"),
    ],
)
def test_markdown_becomes_harmless_elements(text, expected):
    assert written(tree_of(text)) == f"<div>{expected}</>"


@pytest.mark.parametrize(
    "text",
    [
        ">" * 2 * MAX_DEPTH + " deep",
        "*" * 500 + "deep" + "*" * 500,
        "x" * (MAX_LENGTH + 1),
        f"[a]: https://a.example/{'x' * 9000}\n\n" + "[a] " * 100,
        ("|a" * 250 + "\n" + "|-" * 250 + "\n" + "a\n" * 250 + "\n") * 40,
    ],
    ids=["quotes", "emphasis", "length", "references", "cells"],
)
def test_text_that_is_too_intricate_is_shown_whole_as_it_is(text):
    assert tree_of(text).children == [Element("pre", {}, [text])]


def test_no_text_makes_another_element_attribute_or_kind_of_link():
    pieces = [
        "[",
        "![",
        "](",
        ")",
        "<",
        ">",
        "javascript:x",
        "JAVA&#9;SCRIPT:x",
        "http://a.example",
        "<img src=x>",
    ]
    pieces += ["\n", "\n\n", "|", ":-:", "*", "~~", "`", "# ", "- ", "2. ", '"', "]: ", "a", " ", "\\", "---"]
    chance = random.Random(1)
    for _ in range(500):
        for element in elements(tree_of("".join(chance.choices(pieces, k=30)))):
            assert element.tag in TAGS and element.attributes.keys() <= {"href", "title", "start", "align"}
            assert element.tag != "a" or element.attributes["href"].startswith("http://")


async def test_a_reply_and_its_report_are_served_as_a_tree(api, scheduler, clock):
    await scheduler.add(Schedule(Every("1h"), "# News", name="news"))
    await clock.advance("1h")
    [entry] = await scheduler.inbox.list()
    for path in (f"/api/runs/{entry.key}/reply", f"/api/inbox/{entry.id}/text"):
        assert (await api.get(path)).json()["children"] == [
            {"tag": "h1", "attributes": {}, "children": ["News"]}
        ]
