"""Checks on single values from outside. Each returns the clean value, or raises `InvalidInput`."""

import re
from collections.abc import Mapping
from enum import StrEnum
from typing import Any, TypeVar

from .errors import InvalidInput, shown, suggestion

MAX_PROMPT = 256 * 1024
MAX_LABEL = 200
MAX_NESTING = 100

Choice = TypeVar("Choice", bound=StrEnum)

_MOST_COUNT = 10**15
_NOT_IN_LABELS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")
_NOT_IN_TEXT = re.compile(r"[\x00\ud800-\udfff]")


def whole(value: object, name: str, *, least: int = 0, most: int = _MOST_COUNT) -> int:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, bool) or not isinstance(value, int) or not least <= value <= most:
        raise InvalidInput(
            name, f"{shown(value)} is not allowed. Use a whole number from {least} to {most:,}."
        )
    return value


def choice(kind: type[Choice], name: str, value: object) -> Choice:
    if isinstance(value, kind):
        return value
    try:
        return kind(str(value).strip().lower())
    except ValueError:
        hint = suggestion(str(value), map(str, kind))
        raise InvalidInput(name, f"{shown(value)} is not one of {', '.join(kind)}.{hint}") from None


def label(name: str, value: str | None) -> str | None:
    """A name of a series, session, owner or mission."""
    if value is None:
        return None
    if (
        not isinstance(value, str)
        or not value.strip()
        or len(value) > MAX_LABEL
        or _NOT_IN_LABELS.search(value)
    ):
        raise InvalidInput(
            name, f"{shown(value)} is not allowed. Use one line of 1 to {MAX_LABEL} characters."
        )
    return value.strip()


def text(name: str, value: str, limit: int = MAX_PROMPT) -> str:
    if not isinstance(value, str):
        raise InvalidInput(name, f"{shown(value)} is not text. Give a string.")
    if len(value) > limit:
        raise InvalidInput(
            name,
            f"it has {len(value):,} characters, and the limit is {limit:,}. "
            "Put long material in a file and name the file instead.",
        )
    if "\0" in value or (not value.isascii() and _NOT_IN_TEXT.search(value)):
        raise InvalidInput(name, "it holds a NUL or a lone surrogate. Send valid UTF-8 text.")
    return value


def nesting(name: str, value: object) -> None:
    """It is stored inside other JSON, and encoders have a limit. This also stops a value that holds itself."""
    level: list[Any] = [value]
    for _ in range(MAX_NESTING):
        inner = (item for each in level for item in (each.values() if isinstance(each, Mapping) else each))
        level = list({id(item): item for item in inner if isinstance(item, dict | list | tuple)}.values())
        if not level:
            return
    raise InvalidInput(name, f"it is nested more than {MAX_NESTING} deep. Flatten it, or store it as text.")
