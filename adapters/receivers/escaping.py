"""Keeps a model's text from pinging people or becoming markup, where apprise does not see to that.

apprise is told that the text is plain, so it escapes it for the services that take HTML or Markdown, and for Slack.
That leaves mentions, and the services that it takes for plain although they render markup.
"""

import html
import re
from collections.abc import Callable

Escape = Callable[[str], str]

_BREAK = "\u200b"  # a space of no width: a reader does not see it, and a parser stops at it
_ADDRESS = r"(?P<address>\bhttps?://[\w\-.~:/?#%&=+,;@]+)"  # matched first, so that it stays usable
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
# These ping even from inside a word or an address.
_EVERYONE = re.compile(r"@(?=everyone|here|(?:channel|all|room)\b)", re.IGNORECASE)
_MENTION = re.compile(rf"{_ADDRESS}|(?<![A-Za-z0-9])@(?=[^\s{_BREAK}])")
_TAG_OR_LINK = re.compile(r"<(?=[^\s\d=])|\](?=[(\[:])")
_MARKDOWN = re.compile(rf"{_ADDRESS}|[\\*_~`|\[\]<>#]")


def printable(text: str) -> str:
    """Plain newlines, and a replacement mark for each control character."""
    return _CONTROLS.sub("\ufffd", "\n".join(text.splitlines()))


def for_title(text: str) -> str:
    """apprise escapes no titles, and a mail reader decodes `=?...?=` in a subject."""
    return printable(text).replace("<", "‹").replace(">", "›").replace("=?", f"={_BREAK}?")


def _as_it_is(text: str) -> str:
    return text


def _without_mentions(text: str) -> str:
    text = _EVERYONE.sub(f"@{_BREAK}", text)
    return _MENTION.sub(lambda found: found["address"] or f"@{_BREAK}", text)


def _for_telegram(text: str) -> str:
    """apprise would drop empty lines and indents, and so flatten paragraphs, lists and code."""
    return re.sub(r"(?m)^(?=\s)", _BREAK, _without_mentions(text))


def _for_discord(text: str) -> str:
    return _MARKDOWN.sub(lambda found: found["address"] or f"\\{found[0]}", _without_mentions(text))


def _for_desktop_bus(text: str) -> str:
    return html.escape(text, quote=False)


def _for_any_chat(text: str) -> str:
    """Whichever markup the service has, the text makes no mention, tag or labelled link in it."""
    return _TAG_OR_LINK.sub(rf"\g<0>{_BREAK}", _without_mentions(text))


_BY_PLUGIN: dict[str, Escape] = {
    "NotifySlack": _without_mentions,
    "NotifyTelegram": _for_telegram,
    "NotifyDiscord": _for_discord,
    **dict.fromkeys(("NotifyDBus", "NotifyGLib"), _for_desktop_bus),
    **dict.fromkeys(("NotifyEmail", "NotifyNtfy", "NotifyGnome", "NotifyMacOSX", "NotifyWindows"), _as_it_is),
}


def escape_for(plugin: type) -> Escape:
    return _BY_PLUGIN.get(plugin.__name__, _for_any_chat)
