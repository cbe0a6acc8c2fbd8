"""Several receivers under one name."""

from collections.abc import Awaitable, Callable, Sequence

import anyio

from ...kernel.errors import Undeliverable
from ...kernel.model.snapshots import Entry
from .progress import Progress

AsyncReceiver = Callable[[Entry], Awaitable[None]]


class Together:
    """Gives each entry to all of them. One that has taken it does not get it again when another fails."""

    def __init__(self, receivers: Sequence[AsyncReceiver]) -> None:
        self._receivers = receivers
        self._progress: Progress[set[int]] = Progress(set)

    async def __call__(self, entry: Entry) -> None:
        errors: list[Exception] = []

        async def send(index: int, receiver: AsyncReceiver) -> None:
            try:
                await receiver(entry)
                taken.add(index)
            except Exception as error:
                errors.append(error)

        with self._progress.of(entry.id) as taken:
            async with anyio.create_task_group() as group:
                for index, receiver in enumerate(self._receivers):
                    if index not in taken:
                        group.start_soon(send, index, receiver)
            if errors:  # it is undeliverable only once no other receiver is left to try
                raise next((error for error in errors if not isinstance(error, Undeliverable)), errors[0])
