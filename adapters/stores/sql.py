"""The queries that SQLite and PostgreSQL share, from the `sql_` modules. Parameters are written `?`."""

from ...kernel.ports import Changes, Reads
from . import word_index
from .sql_base import R, marks, typed
from .sql_listing import SqlListing

__all__ = ["R", "SqlTransaction", "marks", "typed"]


class SqlTransaction(SqlListing):
    """`ports.Transaction`, less what depends on the database."""

    def expect(self, reads: Reads) -> None:
        """Only a database at a distance has a use for it."""

    def indexes_words(self) -> bool:
        return True

    def apply(self, changes: Changes) -> None:
        if changes.schedules or changes.drop_series:
            reworded, _ = self._by_wording(changes)
            if (reworded or changes.drop_series) and self.indexes_words():
                word_index.update(self, reworded, changes.drop_series)
        super().apply(changes)
