"""Beginning and ending transactions. Every setting and lock is local to one, so a pooler may be in the way."""

import logging
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext, suppress

from ....kernel.errors import CommitUnknown, StoreError, StoreUnavailable, TryAgain
from ....kernel.state.rows import Row
from . import listening, schema
from .address import parse_address
from .link import Link
from .transaction import PostgresTransaction

log = logging.getLogger("wakeful")

# Seconds. A silent node loses its locks well inside the others' leases, and those who wait outlast it.
SILENCE = 4
LOCK_WAIT = 9
WRITE_WAIT = 15
READ_WAIT = 120  # a search may read every prompt, and an export may have a slow reader
ANSWER_WAIT = 5  # beyond the server's own limit

# Every query has an index. These keep the planner on it when its statistics are out of date.
_PLANNER = (
    "enable_seqscan",
    "enable_bitmapscan",
    "enable_hashjoin",
    "enable_mergejoin",
    "enable_material",
    "jit",
)
_DURABLE = (
    "SELECT set_config('synchronous_commit', 'on', true) WHERE current_setting('synchronous_commit') = 'off'"
)
_CLOCK_AND_FORMAT = (
    "SELECT (extract(epoch FROM clock_timestamp()) * 1000000)::bigint, max(format) FROM wakeful_store"
)


def _begin(schema_name: str, *, write: bool) -> str:
    silence = SILENCE if write else READ_WAIT
    settings = {
        "search_path": f'"{schema_name}", pg_temp',
        "idle_in_transaction_session_timeout": f"'{silence}s'",
        "tcp_user_timeout": f"'{silence}s'",  # a client that stops reading a long answer is not idle
        "lock_timeout": f"'{LOCK_WAIT}s'",
        "statement_timeout": f"'{WRITE_WAIT if write else READ_WAIT}s'",
        **dict.fromkeys(_PLANNER, "off"),
    }
    return ";".join(
        [
            f"BEGIN ISOLATION LEVEL {'READ COMMITTED' if write else 'REPEATABLE READ READ ONLY'}",
            *(f"SET LOCAL {name} = {value}" for name, value in settings.items()),
            *([_DURABLE] if write else []),
        ]
    )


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
        self._lock_key = address.key("lock")
        self._begin = {write: _begin(address.schema, write=write) for write in (False, True)}
        self._writing = threading.Lock()
        self._mutex = threading.Lock()  # guards the next two
        self._open = False
        self._idle: list[Link] = []
        self._commits_seen = -1

        # A write waits here for this object's last one, which may live on behind a broken connection. So
        # `last_batch` cannot be overtaken by a commit that is still on its way.
        self._after_last_write = f"SELECT pg_advisory_xact_lock({address.key(self._id)})"

    def exists(self) -> bool:
        """Whether the store has been created. It may be asked before `open`, and creates nothing."""
        with closing(Link(self._address)) as link:
            question = f"SELECT to_regclass('{self._marker}') IS NOT NULL"
            return bool(link.run([question], ANSWER_WAIT)[0][0])

    def open(self) -> None:
        link = Link(self._address)
        try:
            schema.prepare(link, self._address, self._begin[True])
            self._open = True
        finally:
            self._put_back(link)

    def close(self) -> None:
        with self._mutex:
            self._open = False
        self._close_idle()

    @contextmanager
    def transaction(self, now: int, *, write: bool) -> Iterator[PostgresTransaction]:
        opening = [self._begin[write], *([self._after_last_write] if write else []), _CLOCK_AND_FORMAT]
        with (
            self._writing if write else nullcontext(),
            self._started(opening, LOCK_WAIT + ANSWER_WAIT) as (link, (store_now, found)),
        ):
            schema.check_format(self.name, found)  # a newer node may have migrated it since `open`
            tx = PostgresTransaction(
                link,
                store_now if self._real_time else now,
                store_now,
                lock_key=self._lock_key if write else None,
                patience=(WRITE_WAIT if write else READ_WAIT) + ANSWER_WAIT,
            )
            yield tx
            if write and tx.wrote:
                self._commit(link, tx)

    def _commit(self, link: Link, tx: PostgresTransaction) -> None:
        news = [f"NOTIFY {self._channel}, '{self._id}'"] if tx.is_news else []
        count = "UPDATE wakeful_store SET commits = commits + 1 RETURNING commits"
        try:
            commits = link.run([*tx.unsent, *news, count, "COMMIT"], WRITE_WAIT + ANSWER_WAIT)[0][0]
        except TryAgain as error:
            if not link.lost:
                raise
            log.warning("%s A commit was on its way, and may have been applied.", error)
            raise CommitUnknown(f"{error} A commit was on its way.") from None
        if commits == self._commits_seen + 1:  # nobody else has written
            self._commits_seen = commits

    def changed(self) -> bool:
        question = f"SELECT max(commits) FROM {self._marker}"
        with self._started([question], ANSWER_WAIT) as (_, (commits,)):
            before, self._commits_seen = self._commits_seen, commits
            return bool(commits != before)

    async def listen(self, poke: Callable[[], None]) -> None:
        """Calls `poke` as soon as someone else changes a series. Behind a pooler it returns at once."""
        await listening.listen(self._address, self._channel, self._id, poke)

    def lead(self) -> bool:
        return True

    def has_leader(self) -> bool:
        return False

    @contextmanager
    def _started(self, statements: Sequence[str], patience: float) -> Iterator[tuple[Link, Row]]:
        """A connection on which `statements` have run, and their answer. One that died while idle is replaced."""
        while True:
            with self._mutex:
                if not self._open:
                    raise StoreUnavailable(f"The store {self.name} is closed.")
                kept = self._idle.pop() if self._idle else None
            link = kept or Link(self._address)
            try:
                try:
                    answer = link.run(statements, patience)[0]
                except TryAgain as error:
                    if kept is None or not link.lost:
                        raise
                    log.warning("%s Reconnecting.", error)
                    self._close_idle()
                    continue
                yield link, answer
                return
            finally:
                self._put_back(link)

    def _put_back(self, link: Link) -> None:
        if not link.lost and not link.idle:
            with suppress(StoreError):
                link.run(["ROLLBACK"], ANSWER_WAIT)
        with self._mutex:
            if self._open and link.idle:
                self._idle.append(link)
            else:
                link.close()

    def _close_idle(self) -> None:
        with self._mutex:
            links, self._idle = self._idle, []
        for link in links:
            link.close()
