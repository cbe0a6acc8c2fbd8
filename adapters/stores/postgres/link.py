"""One connection to the server.

Statements go out as text, several to a message, with their values quoted by libpq. That takes one round
trip and prepares nothing, so a transaction pooler is no obstacle. It also keeps the server's idle timeout
running until the whole message has arrived, which a pipeline of bound statements does not.
"""

import selectors
import time
import weakref
from collections.abc import Sequence
from typing import Any

import psycopg
from psycopg import pq
from psycopg.adapt import Transformer

from ....kernel.errors import StoreError, StoreUnavailable, TryAgain
from ....kernel.state.rows import Row
from .address import Address

# Error codes, or their classes.
_REDO = ("40001", "40P01")  # serialization failure, deadlock
_LOST = ("08", "57P", "25P03", "25006")  # connection, shutdown, idle too long, no longer the primary
_PASSING = ("53", "55", "57", "58")  # out of disk or memory, lock or statement timeout, I/O

_Selector = getattr(selectors, "PollSelector", selectors.SelectSelector)  # neither holds a descriptor


class Link:
    """Raises only `StoreError`, and never with psycopg's error in the chain: that one holds the password."""

    def __init__(self, address: Address) -> None:
        self.name = address.name
        connection = _connect(address)
        self.close = weakref.finalize(self, connection.close)  # also if its thread was abandoned
        self.close.atexit = False  # a thread may still be using it
        self.wire = connection.pgconn
        self._escaping = pq.Escaping(self.wire)
        self._loader = Transformer(connection)

    @property
    def lost(self) -> bool:
        return not self.close.alive

    @property
    def idle(self) -> bool:
        return not self.lost and self.wire.transaction_status == pq.TransactionStatus.IDLE

    def bind(self, sql: str, parameters: Sequence[Any]) -> str:
        """`sql` with a literal in place of each `?`."""
        first, *rest = sql.split("?")
        return first + "".join(self.quote(value) + text for value, text in zip(parameters, rest, strict=True))

    def quote(self, value: str | int | None) -> str:
        if value is None:
            return "NULL"
        if isinstance(value, int):
            return f"({value:d})"
        if "\0" in value:
            raise StoreError(f"The store {self.name} cannot hold text with a NUL character. Remove it.")
        if self.lost:
            raise self._lose("it was closed")
        return self._escaping.escape_literal(value.encode()).decode()

    def run(self, statements: Sequence[str], patience: float) -> Sequence[Row]:
        """The rows of the last statement that has any. `TryAgain` with `lost` set means no answer came."""
        results: list[pq.abc.PGresult] = []
        trouble = None
        try:
            self._exchange(";".join(statements).encode(), results, time.monotonic() + patience)
        except TimeoutError:
            trouble = f"no answer in {patience:g} seconds"
        except (psycopg.Error, OSError) as error:
            trouble = _first_line(str(error))
        except BaseException:  # an interrupt leaves the answer half read
            self.close()
            raise
        for result in results:
            if result.status == pq.ExecStatus.FATAL_ERROR:
                raise self._refusal(result, answered=trouble is None)
        if trouble is not None:
            raise self._lose(trouble)
        for result in reversed(results):
            if result.status == pq.ExecStatus.TUPLES_OK:
                self._loader.set_pgresult(result)
                return self._loader.load_rows(0, result.ntuples, tuple)
        return []

    def _exchange(self, message: bytes, results: list[pq.abc.PGresult], deadline: float) -> None:
        wire = self.wire
        wire.send_query(message)
        while wire.flush():
            self._wait(selectors.EVENT_READ | selectors.EVENT_WRITE, deadline)
        while True:
            while wire.is_busy():
                self._wait(selectors.EVENT_READ, deadline)
            if (result := wire.get_result()) is None:
                return
            results.append(result)

    def _wait(self, events: int, deadline: float) -> None:
        with _Selector() as selector:
            selector.register(self.wire.socket, events)
            if not selector.select(max(deadline - time.monotonic(), 0)):
                raise TimeoutError
        self.wire.consume_input()

    def _refusal(self, result: pq.abc.PGresult, *, answered: bool) -> StoreError:
        code = (result.error_field(pq.DiagnosticField.SQLSTATE) or b"08").decode()
        said = result.error_field(pq.DiagnosticField.MESSAGE_PRIMARY) or result.error_message
        why = _first_line(said.decode(errors="replace"))
        if not answered or code.startswith(_LOST):
            return self._lose(why)
        kind = TryAgain if code in _REDO else StoreUnavailable if code.startswith(_PASSING) else StoreError
        return kind(f"The store {self.name} cannot be used: {why}.")

    def _lose(self, why: str) -> TryAgain:
        self.close()
        return TryAgain(f"The connection to the store {self.name} was lost: {why}.")


def _connect(address: Address) -> psycopg.Connection[Any]:
    try:
        return psycopg.connect(autocommit=True, prepare_threshold=None, **address.options)
    except (psycopg.Error, UnicodeError) as error:
        why = _first_line(str(error)).removeprefix("connection failed: ")
    raise StoreUnavailable(
        f"Cannot connect to the store {address.name}: {why}. Check that the server is up, and the URL's "
        "host, port, database, user and password."
    )


def _first_line(text: str) -> str:
    return " ".join(text.strip().partition("\n")[0].split()).rstrip(".")
