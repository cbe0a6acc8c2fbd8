"""Reading the queue file, and jcode's keys as wakeful's fields."""

from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, TypedDict, cast

from ....kernel import codec
from ....kernel.checks import label, whole
from ....kernel.errors import InvalidInput, StoreError, shown
from ....kernel.model.options import ALIASES, OPTIONS, TRIGGERS
from ....kernel.model.parsing import parse_number
from ....kernel.ports import Transaction
from ....kernel.state import notes
from ....kernel.time import units
from ....kernel.time.cron_text import without_zone
from .files import REBUILD, asks_for_rebuild, digest_of
from .stamps import STAMP, TIME_KEYS

OWN_KEYS = frozenset((*OPTIONS, *ALIASES))
SESSION_KEYS = {"session": "session_id", "spawn": "parent_session_id", "ambient": "session_id"}
# The `scheduled_for` of a series with no next time. jcode rejects a whole file in which an item has none, and
# fires an item whose time has passed.
NO_TIME = "2999-12-31T00:00:00Z"

_TARGETS = {"session": "resume", "spawn": "spawn", "ambient": "ambient"}
_DETAILS = {"working_dir": "Working directory: ", "git_branch": "Branch: ", "additional_context": ""}
_REWRITTEN = OWN_KEYS | {STAMP, "scheduled_for", "status", "created_by_session", "repeat"}


class Content(NamedTuple):
    """What the queue file holds."""

    items: list[Any] | None  # None asks for the file to be written afresh from the journal
    envelope: dict[str, Any] | None


class ItemNote(TypedDict, total=False):
    """The value of a `notes.ITEM`: what a series' item held besides its schedule."""

    extras: dict[str, Any]  # see `extras_in`
    seen: dict[str, list[int]]  # by stamp: the item's `Aspects` when that copy of it was last read
    copy: str  # the copy of the file that it was added in
    times: dict[str, dict[str, str]]  # see `moving_times.Readings`
    removed: bool  # it was cancelled by being taken out of the file
    unreadable: Any  # the item as it came, if it was refused
    refused: str  # the field that it was refused for
    before: list[int]  # the `Aspects` that it had before that


def item_notes(tx: Transaction, ids: list[str]) -> dict[str, ItemNote]:
    """The note of each of these series, which is empty if it has none."""
    read = map(notes.ITEM.read, tx.notes([notes.ITEM.prefix + series_id for series_id in ids]))
    found = {note.subject: cast("ItemNote", note.value) for note in read if note}
    return {series_id: found.get(series_id, {}) for series_id in ids}


def read_content(data: bytes, path: Path) -> Content:
    try:
        top = codec.loads(data.decode("utf-8-sig"))
    except ValueError as error:
        raise _unreadable(path, str(error)) from None
    if isinstance(top, list):
        content = Content(top, None)
    elif asks_for_rebuild(data):
        content = Content(None, None)
    elif isinstance(top, dict) and isinstance(top.get("items"), list):
        content = Content(top["items"], top | {"items": []})
    else:
        raise _unreadable(path, 'it is neither an array of items nor an object with "items"')
    # An item is kept one level down in a note, as it is in the list here, and the envelope three down in a snapshot.
    if not (_fits(content.items, 0) and _fits(content.envelope, 3)):
        raise _unreadable(path, "it is nested more than 250 deep")
    return content


def _fits(value: Any, depth: int) -> bool:
    """Whether it can be encoded that many levels down. The encoder stops at about 254."""
    for _ in range(depth):
        value = [value]
    try:
        codec.dumps(value)
    except TypeError:
        return False
    return True


def writable(item: Any) -> Any:
    """An item in which a value that is nested too deep for the queue file has become its JSON text."""
    if _fits(item, 2):
        return item
    if isinstance(item, dict):
        return {key: value if _fits(value, 3) else codec.dumps(value) for key, value in item.items()}
    return codec.dumps(item)


def _unreadable(path: Path, why: str) -> StoreError:
    return StoreError(
        f"{path} is damaged or is not a queue file ({why}). It was left as it is. Correct it, or "
        f"replace its content with {REBUILD} to have it written again from its journal."
    )


def id_in(item: Any) -> str | None:
    """A repeating item's `id` changes as jcode requeues it, so its series goes by `recurrence_id`."""
    if isinstance(item, dict):
        repeat = item.get("repeat")
        for value in (repeat.get("recurrence_id") if isinstance(repeat, dict) else None, item.get("id")):
            with suppress(InvalidInput):
                if found := label("id", str(value) if type(value) is int else value):
                    return found
    return None


