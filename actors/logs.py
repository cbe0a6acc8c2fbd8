"""What runs have logged and the store has not yet been told. It is sent a few times a second, and when a run ends."""

from ..kernel.codec import storable
from ..kernel.state.logs import LINE_OVERHEAD, MAX_LINE, PAGE_SIZE, Line, kept_pages
from ..kernel.time.units import SECOND
from .clock import Bell, Clock
from .outbox import Outbox
from .transactions import logs
from .transactions.messages import Claim

BETWEEN_SAVES = SECOND // 4


class RunLog:
    """One attempt's pages: the one that is being filled, and those that have changed since the last save."""

    def __init__(self, claim: Claim) -> None:
        self.claim = claim
        self._number = claim.log_pages
        self._lines: list[Line] = []
        self._size = 0
        self._unsaved: dict[int, list[Line]] = {}

    def add(self, at: int, text: str) -> None:
        size = len(text := storable(text, MAX_LINE).replace("\0", "\ufffd")) + LINE_OVERHEAD
        if self._lines and self._size + size > PAGE_SIZE:
            self._number, self._lines, self._size = self._number + 1, [], 0
            for number in self._unsaved.keys() - kept_pages(self._number + 1):
                del self._unsaved[number]
        self._lines.append(Line(at, text))
        self._size += size
        self._unsaved[self._number] = self._lines

    def take(self) -> dict[int, list[Line]]:
        """Copies, since a transaction reads them in another thread."""
        pages, self._unsaved = self._unsaved, {}
        return {number: list(lines) for number, lines in pages.items()}


class Logs:
    """Holds lines back for a moment, so that a run that logs much costs no more commits than one that logs little."""

    def __init__(self, outbox: Outbox, clock: Clock) -> None:
        self._outbox = outbox
        self._clock = clock
        self._bell = Bell()
        self._unsaved: dict[RunLog, None] = {}

    def add(self, log: RunLog, text: str) -> None:
        log.add(self._clock.micros(), text)
        self._unsaved[log] = None
        self._bell.ring()

    def save(self, log: RunLog) -> None:
        if self._unsaved.pop(log, True) is None:
            self._outbox.post(logs.save, log.claim, log.take())

    async def run(self) -> None:
        while True:
            if not self._unsaved:
                await self._clock.wait(self._bell, None)
            for log in list(self._unsaved):
                self.save(log)
            await (
                self._outbox.sent()
            )  # while the store is away, pages stay here, where their number is bounded
            await self._clock.wait(Bell(), BETWEEN_SAVES)
