"""The turns of the transcripts that the store keeps. A row is a wake with its reply, or one message of the host's."""

from typing import NamedTuple

from .. import codec
from .rows import TurnRow


class StoredTurn(NamedTuple):
    prompt: str | None  # None for a lone message from the assistant
    reply: str | None  # None for a lone message from the user
    began: int  # when the prompt was given. The row's `at` is when the reply was.
    key: str | None = None  # of the run
    outcome: str | None = None


def turn_body(turn: StoredTurn) -> str:
    return codec.dumps(tuple(turn))


def read_turn(row: TurnRow) -> StoredTurn:
    """Raises one of `DAMAGE` if it has the wrong shape."""
    return StoredTurn(*codec.loads(row.body))
