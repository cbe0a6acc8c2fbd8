"""An entry as a person reads it: a title, and its text in parts that a service takes."""

from bisect import bisect_left
from collections.abc import Callable
from typing import NamedTuple

from ...kernel.model.snapshots import Entry, EntryKind
from .escaping import for_title, printable

MAX_PARTS = 50  # enough for the longest reply in a chat, and a bound on what text messages cost
LONGEST_NAME = 40

_CUT = "The rest is too long to send. See `wakeful schedule runs`."


class Message(NamedTuple):
    title: str
    text: str


def messages(entry: Entry, fits: Callable[[Message], bool]) -> list[Message]:
    """Their texts add up to the entry's, but for the white space at which it was split."""
    title, rest = _title(entry), printable(entry.text).strip() or "(no text)"
    if fits(whole := Message(title, rest)):
        return [whole]
    widest_title = f"{title} ({MAX_PARTS}/{MAX_PARTS})"
    texts: list[str] = []
    while rest and len(texts) < MAX_PARTS:
        end = _end_of_part(rest, lambda text: fits(Message(widest_title, text)))
        texts.append(rest[:end].rstrip())
        rest = rest[end:].lstrip("\n")
    texts = [text for text in texts if text] + [_CUT] * bool(rest)
    return [Message(f"{title} ({number}/{len(texts)})", text) for number, text in enumerate(texts, 1)]


def _title(entry: Entry) -> str:
    """Such as "nightly: report". A series that has no name is known by its id, which goes last."""
    name = entry.name or "wakeful"
    if len(name) > LONGEST_NAME:
        name = name[: LONGEST_NAME - 1] + "…"
    if entry.kind is EntryKind.REPORT:
        what = entry.cause or entry.kind
    else:
        what = f"{entry.kind} ({entry.cause})" if entry.cause else entry.kind
    origin = f", from {entry.series_id}" if entry.series_id and not entry.name else ""
    return for_title(f"{name}: {what}{origin}")


def _end_of_part(text: str, fits: Callable[[str], bool]) -> int:
    """As much as fits, less an unfinished line or word if that leaves half of it."""
    beyond = 256  # doubled first, so that a long text is not measured whole for each of its parts
    while beyond < len(text) and fits(text[:beyond]):
        beyond *= 2
    ends = range(1, min(beyond, len(text)) + 1)
    most = max(1, bisect_left(ends, True, key=lambda end: not fits(text[:end])))
    if most < len(text):
        for separator in ("\n", " "):
            if (found := text.rfind(separator, most // 2, most + 1)) > 0:
                return found + 1
    return most
