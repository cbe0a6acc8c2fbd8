"""The order in which to read a file's items, so that `after_series` may name one that comes later."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from graphlib import CycleError, TopologicalSorter
from typing import Any


def in_stages(items: Mapping[str, Any]) -> Iterator[list[str]]:
    """The ids of the items, each in a later stage than those that it follows. Any in a cycle come last."""
    followed = {key: names for key, item in items.items() if (names := _followed_by(item))}
    if not followed:
        yield list(items)
        return
    known_as = defaultdict(list)
    for key, item in items.items():
        known_as[key].append(key)
        if isinstance(item, dict) and isinstance(name := item.get("name"), str):
            known_as[name.strip()].append(key)
    sorter = TopologicalSorter(
        {
            key: [each for name in followed.get(key, ()) for each in known_as[name] if each != key]
            for key in items
        }
    )
    with suppress(CycleError):  # it still gives all that is outside the cycle
        sorter.prepare()
    places = {key: place for place, key in enumerate(items)}
    while stage := sorter.get_ready():
        yield [key for _, key in sorted((places.pop(key), key) for key in stage)]
        sorter.done(*stage)
    yield list(places)


def _followed_by(item: Any) -> list[str]:
    if not isinstance(item, dict):
        return []
    members = item["any_of"] if isinstance(item.get("any_of"), list) else ()
    names = (each.get("after_series") for each in (item, *members) if isinstance(each, dict))
    return [name.strip() for name in names if isinstance(name, str)]
