"""Messages from actors to the store. They ride with the next tick, and are kept until one commits."""

from collections.abc import Callable
from typing import Any, TypeVar

import anyio
from attrs import Factory, define

from ..kernel.errors import WakefulError
from .clock import Bell
from .transactions.messages import Claim, Message, Probe
from .transactions.work import UnitOfWork

T = TypeVar("T")


@define(eq=False)
class Bundle:
    """The messages of one tick. Those who wait for an answer share one event."""

    messages: list[Message] = Factory(list)
    answers: list[Any] | None = None
    answered: anyio.Event | None = None


class Outbox:
    """Holds what actors have to tell the store, so that a run goes on, and loses nothing, while the store is away."""

    def __init__(self, bell: Bell) -> None:
        self._bell = bell
        self._open = Bundle()
        self._unsaved: Bundle | None = None
        self._closed = False

    def __bool__(self) -> bool:
        return bool(self._open.messages or (self._unsaved and self._unsaved.messages))

    def post(
        self, handle: Callable[[UnitOfWork, Any, Any], object], about: Claim | Probe, detail: object
    ) -> None:
        self._open.messages.append((handle, about, detail))
        if not self._bell.rung:
            self._bell.ring()

    async def request(self, handle: Callable[[UnitOfWork, Any, Any], T], about: Claim, detail: object) -> T:
        bundle = self._open
        index = len(bundle.messages)
        self.post(handle, about, detail)
        await self.sent()
        if bundle.answers is None:
            raise WakefulError(
                f"The scheduler has closed, so run {about.key} cannot be metered. Stop its work."
            )
        answer: T = bundle.answers[index]
        return answer

    async def sent(self) -> None:
        """Waits until what has just been posted is saved."""
        if (bundle := self._open).messages and not self._closed:
            bundle.answered = bundle.answered or anyio.Event()
            await bundle.answered.wait()

    def take(self) -> list[Message]:
        """The oldest messages that are not yet saved. After a failed tick, the same ones again."""
        if self._unsaved is None or not self._unsaved.messages:
            self._unsaved, self._open = self._open, Bundle()
        return self._unsaved.messages

    def backed_up(self) -> bool:
        """Whether messages wait behind those that were taken."""
        return bool(self._open.messages)

    def saved(self, answers: list[Any]) -> None:
        bundle, self._unsaved = self._unsaved, None
        assert bundle is not None
        bundle.answers = answers
        bundle.messages.clear()  # before the next runs are made, which keeps the garbage collector asleep
        if bundle.answered is not None:
            bundle.answered.set()

    def close(self) -> None:
        self._closed = True
        for bundle in (self._unsaved, self._open):
            if bundle is not None and bundle.answered is not None:
                bundle.answered.set()
