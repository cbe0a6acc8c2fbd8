"""The store itself: which transaction to begin, its commit, and what others have committed."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager

from ....kernel.errors import TryAgain
from ....kernel.ports import Reads, Transaction
from ....kernel.state.rows import TABLES
from ..schema import FORMAT
from . import beginning, listening, older, schema
from .address import parse_address
from .beginning import Begun, Limits
from .link import Link, Statement
from .links import ANSWER_WAIT, Links, log
from .statistics import Statistics
from .transaction import PostgresTransaction, statements_of


class PostgresStore:
    """Keeps to one schema: `schema`, or the URL's `?schema=NAME`, or `wakeful`.

    Time is the database's, so that no node's own clock matters. Without `real_time` it is the scheduler's,
    for tests on a virtual clock; node leases run on the database's all the same.
    """

    shared = True

    def __init__(self, url: str, *, schema: str | None = None, real_time: bool = True) -> None:
        self._address = address = parse_address(url, schema)
        self.name = address.name
        self._real_time = real_time
        self._id = os.urandom(8).hex()
        self._marker = f'"{address.schema}".wakeful_store'
        self._channel = f"wakeful_{address.key('channel'):x}"
        self._links = Links(address)
        self._writing = threading.Lock()
        self._format = FORMAT  # as last seen
        self._copies = older.Copies()
        self._statistics = Statistics()
        self._standing_by = False
        self._commits_polled = -1
        # The count of commits after the last write. It says nothing once a connection has been lost, since a
        # failover may have set it back.
        self._commits_written = self._losses_written = -1

    def exists(self) -> bool:
        """Whether the store has been created. It may be asked before `open`, and creates nothing."""
        with closing(Link(self._address)) as link:
            question = f"SELECT to_regclass('{self._marker}') IS NOT NULL"
            return bool(link.script([question], ANSWER_WAIT)[0][0])

    def open(self) -> None:
        self._links.open()
        try:
            self._format = schema.prepare(self._links, self._address)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._links.close()
        self._copies.forget()

    def transaction(
        self, now: int, *, write: bool, reads: Reads | None = None
    ) -> AbstractContextManager[Transaction]:
        own = None if self._real_time else now
        return self._write(own, reads) if write else self._read(own, reads)

    @contextmanager
    def _read(self, now: int | None, reads: Reads | None) -> Iterator[Transaction]:
        limits = beginning.READING if self._format == FORMAT else beginning.MIGRATING
        first = statements_of(reads) if reads and self._format == FORMAT else ()
        with self._begin(limits, now, write=False, reads=first) as begun:
            tx = PostgresTransaction(begun, self._statistics)
            if begun.format == FORMAT:
                if reads:
                    reads(tx)
                yield tx
                return
            copy = self._copies.of(tx, begun.commits)
        yield copy

    @contextmanager
    def _write(self, now: int | None, reads: Reads | None) -> Iterator[Transaction]:
        self._migrate(now)
        first = statements_of(reads) if reads else ()
        with self._writing, self._begin(beginning.WRITING, now, write=True, reads=first) as begun:
            if begun.format != FORMAT:
                raise TryAgain(f"The store {self.name} was replaced by one of format {begun.format}.")
            commits, losses = begun.commits, self._links.losses
            undisturbed = (commits, losses) == (self._commits_written, self._losses_written)
            tx = PostgresTransaction(begun, self._statistics, undisturbed=undisturbed)
            if reads:
                reads(tx)  # so that each row is known by its key
            yield tx
            if tx.wrote:
                if tx.is_news:
                    tx.execute(f"NOTIFY {self._channel}, '{self._id}'")
                tx.commit()
                if self._commits_polled == commits:  # nobody else has written
                    self._commits_polled += 1
            self._commits_written, self._losses_written = commits + tx.wrote, losses

    def _migrate(self, now: int | None) -> None:
        if self._format == FORMAT:
            return
        with self._begin(beginning.MIGRATING, now, write=True) as begun:
            if begun.format != FORMAT:  # no other node has done it meanwhile
                older.migrate(PostgresTransaction(begun, self._statistics), self.name)
        self._saw_format(FORMAT)

    @contextmanager
    def _begin(
        self, limits: Limits, now: int | None, *, write: bool, reads: Sequence[Statement] = ()
    ) -> Iterator[Begun]:
        with beginning.begin(self._links, self._address, limits, now, write=write, reads=reads) as begun:
            self._saw_format(begun.format)
            yield begun

    def _saw_format(self, found: int) -> None:
        self._format = found
        if found == FORMAT:
            self._copies.forget()

    def changed(self) -> bool:
        commits = self._links.ask(f"SELECT max(commits) FROM {self._marker}")[0][0]
        before, self._commits_polled = self._commits_polled, commits
        return bool(commits != before)

    async def listen(self, poke: Callable[[], None]) -> None:
        """Calls `poke` as soon as someone else changes a series. Behind a pooler it returns at once."""
        await listening.listen(self._address, self._channel, self._id, poke)

    def lead(self) -> str | None:
        """Every node may fire, once no node of an older format does."""
        try:
            self._migrate(None)
        except older.OlderNodes as error:
            if not self._standing_by:
                log.warning("%s This node stands by until then.", error)
            self._standing_by = True
            return None
        return "shared"

    def resign(self) -> None:
        """There is no tick lock to let go of."""

    def has_leader(self) -> bool:
        return False

    def mark_alive(self, node: str) -> None:
        """Its lease shows that."""

    def is_alive(self, node: str) -> bool:
        return False

    def scrub(self) -> None:
        """Frees the dead rows, and replaces the samples in the planner's statistics. Nobody is kept waiting.

        The server overwrites that space only when it needs it. `VACUUM FULL` would do better, and lock the store.
        """
        tables = ", ".join(f'"{self._address.schema}".{table}' for table in (*TABLES, "lines", "words"))
        with self._links.started(
            [f"VACUUM (ANALYZE, TRUNCATE false) {tables}"], beginning.MIGRATING.statement
        ):
            pass
