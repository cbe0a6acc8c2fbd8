"""Notes: the small facts that are about the whole store, a process or a passing request. Every kind is listed here.

A note's key is its kind's prefix and a subject. It has a time, `at`, and a JSON value.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, Generic, NamedTuple, TypeVar

from attrs import frozen

from .. import codec
from .lag import read_figures
from .lanes import read_lane
from .rows import DAMAGE, NoteRow

T = TypeVar("T")


@frozen
class Note(Generic[T]):
    subject: str
    at: int
    value: T


@frozen
class NoteKind(Generic[T]):
    prefix: str
    load: Callable[[Any], T]
    exported: bool = True  # it means something in another store
    expires: bool = False  # with history, if it is left behind

    def row(self, subject: str, at: int, value: T) -> NoteRow:
        return NoteRow(self.prefix + subject, at, codec.dumps_rows(value))

    def read(self, row: NoteRow) -> Note[T] | None:
        """None if it is damaged. Each kind can be done without, or worked out again."""
        with suppress(*DAMAGE):
            return Note(row.key.removeprefix(self.prefix), int(row.at), self.load(codec.loads(row.value)))
        return None


class NodeInfo(NamedTuple):
    host: str
    pid: int
    started_at: int
    slots: int
    lock_id: str = ""  # which tick lock it holds, on a file store
    lanes: Sequence[str] = ()  # the names of those that it hosts
    receivers: Sequence[str] = ()
    draining: bool = False


class EventLog(NamedTuple):
    """How far the kept events reach. See `events`."""

    id: str
    head: int = 0
    dropped_to: int = 0


class ReceiverState(NamedTuple):
    node: str  # that sends to it
    waiting: int = 0
    error: str | None = None
    failing_since: int | None = None
    next_try_at: int | None = None
    alerted: bool = False


class LiveSession(NamedTuple):
    """Who does the work that goes on in a session. With no `pid`, it is live until it is closed."""

    host: str = ""
    pid: int | None = None


class OpenAlert(NamedTuple):
    entry: str
    ends_at: int | None


class UptimeMark(NamedTuple):
    uptime: int
    wall: int


class Uptime(NamedTuple):
    """How long schedulers have run on the store, and what the wall clock read along the way."""

    total: int
    marks: list[UptimeMark]


class SetAside(NamedTuple):
    """A broken series' own status, and why it is set aside."""

    status: str
    problem: str
    by_store: bool = (
        False  # the store found the fault, outside the series' rows, and will say when it is mended
    )


class LastApplied(NamedTuple):
    """A routine as it was last applied. See `rules.routines`."""

    source: str  # such as a file's path; empty if it had none
    digest: str  # of what its text meant
    series: str  # the id of the series that it was applied to
    removed: bool = False  # it has since been taken out of its source


class PurgeOrder(NamedTuple):
    """A purge, and how far it has got."""

    id: str
    counts: dict[str, int]  # by the fields of `Purged`
    shared_sessions: Sequence[str] = ()
    erased_by: Sequence[str] = ()  # the processes and places that have erased its sessions


class PurgedSeries(NamedTuple):
    """What a purge still needs to know of a series that it has deleted."""

    name: str
    ancestors: Sequence[str]
    sessions: Sequence[str]  # that it has used, less those that it spawned
    of_mission: bool  # they are its mission's


class Spreading(NamedTuple):
    """A signal that has not yet reached every series that listens for it."""

    position: int
    name: str
    owner: str
    at: int
    after: str = ""  # the key of the last listener's note that it has reached
    ended: str = ""  # if it is not a signal but the end of a series that has followers, how that ended
    more_to_come: bool = False  # it is a link, from a series that is unfinished

    def subject(self) -> str:
        return f"{self.position:020}"


class StoredWebhook(NamedTuple):
    name: str  # of its signal
    owner: str | None
    secret: str
    per_minute: int
    last_signal_at: int | None = None
    refilled_at: int = 0  # when its allowance is whole again
    alerted_on: int = -1  # the last UTC day on which it was over its rate, counted from 1970


class UsedUp(NamedTuple):
    """A ceiling was found to have no room. See `transactions.used_up`."""

    n: int  # the series that found it, or 0
    by_agent: bool  # whether the defaults for agents' series count


class KeyedRequest(NamedTuple):
    """A request that came with an idempotency key, and was carried out. See `transactions.keyed`."""

    fingerprint: str  # of what it asked
    attempt: str  # the id of the one that carried it out
    answer: str | None  # None until it is known, and empty once it is gone
    owner: str | None  # whose text the answer may hold: empty for nobody's, and None for anybody's
    overtaken: bool = False  # a purge came by before the answer was known


def _spreading(value: list[Any]) -> Spreading:
    position, name, owner, at, after, ended, more = value
    return Spreading(int(position), str(name), str(owner), int(at), str(after), str(ended), bool(more))


def _nothing(value: object) -> None:
    return None


def _uptime(value: list[Any]) -> Uptime:
    total, marks = value
    return Uptime(int(total), [UptimeMark(*map(int, mark)) for mark in marks])


def _counts(value: dict[str, Any]) -> dict[str, int]:
    return {status: int(count) for status, count in value.items()}


