"""The timetable of several triggers together. With none, it is that of a series which only listens."""

import math
from collections.abc import Hashable, Iterator
from typing import NamedTuple

from attrs import frozen

from .hours import Hours
from .occurrences import missed
from .timetables import MAX_COUNT, CalendarTimetable, Rate, Span, TriggerTimetable
from .triggers import AnyOf, Trigger
from .units import MINUTE


class Member(NamedTuple):
    timetable: TriggerTimetable
    anchor: int | None

    @property
    def identity(self) -> Hashable:
        return self.timetable.identity, self.timetable.tz, self.anchor

    @property
    def lacks_start(self) -> bool:
        """A union has one next time for all its members, so an interval in it can count only from a start."""
        return self.anchor is None and (bool(self.timetable.period) or lacks_start(self.timetable))

    def first(self, now: int) -> int | None:
        """A one-shot may be as far past as one that is added alone."""
        if self.timetable.once:
            return self.next_after(now - MINUTE - 1)
        return self.timetable.first(now, self.anchor)

    def next_after(self, moment: int) -> int | None:
        if self.anchor is not None and self.anchor > moment:
            return self.timetable.first(moment, self.anchor)
        return None if self.timetable.once else self.timetable.resume(moment, 0, self.anchor)

    def between(self, after: int, end: int) -> Iterator[int]:
        moment = self.next_after(after)
        while moment is not None and moment <= end:
            yield moment
            moment = self.next_after(moment)


@frozen
class UnionTimetable:
    """Each member has its own anchor and zone. Times that coincide are one occurrence."""

    members: tuple[Member, ...]
    tz: str

    once = False
    period = 0

    @property
    def identity(self) -> Hashable:
        return frozenset(each.identity for each in self.members)

    def first(self, now: int, anchor: int | None) -> int | None:
        return _earliest([each.first(now) for each in self.members])

    def after(self, due: int, anchor: int | None) -> int | None:
        return _earliest([each.next_after(due) for each in self.members])

    def resume(self, now: int, known: int, anchor: int | None) -> int | None:
        return self.after(now, anchor)

    def span(self, first: int, end: int, anchor: int | None) -> Span:
        """Members count their own occurrences. Those are listed only if they are few, and could coincide."""
        nexts = [each.next_after(first) for each in self.members]
        spans = {
            each: missed(each.timetable, at, end, each.anchor)
            for each, at in zip(self.members, nexts, strict=True)
            if at is not None and at <= end
        }
        if not spans:
            return Span(first, 1, _earliest(nexts))
        count = max(span.size for span in spans.values())
        if len(spans) > 1 and count < MAX_COUNT:
            count = len({moment for each in spans for moment in each.between(first, end)})
        return Span(max(span.last for span in spans.values()), 1 + count, self.after(end, anchor))

    def rate(self, hours: Hours | None, anchor: int | None = None) -> Rate:
        """It errs on the high side: where times coincide, and for a member whose zone is not that of the hours."""
        rates = [
            each.timetable.rate(hours if each.timetable.tz == self.tz else None, each.anchor)
            for each in self.members
            if not each.timetable.once
        ]
        once = len(self.members) - len(rates)
        average = math.fsum(each.average for each in rates) if rates else once
        return Rate(average, once + sum(each.busiest for each in rates))

    def triggers(self) -> list[Trigger]:
        return [each.timetable.trigger(each.anchor) for each in self.members]

    def trigger(self, anchor: int | None) -> Trigger:
        return AnyOf(*self.triggers(), tz=self.tz)


def _earliest(moments: list[int | None]) -> int | None:
    return min((each for each in moments if each is not None), default=None)


def members_of(timetable: TriggerTimetable, anchor: int | None) -> tuple[Member, ...]:
    """A union's members, or any other timetable as the only one."""
    return timetable.members if isinstance(timetable, UnionTimetable) else (Member(timetable, anchor),)


def lacks_start(timetable: TriggerTimetable) -> bool:
    """Whether its times are not settled unless it has an anchor, or until its members have theirs."""
    if isinstance(timetable, UnionTimetable):
        return any(each.lacks_start for each in timetable.members)
    return isinstance(timetable, CalendarTimetable) and timetable.rule.needs_start
