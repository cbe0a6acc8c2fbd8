"""Replacing the one kind of statistics that no query can be written against.

A table that was analysed just after it was emptied is taken to stay empty however it grows. Every index of it then
looks free, and the planner may read the whole of a wrong one for each look-up until autovacuum comes round.
"""

from collections import Counter

from ....kernel.ports import Changes
from ....kernel.state.rows import TABLES
from ..sql import SqlTransaction

CHECK_EVERY = 1000  # rows put into one table

_ANALYZE_IF_TAKEN_AS_EMPTY = (
    "DO $$ BEGIN IF EXISTS (SELECT FROM pg_class WHERE oid = '{0}'::regclass AND relpages > 0 "
    "AND reltuples BETWEEN 0 AND 1) THEN ANALYZE (SKIP_LOCKED) {0}; END IF; END $$"
)


class Statistics:
    def __init__(self) -> None:
        self._unchecked: Counter[str] = Counter()

    def keep_up(self, tx: SqlTransaction, applied: Changes) -> None:
        for table in (*TABLES, "lines"):
            self._unchecked[table] += len(getattr(applied, table))
            if self._unchecked[table] >= CHECK_EVERY:
                self._unchecked[table] = 0
                tx.execute(_ANALYZE_IF_TAKEN_AS_EMPTY.format(table))