# About the whole store. These have no subject.
TALLY = NoteKind("tally", _counts, exported=False)  # how many series have each status
CLOCK = NoteKind("clock", _nothing)  # `at` is, to the minute, when anything was last written
UPTIME = NoteKind("uptime", _uptime)  # `at` is when it was last added to
REWIND = NoteKind("ask:rewind", int)  # the clock went far back; series up to this number have been put right
LAG = NoteKind("lag", read_figures, exported=False)
EVENTS = NoteKind(  # someone has asked for events
    "events", lambda value: EventLog(str(value[0]), *map(int, value[1:])), exported=False
)

# About a process, by its id.
NODE = NoteKind("node:", lambda value: NodeInfo(*value), exported=False)  # `at` is when its lease lapses
BATCH = NoteKind("batch:", int, exported=False, expires=True)  # the number of its last commit
STOP = NoteKind(
    "ask:stop:", str, exported=False, expires=True
)  # by "node:run key": why to interrupt that run

# About other things.
LANE = NoteKind("lane:", read_lane, exported=False)  # by its queue
RECEIVER = NoteKind("receiver:", lambda value: ReceiverState(*value), exported=False)  # by name
ALERT = NoteKind("alert:", lambda value: OpenAlert(*value))  # by topic
USED_UP = NoteKind(  # by scope; `at` is when the ceiling lifts
    "used-up:", lambda value: UsedUp(int(value[0]), bool(value[1])), expires=True
)
HOST_TURN = NoteKind(
    "turn:", str, exported=False, expires=True
)  # by session: who holds it; `at` is when that lapses
BROKEN = NoteKind("broken:", lambda value: SetAside(*value))  # by series id
ITEM = NoteKind[dict[str, Any]]("item:", dict)  # by series id: what else its item in a queue file held
TERMS = NoteKind[dict[str, Any]]("terms:", dict)  # by series id: what its runs may ask for. See `terms`.
IMPORTED = NoteKind("imported:", _nothing, exported=False)  # by checksum: an export whose inbox has come in
ROUTINE = NoteKind("routine:", lambda value: LastApplied(*value))  # by `rules.routines.Identity`
IN_SOURCE = NoteKind("source:", _nothing)  # by a source's key, then the identity of a routine from it
DECLARED = NoteKind("declared:", str)  # by a hash of a scope and a window: what a routines file last gave it

# About sessions. See `sessions`.
IN_SESSION = NoteKind("in-session:", _nothing)  # by session, a tab and owner
SESSION_OF = NoteKind("session-of:", _nothing)  # by owner, a tab and session
# By session, for the transcripts that the store keeps.
LIVE_SESSION = NoteKind("live-session:", lambda value: LiveSession(*value), expires=True)
CLOSED_SESSION = NoteKind("closed-session:", _nothing, expires=True)

# About signals. See `signals`.
LAST_SIGNAL = NoteKind("signals", int)  # the last position that was given out
LISTENER = NoteKind("listens:", _nothing)  # by `Feed.subject`
SPREADING = NoteKind(
    "ask:tell:", _spreading
)  # by position. Its keys come after STOP's, so as to hide none of those.
WEBHOOK = NoteKind("webhook:", lambda value: StoredWebhook(*value))  # by id; `at` is when it was made
WEBHOOK_OF = NoteKind("webhook-of:", _nothing)  # by owner, a tab and id

# About the HTTP API. `at` is when each lapses.
KEYED = NoteKind("keyed:", lambda value: KeyedRequest(*value))  # by a hash of the key
SIGNED_OUT = NoteKind("signed-out:", _nothing)  # by the id of a sign-in

# About purges.
PURGE = NoteKind("purge:", lambda value: PurgeOrder(*value))  # by owner, until it is finished
PURGED_SERIES = NoteKind("purged:", lambda value: PurgedSeries(*value))  # by owner, a tab and series id
RECEIPT = NoteKind("receipt:", PURGE.load, exported=False, expires=True)  # by the id of one that is finished
SCRUB = NoteKind("scrub", str, exported=False)  # the id of the last, until the store's files are scrubbed
# By where sessions are kept. With no subject: a scheduler that fires has told of its places.
PLACE = NoteKind("place:", _nothing, exported=False)

REQUESTS = (
    "ask:"  # what the keys of REWIND, STOP and SPREADING start with, so that a tick finds all in one read
)

KINDS: tuple[NoteKind[Any], ...] = (
    *(TALLY, CLOCK, UPTIME, REWIND, LAG, EVENTS),
    *(NODE, BATCH, STOP, LANE, RECEIVER, ALERT, USED_UP),
    *(HOST_TURN, BROKEN, ITEM, TERMS, IMPORTED, ROUTINE, IN_SOURCE, DECLARED),
    *(IN_SESSION, SESSION_OF, LIVE_SESSION, CLOSED_SESSION),
    *(LAST_SIGNAL, LISTENER, SPREADING, WEBHOOK, WEBHOOK_OF),
    *(KEYED, SIGNED_OUT),
    *(PURGE, PURGED_SERIES, RECEIPT, SCRUB, PLACE),
)
