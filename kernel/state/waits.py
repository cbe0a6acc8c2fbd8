"""What a series can wait for.

Every series that has something to run is in one queue, which its row's `waits_for` names. Those that need only their
time to come and a slot are in the queue of their *lane*. Any other queue is named for its *cause*, a kind and a subject
such as `session:ops`, and has a `Queue` that says when to look at it.
"""

from contextlib import suppress
from operator import attrgetter

from attrs import define, fields

from .. import codec
from ..model.schedule import DEFAULT_LANE
from .rows import DAMAGE, WaitRow

# The queues of lanes. A named lane's is NO_AGENT and its name, so all of them sort before FIRST_CAUSE.
DEFAULT = ""
NO_AGENT = "@"  # for the series that call no agent, which any node takes
FIRST_CAUSE = "A"

# The kinds of cause, and what opens a queue of each.
SESSION = "session:"  # the turn in that session ends
OWNER = "owner:"  # one of that owner's runs ends
RESERVED = "reserved:"  # a run gives back its reservation in that account
CEILING = "ceiling:"  # that ceiling's window ends, or it is raised
HOURS = "hours:"  # those active hours begin
INBOX = "inbox:"  # an entry of that kind is acknowledged
ACCOUNT = "account:"  # that account can be read again
NODE = "node:"  # a node that knows that option or zone looks
ERROR = "error:"  # a short time passes after a rule raised that exception
KINDS = (SESSION, OWNER, RESERVED, CEILING, HOURS, INBOX, ACCOUNT, NODE, ERROR)


def lane_queue(name: str | None) -> str:
    return DEFAULT if name in (None, DEFAULT_LANE) else f"{NO_AGENT}{name}"


def lane_name(queue: str) -> str:
    return DEFAULT_LANE if queue == DEFAULT else queue.removeprefix(NO_AGENT)


def ceiling_causes(scope: str) -> str:
    """What the causes of all waits for an account's ceilings start with. No name holds a tab."""
    return f"{CEILING}{scope}\t"


@define(eq=False)
class Queue:
    """The state of one cause's queue. The series in it are found by their `waits_for`."""

    cause: str
    since: int  # when it last went from empty to not
    reason: str  # for its alert
    opens_at: int | None = None  # when to call the next in it; None while it waits for an event
    alert_at: int | None = (
        None  # when to see whether the wait has become a long one; None once it has alerted
    )
    width: int = 1  # how many to call at once
    turns: int = 0  # how many have been called

    def look_at(self) -> int | None:
        return min((at for at in (self.opens_at, self.alert_at) if at is not None), default=None)


_body = attrgetter(*(field.name for field in fields(Queue) if field.name != "cause"))


def wait_row(queue: Queue) -> WaitRow:
    return WaitRow(queue.cause, queue.look_at(), codec.dumps(_body(queue)))


def read_queue(row: WaitRow) -> Queue:
    """A damaged one is taken to be open, so that those in it are looked at afresh."""
    with suppress(*DAMAGE):
        queue = Queue(row.cause, *codec.loads(row.body))
        if queue.look_at() == row.look_at and type(queue.since + queue.width + queue.turns) is int:
            return queue
    return Queue(row.cause, 0, row.cause, opens_at=0)
