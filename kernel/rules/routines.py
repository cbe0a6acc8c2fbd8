"""Applying routines by difference.

For each routine the store remembers what its text meant when it was last applied, and which source, such as a file, it
came from. A source is compared with that record and not with the series, so what an operator did to the series stays.
"""

import hashlib
from enum import StrEnum
from typing import NamedTuple

from attrs import frozen

from .. import codec
from ..model.snapshots import Series
from ..state.notes import LastApplied
from ..state.spec import Definition


class Change(StrEnum):
    ADDED = "added"
    UPDATED = "updated"
    UNCHANGED = "unchanged"
    KEPT = "kept"  # its text is unchanged, and its series stays edited, cancelled or destroyed
    PAUSED = "paused"  # it was taken out of its source
    RESUMED = "resumed"  # it was put back


@frozen
class AppliedRoutine:
    """What `Scheduler.routines.apply` did with one routine."""

    name: str
    owner: str | None
    change: Change
    series: Series | None  # None if it has been deleted
    taken_from: str | None = None  # another source that had it until now, and may still have others


class Identity(NamedTuple):
    """Which routine is meant. An agent's records are apart from the host's, so it can never take one over."""

    name: str
    owner: str
    by_agent: bool

    def subject(self) -> str:
        return codec.dumps_rows(self)


def digest(definition: Definition) -> str:
    """The same for every spelling of one meaning. Defaults are not stored, so a new option does not change it."""
    meaning = definition._asdict() | {
        "spec": codec.loads(definition.spec.text),
        "metadata": codec.loads(definition.metadata or "{}"),
    }
    return _hashed({name: value for name, value in meaning.items() if value})


def source_key(source: str, agent: str | None) -> str:
    """What a source's routines are listed under. `agent` is the owner that an agent applies it for."""
    return _hashed([source, agent])


def _hashed(value: object) -> str:
    return hashlib.sha256(codec.canonical(value).encode()).hexdigest()[:32]


def source_after(source: str, last: LastApplied | None) -> str:
    """Text with no source, as from a pipe, does not take a routine from the source that still has it."""
    return source or (last.source if last and not last.removed else "")


def has_moved(shared: int, had: int) -> bool:
    """Whether a source that is gone, and `had` so many routines, is the one that now has `shared` of them."""
    return 2 * shared >= had
