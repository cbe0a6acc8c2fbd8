"""Which occurrence of a series is due, and which comes next."""

from collections.abc import Iterator
from datetime import datetime
from hashlib import blake2b

from . import cron
from .errors import InvalidInput
from .record import Record
from .rules import Rules, definition_of
from .schedule import Schedule
from .times import DAY, HOUR, MINUTE, SECOND, local_text, to_datetime, to_micros

ON_TIME = 5 * SECOND
MAX_COUNT = 1000
BIG_STEP_BACK = 3 * HOUR


def in_window(rules: Rules, moment: int) -> bool:
    if rules.window is None:
        return True
    start, end = rules.window
    minute = cron.wall_time(rules.tz, moment) % DAY // MINUTE
    return start <= minute < end if start < end else not end <= minute < start


def _opening(rules: Rules, moment: int) -> int:
    """The next time after `moment` at which the active hours begin."""
    assert rules.window is not None
    hour, minute = divmod(rules.window[0], 60)
    opening = cron.next_after(f"{minute} {hour} * * *", rules.tz, moment)
    assert opening is not None
    return opening


def _allowed(rules: Rules, moment: int | None) -> int | None:
    """`moment`, or the first occurrence after it that is in the active hours; None if past `until`."""
    if rules.window is not None:
        for _ in range(800):  # two years of days: a cron that has missed its hours that long always will
            if moment is None or in_window(rules, moment):
                break
            moment = _opening(rules, moment)
            if rules.cron:
                moment = cron.next_after(rules.cron, rules.tz, moment - 1)
        else:
            return None
    return None if moment is None or (rules.until is not None and moment > rules.until) else moment


def following(rules: Rules, moment: int, pace: int = 0) -> int | None:
    """The occurrence after the one at `moment`."""
    if rules.cron:
        return _allowed(rules, cron.next_after(rules.cron, rules.tz, moment))
    return _allowed(rules, moment + (pace or rules.period)) if rules.period else None


def first_due(rules: Rules, anchor: int | None, now: int) -> int | None:
    """The first occurrence of a series that starts, or starts again, at `now`."""
    if rules.heartbeat:
        return _allowed(rules, now)
    if anchor is None or rules.cron:
        return following(rules, now)
    if rules.period and anchor < now - min(ON_TIME, rules.period // 2):
        anchor += ((now - anchor) // rules.period + 1) * rules.period
    return _allowed(rules, anchor)


def checked_first_due(rules: Rules, anchor: int | None, now: int) -> int:
    """`first_due`, for a schedule that someone is asking for."""
    if rules.once and anchor is not None and anchor < now - MINUTE:
        raise InvalidInput(
            "at",
            f"{local_text(anchor, rules.tz)} is in the past; it is now {local_text(now, rules.tz)}. "
            "Give a later time.",
        )
    due = first_due(rules, anchor, now)
    if due is not None:
        return due
    if rules.until is not None:
        raise InvalidInput(
            "until",
            f"nothing is due by {local_text(rules.until, rules.tz)}; it is now {local_text(now, rules.tz)}. "
            "Give a later time.",
        )
    raise InvalidInput("active_hours", f"{rules.cron!r} never fires within {rules.active_hours}. Widen them.")


def upcoming(schedule: Schedule, after: datetime, first: datetime | None = None) -> Iterator[datetime]:
    """The due times of a schedule added at `after`, or of a series that is next due at `first`."""
    definition = definition_of(schedule)
    rules = definition.rules
    due = to_micros(first) if first else first_due(rules, definition.anchor, to_micros(after))
    while due is not None:
        yield to_datetime(due)
        due = following(rules, due)


def set_due(record: Record, due: int | None) -> None:
    rules = record.rules
    if record.passed is not None:
        while due is not None and due in record.passed:
            due = following(rules, due, record.pace)
        record.passed = [moment for moment in record.passed if due is not None and moment > due] or None
    if rules.max_iterations is not None and record.iterations >= rules.max_iterations:
        due = None
    record.due = record.fire_at = due
    if rules.stagger and due is not None:
        after = following(rules, due, record.pace)
        window = rules.stagger if after is None else min(rules.stagger, after - due)
        digest = blake2b(f"{record.id} {due}".encode(), digest_size=8).digest()
        record.fire_at = due + int.from_bytes(digest) % window


def missed(record: Record, now: int) -> tuple[int, int, int | None]:
    """For a series that is due: its latest due time, how many are due, and the time after them.

    The count stops at MAX_COUNT, and the work is bounded whatever the gap.
    """
    rules, due = record.rules, record.due
    assert due is not None and record.fire_at is not None
    now -= record.fire_at - due
    if rules.until is not None and now > rules.until:
        now = max(rules.until, due)
    if rules.window is not None or rules.once:
        count, after = 1, following(rules, due, record.pace)
    elif rules.cron:
        due, count, after = cron.span(rules.cron, rules.tz, due, now - now % MINUTE, MAX_COUNT)
    else:
        period = record.pace or rules.period
        count = (now - due) // period + 1
        due, after = due + (count - 1) * period, due + count * period
    if count > MAX_COUNT:
        count = MAX_COUNT
    while after is not None and after <= now:
        if count < MAX_COUNT:
            count += 1
        elif now - after > DAY:
            after = _shortly_before(rules, after, now)
        due, after = after, following(rules, after, record.pace)
    return due, count, after if rules.until is None else _allowed(rules, after)


def _shortly_before(rules: Rules, known: int, now: int) -> int:
    """An occurrence from `known` on that has few others between it and `now`."""
    back = MINUTE
    while now - back > known:
        found = following(rules, now - back) if rules.cron else _allowed(rules, now - back)
        if found is not None and found <= now:
            return found
        back *= 2
    return known


def after_firing(record: Record, due: int, after: int | None, now: int) -> int | None:
    """The next due time once `due` fires at `now`: `after`, unless a late interval re-anchors."""
    period = record.pace or record.rules.period
    if period and after is not None:
        assert record.fire_at is not None and record.due is not None
        late = now - due - (record.fire_at - record.due)
        if late >= ON_TIME or 2 * late >= period:
            return following(record.rules, due + late, record.pace)
    return after


def from_now(record: Record, now: int) -> int | None:
    """A recurring series' first occurrence after `now`, on the grid that it has."""
    rules = record.rules
    if rules.cron or record.due is None:
        return first_due(rules, record.anchor, now)
    if record.anchor is not None and record.anchor > now and not record.iterations:
        return _allowed(rules, record.anchor)
    period = record.pace or rules.period
    return _allowed(rules, now + period - (now - record.due) % period)
