"""SQLAlchemy, as three of the peers use it."""

import sqlite3

from sqlalchemy import Engine, event


def url_of(where: str, *, sqlite: str = "sqlite", postgres: str = "psycopg") -> str:
    return (
        where.replace("postgresql:", f"postgresql+{postgres}:") if "://" in where else f"{sqlite}:///{where}"
    )


def use_wal(where: str, synchronous: str = "NORMAL") -> None:
    """For every engine that this process makes, if the store is SQLite."""
    if "://" in where:
        return

    @event.listens_for(Engine, "connect")
    def tune(connection: sqlite3.Connection, _) -> None:
        cursor = connection.cursor()
        for pragma in ("journal_mode = WAL", f"synchronous = {synchronous}", "cache_size = -16000"):
            cursor.execute(f"PRAGMA {pragma}")
        cursor.close()
