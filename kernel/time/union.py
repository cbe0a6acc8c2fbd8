"""The timetable of several triggers together. With none, it is that of a series which only listens."""

import math
from collections.abc import Hashable
from typing import NamedTuple

from attrs import frozen

from .hours import Hours
from .timetables import MAX_COUNT, Rate, Span, TriggerTimetable
from .triggers import AnyOf, Trigger


class Member(NamedTuple):
    timetable: TriggerTimetable
    anchor: int | None

    def next_after(self, moment: int) -> int | None:
        if self.anchor is not None and self.anchor > moment:
            return self.timetable.first(moment, self.anchor)
        return None if self.timetable.once else self.timetable.resume(moment, 0, self.anchor)


@frozen
class UnionTimetable:
    """Each member has its own anchor. Times that coincide are one occurrence."""

    members: tuple[Member, ...]
    tz: str

    once = False
    period = 0

    @property
    def identity(self) -> Hashable:
        return frozenset(self.members)

    def first(self, now: int, anchor: int | None) -> int | None:
        return self.after(now, anchor)

    def after(self, due: int, anchor: int | None) -> int | None:
        return min((at for each in self.members if (at := each.next_after(due)) is not None), default=None)

    def resume(self, now: int, known: int, anchor: int | None) -> int | None:
        return self.after(now, anchor)

    def span(self, first: int, end: int, anchor: int | None) -> Span:
        span = Span(first, 1, self.after(first, anchor))
        while span.following is not None and span.following <= end and span.size < MAX_COUNT:
            span = Span(span.following, span.size + 1, self.after(span.following, anchor))
        return span

    def rate(self, hours: Hours | None) -> Rate:
        rates = [each.timetable.rate(hours) for each in self.members]
        return Rate(math.fsum(each.average for each in rates), sum(each.busiest for each in rates))

    def triggers(self) -> list[Trigger]:
        return [each.timetable.trigger(each.anchor) for each in self.members]

    def trigger(self, anchor: int | None) -> Trigger:
        return AnyOf(*self.triggers(), tz=self.tz)
