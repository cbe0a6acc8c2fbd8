"""A model's Markdown as a tree of harmless elements, which a page can build without parsing any HTML."""

import itertools
import re
from collections.abc import Iterable
from functools import partial

import anyio.to_thread
from attrs import Factory, frozen
from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token

from ...kernel.model.wake import MAX_REPLY
from .site import Site

# Past any of these, the text is shown as it is.
MAX_LENGTH = MAX_REPLY
MAX_DEPTH = 40
MAX_STEPS = 100_000  # of the parser. Prose of the greatest length takes about 4,000.
MAX_LINK_TEXT = 4 * MAX_REPLY  # of all addresses and titles, since one reference can be used many times

_ADDRESS = re.compile(r"https?://[^/]|mailto:", re.IGNORECASE)


@frozen
class Element:
    tag: str
    attributes: dict[str, str] = Factory(dict)
    children: "list[Element | str]" = Factory(list)


class _TooIntricate(Exception):
    pass


def _count_step(state: StateBlock | StateInline, *_: object) -> bool:
    """A rule that matches nothing, and is tried before all others. A short table can have very many cells."""
    if next(state.env["steps"]) + len(state.tokens) > MAX_STEPS:
        raise _TooIntricate
    return False


# The parser drops what lies below `maxNesting`, so that is set past the depth at which this module gives up.
_PARSER = MarkdownIt("js-default", {"maxNesting": MAX_DEPTH + 4})
_PARSER.block.ruler.before("table", "count", _count_step, {"alt": ["paragraph", "reference", "blockquote"]})
_PARSER.inline.ruler.before("text", "count", _count_step)


async def rendered(site: Site, text: str) -> Element:
    return await anyio.to_thread.run_sync(partial(tree_of, text), limiter=site.rendering)


def tree_of(text: str) -> Element:
    """Raw HTML stays text, an image becomes a link, and each line break is kept."""
    try:
        if len(text) > MAX_LENGTH:
            raise _TooIntricate
        builder = _Builder()
        builder.take(_PARSER.parse(text, {"steps": itertools.count()}))
    except (_TooIntricate, RecursionError):
        return Element("div", {}, [Element("pre", {}, [text])])
    return builder.root


class _Builder:
    def __init__(self) -> None:
        self.root = Element("div")
        self._open = [self.root]
        self._link_text = 0

    def take(self, tokens: Iterable[Token]) -> None:
        for token in tokens:
            if token.hidden:  # a paragraph in a tight list
                continue
            if token.type == "link_open":
                self._enter_link(token, "href")
            elif token.nesting == 1:
                self._enter(token.tag, _attributes(token))
            elif token.nesting == -1:
                self._open.pop()
            else:
                self._take_leaf(token)

    def _take_leaf(self, token: Token) -> None:
        match token.type:
            case "inline":
                self.take(token.children or ())
            case "image":
                self._enter_link(token, "src")
                self._add(token.content or str(token.attrs["src"]))
                self._open.pop()
            case "fence" | "code_block":
                self._add(Element("pre", {}, [Element("code", {}, [token.content])]))
            case "code_inline":
                self._add(Element("code", {}, [token.content]))
            case "softbreak" | "hardbreak" | "hr":
                self._add(Element(token.tag))
            case _ if token.content:
                self._add(token.content)

    def _enter_link(self, token: Token, attribute: str) -> None:
        """Of a link that is not allowed, or that is inside another, only the words are left."""
        address, title = str(token.attrs[attribute]), str(token.attrs.get("title", ""))
        if not _ADDRESS.match(address) or any(each.tag == "a" for each in self._open):
            return self._open.append(self._open[-1])
        self._link_text += len(address) + len(title)
        self._enter("a", {"href": address} | ({"title": title} if title else {}))

    def _enter(self, tag: str, attributes: dict[str, str]) -> None:
        self._add(element := Element(tag, attributes))
        self._open.append(element)

    def _add(self, child: Element | str) -> None:
        if len(self._open) > MAX_DEPTH or self._link_text > MAX_LINK_TEXT:
            raise _TooIntricate
        self._open[-1].children.append(child)


def _attributes(token: Token) -> dict[str, str]:
    if "style" in token.attrs:  # of a table's cell
        return {"align": str(token.attrs["style"]).removeprefix("text-align:")}
    return {"start": str(token.attrs["start"])} if "start" in token.attrs else {}
