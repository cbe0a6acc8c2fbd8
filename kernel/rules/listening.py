"""What signals do to a series that listens for them. See `state.signals`.

A signal is never skipped for being inconvenient. It waits, as a one-shot would, and a wake takes all that wait.
"""

from collections.abc import Sequence

from .. import codec
from ..checks import nesting
from ..errors import InvalidInput
from ..state.notes import Spreading
from ..state.rows import SignalRow
from ..state.runs import AFTER, SIGNAL, RunState
from ..state.series import COMPLETED, SeriesState
from ..state.signals import FROM_OWNER, LINK, Feed
from ..time.units import local_text
from . import history, status, telling, timing
from .results import Settlement

MAX_PAYLOAD = 64 * 1024  # bytes of JSON
MOST_IN_A_WAKE = 100
LARGEST_WAKE = 128 * 1024  # of their payloads
MOST_WAITING = 1000  # for one series
LONGEST_DEBOUNCE = 5  # a steady stream fires after this many times its debounce

WITHHELD = (
    "[Withheld, since this is one of the host's own signals. To share it, the host sends it with this series' "
    "owner, or names it in the term `signals`.]"
)

# Why a feed is closed. All but the first are said of the series that it follows.
PAST_UNTIL = "its time is up"
FINISHED, CANCELLED, DESTROYED = "has finished", "was cancelled", "was destroyed"
STRANDED = "has ended, as did the series that it followed"


def stored_payload(payload: object) -> str:
    if isinstance(payload, dict | list | tuple):
        nesting("payload", payload)
    try:
        stored = codec.to_bytes(payload)
    except TypeError as error:
        raise InvalidInput("payload", f"it is not JSON ({error}). Use text or plain JSON values.") from None
    if len(stored) > MAX_PAYLOAD:
        raise InvalidInput(
            "payload",
            f"it takes {len(stored):,} bytes, and the limit is {MAX_PAYLOAD:,}. Send where to find it instead.",
        )
    return stored.decode()


def hear(series: SeriesState, signal: Spreading, now: int) -> bool:
    """Notes that a signal has come. Says whether the series listens for it."""
    if signal.name.startswith(FROM_OWNER) and not series.lineage:
        return False
    name, position, at = signal.name.removeprefix(FROM_OWNER), signal.position, signal.at
    feeds, until = series.feeds or [], series.spec.until
    index = next((i for i, feed in enumerate(feeds) if feed.name == name), None)
    if index is None or (until is not None and at > until):
        return False
    if position > (feed := feeds[index]).taken_to:
        first_at = feed.first_at if feed.waiting else at
        settled = feed.waiting and feed.due <= at  # once it is due, it keeps its place
        due = feed.due if settled else min(at + feed.debounce, first_at + LONGEST_DEBOUNCE * feed.debounce)
        feeds[index] = feed._replace(
            waiting=feed.waiting + 1,
            newest=max(position, feed.newest),
            first_at=first_at,
            last_at=max(at, feed.last_at) if feed.waiting else at,
            due=due,
            closed="" if signal.more_to_come else feed.closed,
        )
        if series.status == COMPLETED:  # the series that it follows had finished, and has run again
            status.change(series, "revived", now)
        plan(series, now)
    return True


def plan(series: SeriesState, now: int) -> None:
    """Works out when the signals that wait are to wake it."""
    series.heard_at = 0
    if (dues := [feed.due for feed in series.feeds or () if feed.waiting]) and series.has_runs_left():
        series.heard_at = max(
            timing.fire_time(series, min(dues)), series.rested_at(now), series.backoff_until
        )


def occurrence(series: SeriesState) -> RunState:
    """The one that stands for all that wait."""
    feeds = [feed for feed in series.feeds or () if feed.waiting]
    first = min(feeds, key=lambda feed: feed.due)
    count = sum(feed.waiting for feed in feeds)
    run = RunState(0, first.due, first.first_at, series.last_heard_due(), count, sealed=True)
    run.source = AFTER if first.name.startswith(LINK) else SIGNAL
    return run


def pass_over(series: SeriesState, count: int, now: int, out: Settlement) -> None:
    """For the oldest of more signals than may wait."""
    reason = f"more than {MOST_WAITING:,} signals were waiting, and these were the oldest"
    _skip(series, count, reason, now, out)
    text = f"{series.label()} cannot keep up: {count:,} signals were skipped, because {reason}."
    out.alert(series, "backlog", text, topic=f"signals:{series.id}")