def made_up_id(item: Any, occurrence: int) -> str:
    """The same in every process, and at every reading until the file is rewritten with it."""
    recurs = isinstance(item, dict) and any(item.get(key) for key in ("repeat", *TRIGGERS) if key != "at")
    return f"{'recur' if recurs else 'sched'}_{digest_of(codec.canonical([item, occurrence]).encode())[:20]}"


def _text(item: dict[str, Any], key: str) -> str:
    if not isinstance(value := item.get(key), str | None):
        raise InvalidInput(key, f"{shown(value)} is not text. Put it in double quotes.")
    return value or ""


def zone_in(fields: dict[str, Any], default: str = "UTC") -> str:
    """The zone of an item's times, or of one of its triggers'."""
    tz = fields.get("tz") or fields.get("timezone") or None
    if isinstance(expr := fields.get("cron"), str):
        _, tz = without_zone(expr, tz)
    return units.zone_name(tz or default)


def task_of(item: dict[str, Any]) -> str:
    description, context = _text(item, "task_description"), _text(item, "context")
    return description if description.strip() else context


def details_of(item: dict[str, Any]) -> str:
    """What follows the task in the delivered message."""
    lines = [title + value for key, title in _DETAILS.items() if (value := _text(item, key))]
    if names := item.get("relevant_files"):
        if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
            raise InvalidInput("relevant_files", f'{shown(names)} is not a list of paths. Write ["a.txt"].')
        lines.insert(0, "Relevant files: " + ", ".join(names))
    return "\n\n" + "\n".join(lines) if lines else ""


def repeat_of(item: dict[str, Any]) -> dict[str, Any] | None:
    if not isinstance(repeat := item.get("repeat"), dict | None):
        raise InvalidInput("repeat", f'{shown(repeat)} is not an object. Write {{"every_minutes": 15}}.')
    return repeat


def count_in(repeat: dict[str, Any], key: str) -> int:
    name = f"repeat.{key}"
    return whole(parse_number(repeat.get(key), name), name, least=1, most=10**9)


def fields_in(item: Any) -> dict[str, Any]:
    """An item's fields for `parse_schedule`, less its time and `repeat.remaining`."""
    if not isinstance(item, dict):
        raise InvalidInput("item", f"{shown(item)} is not a JSON object. Correct it, or remove it.")
    given: dict[str, Any] = {}

    def put(name: str, value: Any, key: str) -> None:
        if value is not None and given.setdefault(name, value) != value:
            raise InvalidInput(key, f"it disagrees with another key that gives the {name}. Keep one.")

    for key, value in item.items():
        if key in OWN_KEYS and key not in ("target", *TIME_KEYS):
            put(ALIASES.get(key) or key, value, key)
    put("prompt", task_of(item) or None, "context")
    if isinstance(given.get("prompt"), str) and given["prompt"].strip():
        given["prompt"] += details_of(item)
    elif "prompt" not in given and "monitor" not in given:
        raise InvalidInput("context", "it is missing or empty. Say what the agent should do.")
    put("owner", _text(item, "created_by_session") or None, "created_by_session")

    target = item.get("target")
    if isinstance(target, dict):
        kind = str(target.get("kind")).strip().lower()
        if kind not in _TARGETS:
            raise InvalidInput(
                "target.kind", f"{shown(target.get('kind'))} is not session, spawn or ambient."
            )
        put("session", _text(target, SESSION_KEYS[kind]) or None, "target")
        target = _TARGETS[kind]
    elif target is None and not item.keys() & {*TRIGGERS, "every", "session", "mode"}:
        target = "ambient"
    put("target", target, "target")

    if (repeat := repeat_of(item)) is not None:
        put("interval", 60 * count_in(repeat, "every_minutes"), "repeat")
    return given


def own_keys_in(item: Any, extras: dict[str, Any], options: Collection[str] = ()) -> dict[str, Any]:
    """Keys that were kept as unknown before an option took their name. They stay so until their value is changed.

    `options` are those that the series has, whose keys in the item are not the item's own.
    """
    if not isinstance(item, dict):
        return {}
    names = (OWN_KEYS & extras.keys() & item.keys()) - {"target", *options}
    return {name: extras[name] for name in extras if name in names and item[name] == extras[name]}


def without(item: Any, keys: Collection[str]) -> Any:
    return {key: value for key, value in item.items() if key not in keys} if keys else item


def extras_in(item: dict[str, Any]) -> dict[str, Any]:
    """The keys that go back into the file as they came: jcode's own detail, and any that are unknown."""
    extras = {key: value for key, value in item.items() if key not in _REWRITTEN}
    for name, known in (
        ("repeat", ("every_minutes", "remaining", "recurrence_id", "active_run")),
        ("target", ("kind", *SESSION_KEYS.values())),
    ):
        if isinstance(part := item.get(name), dict):
            if rest := {key: value for key, value in part.items() if key not in known}:
                extras[name] = rest
    return extras
