"""What a purge asks of those that keep sessions, and what it says that it erased."""

from collections.abc import Sequence
from typing import Protocol

from attrs import frozen


@frozen(kw_only=True)
class Erasure:
    """One owner's sessions. Some of them may never have existed, or may be gone already."""

    owner: str  # as on its wakes. The sessions that those spawned are its own.
    sessions: Sequence[str] = ()  # those that have a name of their own, and that nobody else shares
    series: Sequence[str] = ()  # the ids of its series. A spawned session is named `<id>-<number>`.
    store: str = ""  # the name of the scheduler's store


class Forgetter(Protocol):
    """A session store or an agent that keeps something of its sessions, and can erase it. See docs/erasure.md."""

    @property
    def place(self) -> str | None:
        """Where it keeps them, in the same words in every process that keeps them there. None if it keeps nothing."""

    async def erase(self, erasure: Erasure) -> None:
        """For good, once it returns. It may be asked twice, and a turn that is in progress then saves nothing."""


@frozen(kw_only=True)
class Purged:
    """What a purge erased. Asked again, it finds nothing."""

    series: int = 0
    runs: int = 0  # in their history
    entries: int = 0
    webhooks: int = 0
    accounts: int = 0
    sessions: int = 0  # with a name of their own
    shared_sessions: tuple[str, ...] = ()  # these were kept whole, because someone else uses them too
