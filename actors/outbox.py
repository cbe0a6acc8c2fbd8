"""Messages from actors to the store. They ride with the next tick, and are kept until one commits."""

from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import anyio
from attrs import Factory, define

from ..kernel.errors import WakefulError
from ..kernel.time.units import SECOND
from .clock import Bell, Clock
from .transactions.messages import Claim, Message, Probe
from .transactions.work import UnitOfWork

T = TypeVar("T")

MOST_MESSAGES = 500  # in one tick, which bounds it, and the crowd of tasks that its answers wake
STALE_AFTER = SECOND


@define(eq=False)
class Bundle:
    """The messages of one tick. Those who wait for an answer share one event."""

    since: int  # on the monotonic clock
    messages: list[Message] = Factory(list)
    answers: list[Any] | None = None
    answered: anyio.Event | None = None


class Outbox:
    """Holds what actors have to tell the store, so that a run goes on, and loses nothing, while the store is away."""

    def __init__(self, bell: Bell, clock: Clock) -> None:
        self._bell, self._clock = bell, clock
        self._bundles: deque[Bundle] = deque()  # that are not yet saved, oldest first
        self._open: Bundle | None = None  # the last, while it takes more
        self._taken = False  # the first has been, by a tick that has not committed
        self._closed = False

    def __bool__(self) -> bool:
        return bool(self._bundles)

    def post(
        self, handle: Callable[[UnitOfWork, Any, Any], object], about: Claim | Probe, detail: object
    ) -> Bundle:
        if (bundle := self._open) is None or len(bundle.messages) == MOST_MESSAGES:
            self._bundles.append(bundle := Bundle(self._clock.monotonic()))
            self._open = bundle
            self._bell.ring()
        bundle.messages.append((handle, about, detail))
        return bundle

    async def request(self, handle: Callable[[UnitOfWork, Any, Any], T], about: Claim, detail: object) -> T:
        bundle = self.post(handle, about, detail)
        index = len(bundle.messages) - 1
        if not self._closed:
            bundle.answered = bundle.answered or anyio.Event()
            await bundle.answered.wait()
        if bundle.answers is None:
            raise WakefulError(
                f"The scheduler has closed, so run {about.key} cannot be metered. Stop its work."
            )
        answer: T = bundle.answers[index]
        return answer

    async def sent(self) -> None:
        """Waits until what has just been posted is saved."""
        if (bundle := self._open) is not None and not self._closed:
            bundle.answered = bundle.answered or anyio.Event()
            await bundle.answered.wait()

    def take(self) -> tuple[Sequence[Message], bool]:
        """The oldest messages that are not yet saved; after a failed tick, the same ones again.

        It also says whether old ones wait behind those, as after an outage. Runs that ended long ago then look alive.
        """
        if not self._bundles:
            return (), False
        first, again, self._taken = self._bundles[0], self._taken, True
        if first is self._open:
            self._open = None
        backed_up = len(self._bundles) > 1 and (
            again or self._clock.monotonic() > self._bundles[1].since + STALE_AFTER
        )
        return first.messages, backed_up

    def saved(self, answers: list[Any]) -> None:
        if self._taken:
            bundle, self._taken = self._bundles.popleft(), False
            bundle.answers = answers
            bundle.messages.clear()  # before the next runs are made, which keeps the garbage collector asleep
            if bundle.answered is not None:
                bundle.answered.set()

    def close(self) -> None:
        self._closed = True
        for bundle in self._bundles:
            if bundle.answered is not None:
                bundle.answered.set()
