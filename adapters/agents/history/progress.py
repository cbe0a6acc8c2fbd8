"""What keeping a history needs to know of a turn in progress, and what it keeps of one that has ended."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Protocol

from ....kernel.errors import OverBudget
from ....kernel.model.wake import Wake, is_silent
from ...sessions.choosing import Turn
from .codec import NO_REPLY, Codec, M

Answer = tuple[str | None, Sequence[M]]  # the reply, and the turn's messages from the prompt on
Run = Callable[[list[M]], Awaitable[Answer[M]]]  # takes a history


class Progress(Protocol):
    session: str
    prompt: str
    wake: Wake | None  # None in the user's own turn
    started: bool  # something has happened that a retry would repeat
    tools_called: list[str]

    @property
    def spawned(self) -> bool: ...


def answered_turn(codec: Codec[M], progress: Progress, answer: Answer[M]) -> Turn[M] | None:
    """The turn to keep. A silent wake has none."""
    reply, messages = answer
    if progress.wake is not None and is_silent(reply or ""):
        return None
    turns = codec.turns(messages)
    # A prompt that the agent added in mid-turn would pass for a turn of the user's.
    whole = len(turns) == 1 and turns[0].prompt == progress.prompt
    return turns[0] if whole else codec.plain_turn(progress.prompt, reply or NO_REPLY)


def broken_turn(codec: Codec[M], progress: Progress, error: BaseException) -> Turn[M]:
    """Its prompt and a note, so that a history never ends in a question or a tool call."""
    failed = isinstance(error, Exception) and not isinstance(error, OverBudget)
    note = f"This turn {f'failed ({type(error).__name__})' if failed else 'was interrupted'}."
    if progress.tools_called:
        note += f" Its last tool calls, which may have taken effect: {'; '.join(progress.tools_called)}"
    return codec.plain_turn(progress.prompt, f"[{note}]")
