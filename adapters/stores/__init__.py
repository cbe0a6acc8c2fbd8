"""Stores, and choosing one from a path or URL."""

import os
import re

from ...kernel.errors import InvalidInput, shown
from ...kernel.ports import Store

StoreLike = str | os.PathLike[str] | Store


def store_at(where: StoreLike, *, real_time: bool = True) -> Store:
    """An unopened store. Without `real_time`, PostgreSQL takes the time from the scheduler's clock."""
    if not isinstance(where, str | os.PathLike):
        if not hasattr(where, "transaction"):
            raise InvalidInput("store", f"{shown(where)} is not a path, a URL or a Store.")
        return where
    location = os.fspath(where).strip()
    if not location:
        raise InvalidInput("store", "it is empty. Give a path such as 'schedules.db', or ':memory:'.")
    if scheme := re.match(r"([A-Za-z][A-Za-z0-9+.-]+):/", location):
        if scheme[1].lower() not in ("postgresql", "postgres"):
            raise InvalidInput(
                "store",
                f"the scheme {scheme[1]!r} is not known. Use postgresql://..., a path that ends in .json for "
                "the JSON queue, or any other plain path for SQLite.",
            )
        from .postgres import PostgresStore

        return PostgresStore(location, real_time=real_time)
    if location.lower().endswith(".json"):
        from .json_queue import JsonQueueStore

        return JsonQueueStore(location)
    from .sqlite import SqliteStore

    return SqliteStore(location)
