"""Events for the host. A slow reader loses the oldest and is told so; it never holds up the scheduler."""

from collections import deque
from collections.abc import Callable, Iterable
from typing import Self
from weakref import WeakSet

from ..kernel.model.snapshots import Event
from .clock import Bell
from .host import log


class EventStream:
    """An async iterator of what happens from its creation on. It ends when the scheduler closes."""

    def __init__(self, hub: "Hub", buffer: int) -> None:
        self._hub = hub
        self._events: deque[Event] = deque(maxlen=buffer)
        self._dropped = 0
        self._bell = Bell()
        self._closed = hub.closed

    def put(self, event: Event) -> None:
        self._dropped += len(self._events) == self._events.maxlen
        self._events.append(event)
        self._bell.ring()

    def close(self) -> None:
        self._closed = True
        self._hub.streams.discard(self)
        self._bell.ring()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Event:
        while not self._events:
            if self._closed:
                raise StopAsyncIteration
            self._bell.answer()
            await self._bell.wait()
        if dropped := self._dropped:
            self._dropped = 0
            return Event("lagged", self._events[0].at, detail=f"{dropped} events were dropped")
        return self._events.popleft()


class Hub:
    """Hands each event to every stream and observer."""

    def __init__(self) -> None:
        self.streams: WeakSet[EventStream] = WeakSet()
        self.observers: list[Callable[[Event], object]] = []
        self.closed = False

    def watched(self) -> bool:
        return bool(self.observers or self.streams)

    def publish(self, events: Iterable[Event]) -> None:
        for event in events:
            for stream in list(self.streams):
                stream.put(event)
            for observer in list(self.observers):  # one may add or remove any
                try:
                    if observer in self.observers:
                        observer(event)
                except Exception:
                    log.exception("An event observer failed")

    def close(self) -> None:
        self.closed = True
        for stream in list(self.streams):
            stream.close()
