"""A lane: a named agent with limits of its own."""

import re
from collections.abc import Callable
from typing import NamedTuple

from attrs import field, frozen

from ..checks import whole
from ..errors import InvalidInput, shown
from ..time.units import SECOND, duration, duration_text
from .wake import Wake

Job = Callable[[Wake], object]  # an agent, or a plain function that runs in a thread


class LaneTerms(NamedTuple):
    """A lane's limits, in whole numbers."""

    limit: int | None = None
    starts: int | None = None  # in any stretch of `period`
    period: int = 0
    free: bool = False
    same_as: str | None = None  # the queue of the lane that this is another name for
    stand_in: bool = False  # its agent only records wakes, so it leaves alone a lane that has had a real one

    @property
    def rate(self) -> str | None:
        period = re.sub("^1(?=[a-z]$)", "", duration_text(self.period))
        return None if self.starts is None else f"{self.starts}/{period}"


def _read_rate(rate: object) -> tuple[int, int]:
    found = isinstance(rate, str) and re.fullmatch(
        r"([0-9]{1,9})\s*(?:/|per\b)\s*([0-9.]*)\s*([a-z].*)", rate[:100].strip().lower()
    )
    try:
        if found and int(found[1]):
            return int(found[1]), duration(f"{found[2] or 1}{found[3]}", "rate", least=SECOND)
    except InvalidInput:
        pass
    raise InvalidInput(
        "rate",
        f"{shown(rate)} is not a rate. Write one or more starts in a second or more, like '30/m' or '5/10s'.",
    )


@frozen
class Lane:
    """`limit` is its runs at once, and `rate` its starts, such as "30/m". Both count all nodes together.

    A `free` lane runs jobs that spend nothing, so no ceiling on spend holds them, and their schedules need no prompt.
    One `Lane` that is given under several names is one lane.
    """

    agent: Job
    limit: int | None = field(default=None, kw_only=True)
    rate: str | None = field(default=None, kw_only=True)
    free: bool = field(default=False, kw_only=True)

    def __attrs_post_init__(self) -> None:
        if not isinstance(self.free, bool):
            raise InvalidInput("free", f"{shown(self.free)} is neither true nor false.")
        self.terms()

    def terms(self) -> LaneTerms:
        limit = None if self.limit is None else whole(self.limit, "limit", least=1, most=10**9)
        starts, period = (None, 0) if self.rate is None else _read_rate(self.rate)
        return LaneTerms(
            limit, starts, period, self.free, stand_in=getattr(self.agent, "stands_in", False) is True
        )
