"""What a program's output can mean. A `Turn` gives these, and `running` acts on them."""

from collections.abc import Mapping
from enum import Enum
from typing import Any

from attrs import field, frozen

from ..pricing import Usage


@frozen
class Opened:
    """The program has started or resumed the conversation with this id."""

    conversation: str


@frozen
class Called:
    """A model call, which is booked as one step. One with the same `id` and more tokens corrects it."""

    usage: Usage
    id: str | None = None


@frozen
class Total:
    """The program's own figure for this start alone, by model.

    What is booked is raised to it. It is lowered to it only if it is `whole`: it leaves out no call that was made.
    """

    usages: tuple[Usage, ...]
    whole: bool = False


@frozen
class UsedTool:
    name: str
    arguments: object = None


@frozen
class ToolOutput:
    text: object


@frozen
class Said:
    """Words for the log, such as what the model says between tools."""

    text: str


@frozen
class Denied:
    """A tool was refused. `kind` is the word for `allow` that would permit it, if there is one."""

    tool: str
    detail: str = ""
    kind: str | None = field(default=None, eq=False)


class Cause(Enum):
    BUSY = "a rate limit, a usage limit, an overload or no connection: the run waits"
    LOST = "the conversation to resume is gone, or the provider rejects it: the run starts afresh"
    SIGN_IN = "no credentials, or wrong ones"
    QUOTA = "no credit, which waiting will not mend"
    TRUST = "the program will not work in this folder"
    TOOLS = "its tools cannot start, so any answer would be made up"
    OTHER = "anything else"


@frozen
class Trouble:
    """The program cannot go on, and is ended at once. `wait` is the seconds until a stated reset."""

    cause: Cause
    text: str
    wait: float | None = None


@frozen
class Replied:
    """The turn is over, with this whole answer. The program's input is closed."""

    text: str


@frozen
class LastWords:
    """What will be the reply if no tool follows. Give it before its `Called`, so that a ceiling does not lose it."""

    text: str


@frozen
class Send:
    """A line of JSON for the program's input."""

    message: Mapping[str, Any]


@frozen
class Unknown:
    """Output of a kind that is new. It is logged, and if no call was understood, the run is of unknown cost."""

    event: object


News = (
    Opened
    | Called
    | Total
    | UsedTool
    | ToolOutput
    | Said
    | Denied
    | Trouble
    | Replied
    | LastWords
    | Send
    | Unknown
)

_BY_STATUS = {
    **dict.fromkeys((400, 413), Cause.LOST),
    **dict.fromkeys((401, 403), Cause.SIGN_IN),
    402: Cause.QUOTA,
    **dict.fromkeys((408, 429, 500, 502, 503, 504, 529), Cause.BUSY),
}


def cause_of(status: object) -> Cause:
    """What an HTTP status from a model's provider means, where its message says no more."""
    return _BY_STATUS.get(status, Cause.OTHER) if isinstance(status, int) else Cause.OTHER
