"""How a transaction begins. Every setting and lock is local to it, so a pooler may be in the way.

A write takes the store's one lock. Whoever holds it and falls silent must lose it well inside the other nodes' leases.
Between batches the server's idle timeout sees to that, and in the middle of one, `end_silent_holder`.
"""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import NamedTuple

from ....kernel.errors import StoreError
from ..schema import FORMAT
from .address import Address
from .link import Answer, Link, LockTimeout, Statement, bind
from .links import ANSWER_WAIT, Links, log


class Limits(NamedTuple):
    """In seconds."""

    silence: float  # of the client, inside a transaction
    statement: float
    lock: float  # one wait for a lock
    waits: int = 1


WRITING = Limits(silence=4, statement=15, lock=4, waits=3)
# An export may have a slow reader.
READING = Limits(silence=120, statement=120, lock=9)
# These are also for whoever may have to wait for a migration.
MIGRATING = Limits(silence=120, statement=3600, lock=120, waits=30)


class Begun(NamedTuple):
    """A transaction's connection, and what it read first."""

    link: Link
    limits: Limits
    now: int
    store_now: int
    format: int
    commits: int  # how many have changed the store
    expected: dict[Statement, Answer]


# Every query has an index. These keep the planner on it when its statistics are out of date.
_PLANNER = (
    "enable_seqscan",
    "enable_bitmapscan",
    "enable_hashjoin",
    "enable_mergejoin",
    "enable_material",
    "jit",
)
_DURABLE = "CASE current_setting('synchronous_commit') WHEN 'off' THEN set_config('synchronous_commit', 'on', true) END"
CLOCK = "(extract(epoch FROM clock_timestamp()) * 1000000)::bigint"
NOW_SETTING = "wakeful.now"  # the transaction's time, for queries that are sent before that is known
_FIRST_READ = (
    f"SELECT set_config('{NOW_SETTING}', coalesce(?, c.now)::text, true)::bigint, c.now, s.*, pg_backend_pid() "
    f"FROM (SELECT {CLOCK} AS now) c, (SELECT max(format), max(commits) FROM wakeful_store) s"
)


@cache
def begin_sql(schema: str, limits: Limits, *, lock: int | None) -> tuple[str, ...]:
    """A write that takes the advisory lock with this number, or else a read of one snapshot."""
    silence = f"{limits.silence}s"
    settings = {
        "search_path": f'"{schema}", pg_temp',
        "idle_in_transaction_session_timeout": silence,
        "tcp_user_timeout": silence,  # a client that stops reading a long answer is not idle
        "lock_timeout": f"{limits.lock}s",
        "statement_timeout": f"{limits.statement}s",
        "log_parameter_max_length_on_error": 0,
        **dict.fromkeys(_PLANNER, "off"),
    }
    if lock is None:
        # A SELECT would take the snapshot. It comes after the LOCK, and so follows any migration that that waits for.
        setting = (f"SET LOCAL {name} = {_as_set(name, value)}" for name, value in settings.items())
        return (
            "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY",
            *setting,
            "LOCK wakeful_store IN ACCESS SHARE MODE",
        )
    configured = ", ".join(f"set_config('{name}', '{value}', true)" for name, value in settings.items())
    return (
        "BEGIN ISOLATION LEVEL READ COMMITTED",
        f"SELECT {configured}, {_DURABLE}",
        f"SELECT pg_advisory_xact_lock({lock})",
    )


def _as_set(name: str, value: object) -> object:
    return value if name == "search_path" else f"'{value}'"


@contextmanager
def begin(
    links: Links,
    address: Address,
    limits: Limits,
    now: int | None,
    *,
    write: bool,
    reads: Sequence[Statement] = (),
) -> Iterator[Begun]:
    """Without `now`, the time is the server's. `reads` go in the same round trip.

    The lock is also what makes a write wait for a commit that is still on its way, behind a broken connection.
    """

    def open_on(link: Link) -> Begun:
        link.prepares = link.direct and limits == WRITING
        start, *setting_up = begin_sql(address.schema, limits, lock=lock)
        for sql in (start, *(link.prepared.chores() if link.prepares else ()), *setting_up):
            link.add(Statement(sql.encode()))
        first = link.add(bind(_FIRST_READ, [now]))
        expected = {statement: link.add(statement) for statement in reads}
        link.wait(limits.lock + ANSWER_WAIT)
        [(at, store_now, found, commits, backend)] = first.rows()
        link.direct = backend == link.wire.backend_pid
        return Begun(link, limits, at, store_now, found, commits, expected)

    lock = address.key("write") if write else None
    with ExitStack() as stack:
        for waits_left in reversed(range(limits.waits)):
            try:
                _, begun = stack.enter_context(links.lent(open_on))
                break
            except LockTimeout:
                if not waits_left:
                    raise
                if lock is not None:
                    end_silent_holder(links, lock, limits.silence / 2)
        check_format(address.name, begun.format)  # a newer node may have migrated it since `open`
        yield begun


def end_silent_holder(links: Links, lock: int, silence: float) -> None:
    """Ends the holder of this lock if the server has been waiting for it in the middle of a batch, or of an answer.

    That is a node that froze or was cut off there. The server lets a role end its own connections.
    """
    ended = links.ask(
        "SELECT pid, pg_terminate_backend(pid) FROM pg_locks JOIN pg_stat_activity USING (pid) "
        f"WHERE locktype = 'advisory' AND granted AND (classid, objid, objsubid) = ({lock >> 32}, {lock % 2**32}, 1) "
        "AND datname = current_database() AND usename = session_user "
        "AND state = 'active' AND wait_event IN ('ClientRead', 'ClientWrite') "
        f"AND state_change < clock_timestamp() - interval '{silence} seconds'"
    )
    for pid, _ in ended:
        log.warning(
            "A node fell silent while it held the store's lock, so its connection (backend %d) was ended.",
            pid,
        )


def check_format(name: str, found: int | None) -> None:
    if found is None:
        raise StoreError(f"{name} is damaged: its table wakeful_store is empty. Restore it from a backup.")
    if found > FORMAT:
        raise StoreError(
            f"{name} has format {found}, and this wakeful reads up to {FORMAT}. Upgrade wakeful."
        )
