"""Adding any number of series, in transactions that are short enough for firing to go on between them."""

from collections.abc import Sequence
from functools import partial

from ...kernel.model.schedule import Schedule
from ...kernel.model.snapshots import Series
from ...kernel.rules import chains
from ...kernel.rules.trust import Author
from ...kernel.time.triggers import Once
from ..jobs import Joint
from ..transactions import declare
from ..writer import Writer

CHUNK = 2000


async def add_many(writer: Writer, schedules: Sequence[Schedule], who: Author) -> list[Series]:
    order = chains.in_order(schedules)
    given, add = [schedules[index] for index in order], partial(declare.declare, author=who)
    if who.is_host:  # those that the store might refuse are tried first, so that none is added if one is
        doubtful = list(filter(_may_be_refused, given[CHUNK:]))
        for start in range(0, len(doubtful), CHUNK):
            await writer.read(partial(add, schedules=doubtful[start : start + CHUNK], rehearse=True))
    added: list[Series] = []
    for start in range(0, len(given), CHUNK):
        chunk = given[start : start + CHUNK]
        names = {(each.name, each.owner) for each in chunk if each.name}
        added += await writer.write(Joint(add, chunk, kind=who, subjects=names))
    return [series for _, series in sorted(zip(order, added, strict=True))]


def _may_be_refused(schedule: Schedule) -> bool:
    return isinstance(schedule.trigger, Once) or bool(
        schedule.until or schedule.run_budget or schedule.active_hours
    )