def fitting(rows: Sequence[SignalRow]) -> Sequence[SignalRow]:
    """As many of the first as one wake takes."""
    size = 0
    for count, row in enumerate(rows):
        if (size := size + len(str(row.body).encode())) > LARGEST_WAKE and count:
            return rows[:count]
    return rows


def take(
    series: SeriesState, run: RunState, taken: Sequence[SignalRow], left: Sequence[int], now: int
) -> None:
    """Gives a run its signals. `left` is how many still wait in each feed."""
    run.signals, run.count = [row.position for row in taken], len(taken)
    series.feeds = [
        feed._replace(taken_to=max(feed.taken_to, taken[-1].position), waiting=count, due=min(feed.due, now))
        if count
        else _emptied(feed)
        for feed, count in zip(series.feeds or (), left, strict=True)
    ]


def _emptied(feed: Feed) -> Feed:
    return feed._replace(taken_to=max(feed.taken_to, feed.newest), waiting=0)


def drop_waiting(series: SeriesState) -> None:
    series.feeds, series.heard_at = series.feeds and list(map(_emptied, series.feeds)), 0


def _skip(series: SeriesState, count: int, reason: str, now: int, out: Settlement) -> None:
    run = occurrence(series)
    run.seq = series.seq = series.seq + 1
    run.count = count
    history.skip(series, run, reason, now, out)


def set_feeds(series: SeriesState, feeds: list[Feed] | None, reason: str, now: int, out: Settlement) -> None:
    """Signals that wait in a feed that it no longer has go on record as skipped, for this reason."""
    kept = {feed.name for feed in feeds or ()}
    if lost := sum(feed.waiting for feed in series.feeds or () if feed.name not in kept):
        _skip(series, lost, reason, now, out)
    series.feeds = feeds or None
    plan(series, now)


def after_run(series: SeriesState, now: int, out: Settlement) -> None:
    if series.has_runs_left():
        plan(series, now)
    else:
        set_feeds(series, None, "the series had no runs left", now, out)


def lapse(series: SeriesState, now: int, out: Settlement) -> None:
    """For a series whose `until` has passed. What came in time still runs."""
    series.feeds = [feed._replace(closed=feed.closed or PAST_UNTIL) for feed in series.feeds or ()]
    if (
        series.spec.max_iterations == 1
        and not series.iterations
        and series.due is None
        and not series.listens()
    ):
        names = " or ".join(dict.fromkeys(f'"{feed.asked}"' for feed in series.feeds))
        until = local_text(series.spec.until or now, series.spec.tz)
        telling.will_not_run(series, f"it waited for {names} until {until}, and nothing came", out)
    status.finish_if_spent(series, now)


def leader_ended(series: SeriesState, leader: str, why: str, now: int, out: Settlement) -> None:
    """The series that it follows has no more runs to come."""
    feeds = series.feeds or []
    if not (ended := [feed for feed in feeds if feed.leader == leader and not feed.closed]):
        return
    series.feeds = [feed._replace(closed=why) if feed in ended else feed for feed in feeds]
    unused = not series.iterations and series.due is None and not series.listens()
    if why != FINISHED or (unused and any(feed.name.endswith(" ok") for feed in ended)):
        without = " without a successful run" * (why == FINISHED)
        reason = f'the series that it follows, "{ended[0].asked}", {why}{without}'
        telling.will_not_run(series, reason, out, alert=why != STRANDED)
    status.finish_if_spent(series, now)


def why_ended(series: SeriesState) -> str:
    """For its followers, once a series is completed or cancelled."""
    if series.status != COMPLETED:
        return CANCELLED
    stranded = any(feed.closed in (CANCELLED, DESTROYED, STRANDED) for feed in series.feeds or ())
    return STRANDED if stranded else FINISHED


def rewind(series: SeriesState, now: int) -> None:
    series.feeds = series.feeds and [
        feed._replace(
            due=min(feed.due, now), first_at=min(feed.first_at, now), last_at=min(feed.last_at, now)
        )
        for feed in series.feeds
    ]
    plan(series, now)
