"""Giving a series the feeds that its trigger asks for. An `After` is bound here to the series that it names."""

from collections.abc import Sequence
from contextlib import suppress

from ...kernel.errors import Conflict, InvalidInput, NotFound
from ...kernel.model.terms import Terms
from ...kernel.rules import chains, trust
from ...kernel.state import notes
from ...kernel.state.rows import SeriesRow
from ...kernel.state.series import UNFINISHED, SeriesState
from ...kernel.state.signals import Feed, leader_in, link_name
from ...kernel.state.spec import Spec
from ...kernel.state.terms import terms_from
from ...kernel.time.listeners import After, On
from ...kernel.time.units import duration
from .lookup import Reference, look_up, readable
from .work import UnitOfWork


def for_spec(work: UnitOfWork, series: SeriesState, spec: Spec) -> list[Feed]:
    """Its feeds under this spec. Those that it has stay, with what waits in them. It changes no series."""
    had, feeds = {feed.name: feed for feed in series.feeds or ()}, {}
    for listener in spec.listeners:
        if isinstance(listener, After):
            leader, owner = _bind(work, series, listener.series)
            names = [link_name(leader, result) for result in chains.results(listener.on)]
            wanted = [Feed(name, owner, listener.series, 0, 0) for name in names]
        else:
            debounce = duration(listener.debounce or 0, "debounce")
            wanted = [Feed(listener.name, series.owner, listener.name, debounce, 0)]
        for feed in wanted:
            if (old := had.get(feed.name)) is None:
                feeds[feed.name] = feed._replace(taken_to=work.signals.next_position())
            else:
                closed = old.closed if old.leader and not _is_unfinished(work, old.leader) else ""
                feeds[feed.name] = old._replace(asked=feed.asked, debounce=feed.debounce, closed=closed)
    return list(feeds.values())


def _is_unfinished(work: UnitOfWork, series_id: str) -> bool:
    return any(row.status in UNFINISHED for row in work.tx.by_id([series_id]))


def _bind(work: UnitOfWork, series: SeriesState, asked: str) -> tuple[str, str]:
    """The id and owner of its leader. It keeps the one that it has, unless that has ended and another has the name."""
    old = next((feed for feed in series.feeds or () if feed.leader and feed.asked == asked), None)
    work.flush()
    try:
        if old is None or old.closed:
            leader = readable(work, _find(work, series, asked))
            _check(work, series, leader)
            return leader.id, leader.owner
    except (InvalidInput, NotFound, Conflict) as error:
        if old is None:
            raise (
                error if isinstance(error, InvalidInput) else InvalidInput("after_series", str(error))
            ) from None
    assert old is not None and old.leader is not None
    return old.leader, old.owner


def _find(work: UnitOfWork, series: SeriesState, asked: str) -> SeriesRow:
    """One of its owner's first. The host's series may follow any other, and an agent's only the one that it is from."""
    try:
        return look_up(work, Reference(asked, series.owner or None))
    except NotFound:
        with suppress(NotFound, Conflict):
            row = look_up(work, Reference(asked))
            if not series.lineage or trust.owner_below(row) == series.owner:
                return row
        raise


def _check(work: UnitOfWork, series: SeriesState, leader: SeriesState) -> None:
    if leader.status not in UNFINISHED:
        raise InvalidInput(
            "after_series",
            f"{leader.label()} is {leader.status}, so it will not run again. Follow another series. "
            "To follow a one-shot, add both together.",
        )
    _check_chain(work, series, leader)


def _check_chain(work: UnitOfWork, series: SeriesState, leader: SeriesState) -> None:
    """Goes up from the leader, a step at a time, through all that it follows.

    A series of the host's that has no follower can be in no cycle, so a long chain costs nothing to extend.
    """
    follower_of: dict[str, SeriesState] = {leader.id: series}
    level, links, by_agents = [leader], 1, bool(series.lineage)
    while level and series.id not in follower_of and (by_agents or series.followed):
        if by_agents and links > (most := work.settings.max_depth):
            raise InvalidInput(
                "after_series",
                f"{leader.label()} already ends a chain of {most} links, which is the limit. Do more in each run.",
            )
        above = {
            feed.leader: each
            for each in level
            for feed in each.feeds or ()
            if feed.leader and feed.leader not in follower_of
        }
        by_agents &= any(each.lineage for each in above.values())
        follower_of |= above
        level, links = list(filter(None, map(work.adopt, work.tx.by_id(list(above))))), links + 1
    if series.id in follower_of:
        cycle = [series, follower_of[series.id]]
        while cycle[-1] is not series:
            cycle.append(follower_of[cycle[-1].id])
        raise chains.cycle([each.label() for each in cycle])


def follow(work: UnitOfWork, series: SeriesState) -> None:
    """Tells each of its leaders that it has a follower."""
    for feed in series.feeds or ():
        if feed.leader is not None:
            _set_followed(work, feed.name, followed=True)


def unfollow(work: UnitOfWork, name: str) -> None:
    """For a signal that nothing listens for. If it is a link, its series stops sending those."""
    if leader_in(name) is not None:
        _set_followed(work, name, followed=False)


def _set_followed(work: UnitOfWork, name: str, *, followed: bool) -> None:
    result = name.rpartition(" ")[2]
    for leader in filter(None, map(work.adopt, work.tx.by_id([leader_in(name) or ""]))):
        if (result in (results := leader.followed or [])) != followed:
            leader.followed = sorted({*results} ^ {result}) or None
            work.save(leader)


def followers(work: UnitOfWork, series_id: str, result: On, limit: int) -> int:
    return len(work.tx.notes_under(f"{notes.LISTENER.prefix}{link_name(series_id, result)}\t", limit=limit))


def set_floors(work: UnitOfWork, found: Sequence[SeriesState]) -> None:
    """A series that the host did not make keeps the floor of the terms that it was made under."""
    theirs = [series for series in found if series.lineage]
    work.notes.fetch(notes.TERMS, (series.id for series in theirs))
    for series in theirs:
        note = work.notes.get(notes.TERMS, series.id)
        series.floor = (terms_from(note.value) if note else Terms()).floor
