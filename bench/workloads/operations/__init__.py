"""Each operation, as the library, the CLI, the HTTP API and the tool spell it.

They are in an order in which each can follow the last. `$name` is a series that `create` made, `$old` one that was
there before, `$busy` one with history, and `$since` when that began. An operation's `before` may set more.
"""

from . import inbox, runs, series, store
from .operation import Operation

__all__ = ["OPERATIONS", "Operation"]

OPERATIONS = [*series.MAKING, *series.FINDING, *runs.ALL, *series.ENDING, *inbox.ALL, *store.ALL]
