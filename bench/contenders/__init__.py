"""Each scheduler behind one interface, at its best settings. A peer's module runs in that peer's environment."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from contextlib import AbstractAsyncContextManager
from datetime import UTC, datetime
from typing import NamedTuple

PROMPT = "Look over the queue, and say what has changed since the last time."
DAY = 86_400

Job = Callable[[int], None]  # takes the series' index; may be called from any thread


class Plan(NamedTuple):
    """A series that is first due at `start`, or at the first time of its cron from then."""

    index: int
    start: float
    period: float = DAY
    cron: str = ""
    tz: str = "UTC"

    @property
    def name(self) -> str:
        return f"s{self.index}"

    @property
    def start_time(self) -> datetime:
        return datetime.fromtimestamp(self.start, UTC)


class Contender(ABC):
    def __init__(self, where: str) -> None:
        self.where = where  # a path or a URL

    @abstractmethod
    async def seed(self, plans: list[Plan]) -> None:
        """Stores series by the quickest means, replacing any with the same index. Never timed."""

    async def arm(self) -> float | None:
        """For one that cannot store a series that is already due: makes all due soon, and says when."""
        return None

    @abstractmethod
    def firing(self, job: Job) -> AbstractAsyncContextManager[object]:
        """Runs the scheduler for the length of the block."""

    @abstractmethod
    async def settle(self, count: int) -> None:
        """Returns once all that it stores about the `count` runs so far is stored."""

    async def on_record(self) -> set[int]:
        """The series for which the store shows a run that was cut short or is still owed."""
        return set()

    @abstractmethod
    def creating(self) -> AbstractAsyncContextManager[object]:
        """Opens the store for `create` and `create_many`, without firing."""

    @abstractmethod
    async def create(self, plan: Plan) -> None:
        """Through its public API, and stored when it returns."""

    async def create_many(self, plans: Iterable[Plan]) -> None:
        """Through its bulk API, if it has one."""
        for plan in plans:
            await self.create(plan)
