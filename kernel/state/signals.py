"""Signals as they are stored, and a series' place among them.

Signals are one log, in the order of their positions. A series has a *feed* for each name that it listens for, which
says how far it has read and what waits, so its state is as small after a thousand signals as after one. A note for
each feed lets a signal find its series.

The end of a run that others follow is a signal too, called a *link*. Its name is one that no sender can give.
"""

from contextlib import suppress
from typing import NamedTuple

from .. import codec
from ..model.snapshots import Outcome
from ..model.wake import Signal
from ..time.units import to_datetime
from .rows import DAMAGE, SignalRow

LINK = "@"
FROM_OWNER = "~"  # before the name of one that an owner's handle sent


class Feed(NamedTuple):
    name: str
    owner: str  # it gets the signals for this owner, and those for none
    asked: str  # the signal or the series, as the schedule names it
    debounce: int
    taken_to: int  # the position of the last that it has dealt with
    closed: str = ""  # why no more can come
    waiting: int = 0  # how many have come since. The rest mean nothing unless some have.
    newest: int = 0  # a position
    first_at: int = 0
    last_at: int = 0
    due: int = 0

    @property
    def leader(self) -> str | None:
        """The id of the series that it follows, if it is for links."""
        return leader_in(self.name)

    def subject(self, series_id: str) -> str:
        """Of its note."""
        return f"{self.name}\t{self.owner}\t{series_id}"


def link_name(series_id: str, result: str = "") -> str:
    """Without a result, it is what the names of all that series' links start with."""
    return f"{LINK}{series_id} {result}"


def leader_in(name: str) -> str | None:
    return name[1:].rpartition(" ")[0] if name.startswith(LINK) else None


def listeners_of(name: str, owner: str) -> str:
    """What the subjects of the notes of a signal's feeds start with."""
    return name.removeprefix(FROM_OWNER) + (f"\t{owner}\t" if owner else "\t")


def listener_in(subject: str) -> str:
    return subject.rpartition("\t")[2]


class Link(NamedTuple):
    """The body of a link. That of any other signal is its payload."""

    series: str  # its name, or its id
    key: str
    outcome: str
    text: str | None


def signal_of(row: SignalRow) -> Signal:
    with suppress(*DAMAGE):
        at, body = to_datetime(row.at), codec.loads(row.body)
        if not row.name.startswith(LINK):
            return Signal(row.name.removeprefix(FROM_OWNER), body, at, row.id or None)
        link = Link(*body)
        return Signal(link.series, link.text, at, link.key, Outcome(link.outcome))
    return Signal(str(row.name), f"This signal is damaged. As stored, it is: {row.body}", to_datetime(0))
