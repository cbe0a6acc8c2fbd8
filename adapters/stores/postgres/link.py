"""One connection to the server. Statements are added, sent and waited for apart, so that many share a round trip.

Values go as bound parameters, because the server logs the text of a statement that fails, and a value may be a prompt.
"""

import selectors
import time
import weakref
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any, NamedTuple

import psycopg
from psycopg import pq
from psycopg.adapt import Transformer

from ....kernel import codec
from ....kernel.errors import StoreError, StoreUnavailable, TryAgain
from ....kernel.state.rows import Row
from .address import Address
from .preparing import Prepared

# Error codes, or their classes.
_REDO = ("40001", "40P01")  # serialization failure, deadlock
_LOST = ("08", "57P", "25P03", "25006")  # connection, shutdown, idle too long, no longer the primary
_PASSING = ("53", "55", "57", "58")  # out of disk or memory, lock or statement timeout, I/O
_LOCK_TIMEOUT = "55P03"

_BIGINT, _TEXT, _JSONB = 20, 25, 3802  # the server's numbers for these types

_Selector = getattr(selectors, "PollSelector", selectors.SelectSelector)  # neither holds a descriptor


class LockTimeout(StoreUnavailable):
    """The wait for a lock ran out."""


class Statement(NamedTuple):
    sql: bytes
    values: tuple[bytes | None, ...] = ()
    types: tuple[int, ...] = ()


def bind(sql: str, parameters: Sequence[Any] = ()) -> Statement:
    """A parameter is an int, a str or None; or a list, of those or of rows of those, which goes as `jsonb`."""
    values: list[bytes | None] = []
    types = []
    for value in parameters:
        if value is None or isinstance(value, int):
            values.append(None if value is None else b"%d" % value)
            types.append(_BIGINT)
            continue
        text = value if isinstance(value, str) else codec.dumps_rows(value)
        if "\0" in text or (text is not value and _escapes_nul(text)):
            raise StoreError("PostgreSQL cannot hold text with a NUL character. Remove it.")
        values.append(text.encode())
        types.append(_TEXT if text is value else _JSONB)
    return Statement(_numbered(sql), tuple(values), tuple(types))


class Answer:
    """To one statement. It comes with its link's next `wait`."""

    def __init__(self, loader: psycopg.abc.Transformer) -> None:
        self.result: pq.abc.PGresult | None = None
        self._loader = loader
        self._rows: Sequence[Row] | None = None

    @property
    def has_come(self) -> bool:
        return self.result is not None

    def rows(self) -> Sequence[Row]:
        if self._rows is None:
            assert self.result is not None
            self._loader.set_pgresult(self.result)
            self._rows = self._loader.load_rows(0, self.result.ntuples, tuple)
        return self._rows


