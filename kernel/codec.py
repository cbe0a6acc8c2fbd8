"""JSON and storable text."""

from typing import Any

import orjson

loads = orjson.loads
to_bytes = orjson.dumps  # for what every fire writes, where one call less is worth the `.decode()`


def dumps(value: Any) -> str:
    return orjson.dumps(value).decode()


def dumps_rows(value: Any) -> str:
    """`dumps`, for a value that may hold named tuples."""
    return orjson.dumps(value, default=tuple).decode()


def dumps_members(value: dict[str, Any]) -> str:
    """`dumps`, for an object whose members may be nested as deeply as `dumps` allows on their own."""
    return dumps({key: orjson.Fragment(orjson.dumps(member)) for key, member in value.items()})


def lenient(value: Any) -> str:
    """`dumps`, for a value from the host's code. What JSON has no form for becomes its text."""
    return orjson.dumps(value, default=str, option=orjson.OPT_NON_STR_KEYS).decode()


def canonical(value: Any) -> str:
    """JSON in which equal values have equal text."""
    return orjson.dumps(value, option=orjson.OPT_SORT_KEYS).decode()


def pretty(value: Any) -> str:
    return orjson.dumps(value, option=orjson.OPT_INDENT_2).decode()


def storable(text: str, limit: int) -> str:
    """An agent's text, cut to `limit` characters and rid of lone surrogates, which no store takes."""
    if len(text) > limit:
        mark = f"\n[cut: {len(text):,} characters in all]"
        text = text[: limit - len(mark)] + mark
    return text if text.isascii() else text.encode(errors="replace").decode()
