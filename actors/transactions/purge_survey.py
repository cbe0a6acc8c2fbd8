"""Where a purge stands: what is its owner's, and what it still waits for. It only reads."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from ...kernel.errors import shown
from ...kernel.ports import Filter, RunFilter
from ...kernel.rules.belongings import Belongings
from ...kernel.state import notes
from ...kernel.state.accounts import SERIES
from ...kernel.state.notes import NodeInfo, Note, PurgeOrder
from ...kernel.state.series import DESTROYED
from ...kernel.state.transcripts import spawner_of
from . import purge_orders, queries, sessions
from .purge_orders import TOLD, deleted_series
from .work import UnitOfWork


class Obstacle(NamedTuple):
    text: str
    unattended: bool = False  # no node is alive that could remove it
    places: Collection[str] | None = None  # if all that is lacking is an answer from these


class Survey(NamedTuple):
    order: PurgeOrder
    mine: Belongings
    at_work: Obstacle | None  # something that may still write for the owner
    unanswered: Obstacle | None  # someone who has yet to erase its sessions


def survey(work: UnitOfWork, owner: str, *, shared: bool, led: bool) -> Survey:
    order, mine = purge_orders.order_for(work, owner), _belongings(work, owner)
    assert order is not None
    nodes = queries.live_nodes(work, shared=shared, led=led)
    return Survey(order, mine, _at_work(work, mine, nodes), _unanswered(work, order, nodes))


def _belongings(work: UnitOfWork, owner: str) -> Belongings:
    """A session that has the owner's name is its own too, since that is whose the tool and `chat` take it to be."""
    deleted = {note.subject: note.value for note in work.notes.each(deleted_series(owner))}
    used = {owner, *sessions.of_owner(work, owner)}
    shared = {session for each in deleted.values() if each.of_mission for session in each.sessions} - used
    used.update(session for each in deleted.values() for session in each.sessions)
    shared.update(
        session for session in used if sessions.is_shared(work, session, owner, counting_erased=False)
    )
    spawners = {row.id for row in work.tx.by_id(list(set(map(spawner_of, used)))) if row.owner != owner}
    shared.update(session for session in used if spawner_of(session) in spawners)
    ancestors = {ancestor for each in deleted.values() for ancestor in each.ancestors}
    ancestors -= {row.id for row in work.tx.by_id(list(ancestors))}  # someone else's, if it is still there
    return Belongings(
        owner=owner,
        series={series_id: each.name for series_id, each in deleted.items()},
        accounts={SERIES + series_id for series_id in (*deleted, *ancestors)},
        sessions=used - shared,
        shared_sessions=shared,
    )


def _at_work(work: UnitOfWork, mine: Belongings, nodes: Sequence[Note[NodeInfo]]) -> Obstacle | None:
    for row in work.tx.find(Filter(owner=mine.owner, statuses=[DESTROYED]), 0, 1):
        if nodes:
            return Obstacle(f"the run of its series {row.id} has not ended")
        return Obstacle(f"no scheduler is running that could close the run of its series {row.id}", True)
    work.notes.fetch(notes.HOST_TURN, used := sorted({*mine.sessions, *mine.shared_sessions}))
    for session in used:
        if (turn := work.notes.get(notes.HOST_TURN, session)) and turn.at > work.now:
            return Obstacle(f"a turn is in progress in its session {shown(session)}")
    return None


def _unanswered(work: UnitOfWork, order: PurgeOrder, nodes: Sequence[Note[NodeInfo]]) -> Obstacle | None:
    for node in nodes:
        if node.subject not in order.erased_by:
            return Obstacle(
                f"the scheduler on {node.value.host} (process {node.value.pid}) has not answered. "
                "A run may be ignoring its interrupt there, or its log may say why it cannot erase"
            )
    places = purge_orders.places(work)
    if missing := sorted(places - {TOLD, *order.erased_by}):
        text = (
            f"no running scheduler has {', or '.join(missing)}. "
            "Start one that has, or, if that is gone for good, ask again with `abandon`"
        )
        return Obstacle(text, unattended=True, places=missing)
    if TOLD not in places and (order.counts.get("runs") or work.tx.all_runs(RunFilter(), None, 1)):
        text = (
            "no scheduler has told this store where it keeps sessions, as after an upgrade or an import. "
            "Start one, or, if none are kept, ask again with `abandon`"
        )
        return Obstacle(text, unattended=True, places=())
    return None