class Link:
    """Raises only `StoreError`, and never with psycopg's error in the chain: that one holds the password."""

    def __init__(self, address: Address) -> None:
        self.name = address.name
        connection = _connect(address)
        self.close = weakref.finalize(self, connection.close)  # also if its thread was abandoned
        self.close.atexit = False  # a thread may still be using it
        self.wire = connection.pgconn
        self.direct = False  # it is known to reach the server with no pooler between
        self.prepares = False
        self.prepared = Prepared()
        self._loader = Transformer(connection)
        self._unsent: list[tuple[Statement, bool, Answer]] = []  # each with whether to prepare it
        self._awaited: list[Answer | None] = []  # one for each result to come; None for that of preparing
        self._batches = 0  # that have been sent, and not waited for

    @property
    def lost(self) -> bool:
        return not self.close.alive

    @property
    def idle(self) -> bool:
        return not self.lost and self.wire.transaction_status == pq.TransactionStatus.IDLE

    def add(self, statement: Statement, *, routine: bool = True) -> Answer:
        """One that is not `routine` is planned afresh, for its values."""
        self._unsent.append((statement, routine and self.prepares, answer := Answer(self._loader)))
        return answer

    def send(self, patience: float) -> None:
        """No timeout runs while the server waits for the rest of a batch: see `beginning.end_silent_holder`."""
        self._exchange(self._send_batch, patience)

    def wait(self, patience: float) -> None:
        """For the answers to all that has been added. `TryAgain` with `lost` set means that none came."""
        results = self._exchange(self._pipeline, patience)
        awaited, self._awaited = self._awaited, []
        for answer, result in zip(awaited, results, strict=True):
            if answer is not None:
                answer.result = result

    def script(self, statements: Sequence[str], patience: float) -> Sequence[Row]:
        """The rows of the last that has any. They hold no values, and go as one message."""
        answer = Answer(self._loader)
        for result in self._exchange(partial(self._message, ";".join(statements).encode()), patience):
            if result.status == pq.ExecStatus.TUPLES_OK:
                answer.result = result
        return answer.rows() if answer.has_come else []

    def roll_back(self, patience: float) -> None:
        """Ends any transaction, with all that it had added."""
        self._unsent, self._awaited, self.prepares = [], [], False
        if self._batches:
            with suppress(StoreError):
                self._exchange(self._pipeline, patience)
        if not self.lost and not self.idle:
            self.script(["ROLLBACK"], patience)

    def _exchange(
        self, exchange: Callable[[list[pq.abc.PGresult], float], None], patience: float
    ) -> list[pq.abc.PGresult]:
        results: list[pq.abc.PGresult] = []
        trouble = None
        try:
            exchange(results, time.monotonic() + patience)
        except TimeoutError:
            trouble = f"no answer in {patience:g} seconds"
        except (psycopg.Error, OSError) as error:
            trouble = _first_line(str(error))
        except BaseException:  # an interrupt leaves the answer half read
            self.close()
            raise
        for result in results:
            if result.status == pq.ExecStatus.FATAL_ERROR:
                self.prepared.doubt()
                raise self._refusal(result, answered=trouble is None)
        if trouble is not None:
            raise self._lose(trouble)
        return results

    def _message(self, message: bytes, results: list[pq.abc.PGresult], deadline: float) -> None:
        self.wire.send_query(message)
        self._flush(deadline)
        while (result := self._next_result(deadline)) is not None:
            results.append(result)

    def _send_batch(self, results: list[pq.abc.PGresult], deadline: float) -> None:
        statements, self._unsent, wire = self._unsent, [], self.wire
        if statements:
            wire.enter_pipeline_mode()
            for (sql, values, types), prepare, answer in statements:
                name, new = self.prepared.name_of(wire, sql, types) if prepare else (None, False)
                self._awaited += [None, answer] if new else [answer]
                if name is None:
                    wire.send_query_params(sql, values, types)
                else:
                    wire.send_query_prepared(name, values)
            wire.pipeline_sync()
            self._batches += 1
            self._flush(deadline)

    def _pipeline(self, results: list[pq.abc.PGresult], deadline: float) -> None:
        self._send_batch(results, deadline)
        while self._batches:
            if (result := self._next_result(deadline)) is None:  # it ends each statement's results
                if self.wire.status == pq.ConnStatus.BAD:
                    raise OSError("the server closed it")
            elif result.status == pq.ExecStatus.PIPELINE_SYNC:
                self._batches -= 1
            else:
                results.append(result)
        self.wire.exit_pipeline_mode()

    def _flush(self, deadline: float) -> None:
        while self.wire.flush():
            self._wait(selectors.EVENT_READ | selectors.EVENT_WRITE, deadline)

    def _next_result(self, deadline: float) -> pq.abc.PGresult | None:
        while self.wire.is_busy():
            self._wait(selectors.EVENT_READ, deadline)
        return self.wire.get_result()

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
        if code == _LOCK_TIMEOUT:
            return LockTimeout(f"The store {self.name} is locked by another connection: {why}.")
        kind = TryAgain if code in _REDO else StoreUnavailable if code.startswith(_PASSING) else StoreError
        return kind(f"The store {self.name} cannot be used: {why}.")

    def _lose(self, why: str) -> TryAgain:
        self.close()
        return TryAgain(f"The connection to the store {self.name} was lost: {why}.")


@lru_cache(maxsize=256)
def _numbered(sql: str) -> bytes:
    """With `$1`, `$2` and so on in place of each `?`."""
    first, *rest = sql.split("?")
    return (first + "".join(f"${number}{text}" for number, text in enumerate(rest, 1))).encode()


def _escapes_nul(json: str) -> bool:
    """The server would refuse it too, but would log the text around it."""
    return "\\u0000" in json and "\\u0000" in json.replace("\\\\", "")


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
