"""Where an agent works and what it may do there: the checks on `cwd`, `model` and `allow`."""

import os
import re
from collections.abc import Iterable

from ..checks import label, text
from ..errors import InvalidInput, shown, suggestion

MAX_PATH = 4096

# The kinds of tool, as the Agent Client Protocol names them. docs/coding-agents.md says what each lets an agent do.
KINDS = ("read", "search", "think", "edit", "delete", "move", "execute", "fetch", "switch_mode", "other")
ALL = "all"

_MEANT = {
    "write": "edit",
    "bash": "execute",
    "shell": "execute",
    "run": "execute",
    "web": "fetch",
    "mcp": "other",
}


def allowed(value: Iterable[str] | str | None) -> tuple[str, ...] | None:
    """Kinds of tool in their one spelling and order. Commas and spaces part them too."""
    if value is None:
        return None
    given = [value] if isinstance(value, str) else value
    if not isinstance(given, list | tuple | set | frozenset) or not all(
        isinstance(each, str) for each in given
    ):
        raise InvalidInput("allow", f'{shown(value)} is not a list of words. Write it like ["read", "edit"].')
    words = {word for each in given for word in re.findall(r"[^\s,]+", each[:1000].lower())}
    for word in sorted(words - {ALL, *KINDS}):
        hint = f" Did you mean {_MEANT[word]!r}?" if word in _MEANT else suggestion(word, (ALL, *KINDS))
        raise InvalidInput(
            "allow", f"{shown(word)} is not a kind of tool.{hint} Use {ALL}, {', '.join(KINDS)}."
        )
    return (ALL,) if ALL in words else tuple(kind for kind in KINDS if kind in words)


def kinds_in(allow: Iterable[str]) -> frozenset[str]:
    """With `all` spelled out."""
    return frozenset(KINDS if ALL in allow else allow)


def folder(value: str | os.PathLike[str] | None) -> str | None:
    """An absolute path, since the process that runs a series need not start where the one that made it did."""
    if value is None:
        return None
    path = text("cwd", os.fspath(value) if isinstance(value, os.PathLike) else value, MAX_PATH)
    if not path.strip():
        raise InvalidInput("cwd", "it is empty. Name a folder, or leave it out.")
    return os.path.abspath(os.path.expanduser(path))


def model_name(value: str | None) -> str | None:
    """It becomes an argument of a command, so it cannot look like a flag."""
    if (name := label("model", value)) is not None and name.startswith("-"):
        raise InvalidInput("model", f"{shown(value)} is not a model's name. None starts with a dash.")
    return name
