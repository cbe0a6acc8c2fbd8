"""The transcripts that the store keeps. A row is a wake with its reply, or one message of the host's.

The host's rows have a key of their own, so that the user's last turns are found without reading the wakes between them.
A row with neither prompt nor reply only says that its session exists, and which run that goes with.
"""

from typing import NamedTuple

from .. import codec
from ..time.units import to_datetime
from .rows import TurnRow


class StoredTurn(NamedTuple):
    prompt: str | None  # None for a lone message from the assistant
    reply: str | None  # None for a lone message from the user
    began: int  # when the prompt was given. The row's `at` is when the reply was.
    key: str | None = None  # of the run
    outcome: str | None = None


def hosts_key(session: str) -> str:
    """What the host's rows have as their `session`. No name holds a tab."""
    return session + "\t"


def spawner_of(session: str) -> str:
    """The id of its series, if it is a spawned session."""
    return session.rpartition("-")[0]


def looks_spawned(session: str) -> bool:
    return session.startswith(("recur_", "sched_")) and session.rpartition("-")[2].isdecimal()


def turn_body(turn: StoredTurn) -> str:
    return codec.dumps(tuple(turn))


def read_turn(row: TurnRow) -> StoredTurn:
    """Raises one of `DAMAGE` if any part of the row is of the wrong kind."""
    turn = StoredTurn(*codec.loads(row.body))
    texts, numbers = (
        (turn.prompt, turn.reply, turn.key, turn.outcome),
        (row.n, row.ordinal, turn.began, row.at),
    )
    if any(type(each) not in (str, type(None)) for each in texts) or any(
        type(each) is not int for each in numbers
    ):
        raise TypeError("a value is of the wrong type")
    for time in (turn.began, row.at):
        to_datetime(time)
    return turn
