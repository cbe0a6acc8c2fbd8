"""What the host reads and changes in the transcripts that the store keeps. Wakes are written by `transcribing`."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from heapq import merge
from itertools import islice
from typing import NamedTuple

from ...kernel.errors import NotFound, shown
from ...kernel.ports import SessionState
from ...kernel.rules.transcribing import in_turn_error
from ...kernel.state import notes
from ...kernel.state.notes import LiveSession
from ...kernel.state.rows import DAMAGE, TurnRow
from ...kernel.state.runs import CRASHED, RunState, read_run
from ...kernel.state.series import SeriesState
from ...kernel.state.transcripts import StoredTurn, hosts_key, read_turn, spawner_of
from .work import UnitOfWork

FIRST_PAGE, LONGEST_PAGE = 16, 1024  # each is four times the one before

_ALL = 10**9


class Recorded(NamedTuple):
    row: TurnRow
    turn: StoredTurn


class InTurn(NamedTuple):
    series: SeriesState
    run: RunState


class KeptWith(NamedTuple):
    """The run that a row goes with. By default there is none, and it is kept for good."""

    n: int = 0
    ordinal: int = 0


# Reading


def in_turn(work: UnitOfWork, sessions: Collection[str]) -> list[InTurn]:
    """The attempts in progress whose end will be recorded in one of these sessions."""
    resuming = work.tx.turns(list(sessions), running=True).values()
    spawners = list(set(filter(None, map(spawner_of, sessions))))
    rows = {row.n: row for row in (*work.tx.series(list(resuming)), *work.tx.by_id(spawners)) if row.node}
    return [
        InTurn(series, run)
        for series in filter(None, map(work.checked, rows.values()))
        if (run := series.running()) and run.transcribed and run.session in sessions
    ]


def backwards(
    work: UnitOfWork, session: str, *, most_wakes: int | None = None, most_messages: int | None = None
) -> Iterator[Recorded]:
    """Its wakes and the host's messages, newest first. They are read as they are asked for."""
    wakes, messages = (
        (each for each in _rows(work, key) if each.turn.prompt is not None or each.turn.reply is not None)
        for key in (session, hosts_key(session))
    )
    return merge(islice(wakes, most_wakes), islice(messages, most_messages), key=_position, reverse=True)


def _rows(work: UnitOfWork, key: str, size: int = FIRST_PAGE) -> Iterator[Recorded]:
    """A damaged row is passed over."""
    before = None
    while True:
        page = work.tx.transcript(key, before, size)
        for row in page:
            with suppress(*DAMAGE):
                yield Recorded(row, read_turn(row))
        if len(page) < size:
            return
        before, size = page[-1].position, min(4 * size, LONGEST_PAGE)


def _position(recorded: Recorded) -> int:
    return recorded.row.position


def _last(work: UnitOfWork, session: str) -> Recorded | None:
    lasts = (each for key in (session, hosts_key(session)) for each in islice(_rows(work, key, 1), 1))
    return max(lasts, key=_position, default=None)


def state(
    work: UnitOfWork,
    session: str,
    live_nodes: Callable[[], Collection[str]],
    has_died: Callable[[LiveSession], bool],
) -> SessionState:
    turns = in_turn(work, [session])
    if any(each.series.node in live_nodes() for each in turns):
        return SessionState.LIVE
    if mark := work.notes.get(notes.LIVE_SESSION, session):
        return SessionState.CRASHED if has_died(mark.value) else SessionState.LIVE
    last, closed = _last(work, session), work.notes.get(notes.CLOSED_SESSION, session)
    crashes = [each.run.started for each in turns]  # their nodes are dead, and nobody has closed them yet
    crashes += [last.turn.began] if last and last.turn.outcome == CRASHED else []
    if any(closed is None or closed.at < began for began in crashes):
        return SessionState.CRASHED
    return SessionState.CLOSED if last or closed else SessionState.GONE


# Changing. `known_elsewhere` says that the session has an earlier part, outside the store.


def append(work: UnitOfWork, session: str, prompt: str | None, reply: str | None) -> None:
    for series, run in in_turn(work, [session]):
        raise in_turn_error(session, series.key(run))
    _add(work, session, prompt, reply, _kept_with(work, session, _last(work, session)))


def keep_open(
    work: UnitOfWork, session: str, by: LiveSession, run_key: str | None, *, known_elsewhere: bool
) -> None:
    """`run_key` is that of the run that asks. A child that it gives a name of its own goes with that run."""
    work.transcripts.keep_open(session, by)
    if run_key is None or known_elsewhere or in_turn(work, [session]) or _spawning_run(work, session).n:
        return
    if (last := _last(work, session)) is None or last.row.n:
        series_id, _, seq = run_key.rpartition(":")
        if (run := _run(work, series_id, seq)).n:
            _add(work, session, None, None, run)


def close(work: UnitOfWork, session: str, *, known_elsewhere: bool) -> None:
    if in_turn(work, [session]):
        return work.transcripts.close(session)  # so that the end of the turn does not mark it as live
    if (last := _last(work, session)) is None and not known_elsewhere:
        if not any(work.notes.exists(kind, session) for kind in (notes.LIVE_SESSION, notes.CLOSED_SESSION)):
            raise NotFound(f"There is no session {shown(session)} in the store.")
        return work.transcripts.close(session)
    if last is None or last.turn.outcome == CRASHED:
        _add(work, session, None, None, _kept_with(work, session, last))
    work.transcripts.unmark(session)


def forget(work: UnitOfWork, sessions: Sequence[str]) -> None:
    """An attempt that is in progress in one of them then records nothing."""
    for series, run in in_turn(work, set(sessions)):
        run.transcribed = False
        work.save(series)
    for session in sessions:
        work.changes.drop_transcripts += (session, hosts_key(session))
        work.transcripts.unmark(session)


def _add(work: UnitOfWork, session: str, prompt: str | None, reply: str | None, run: KeptWith) -> None:
    work.transcripts.add(hosts_key(session), StoredTurn(prompt, reply, work.now), work.now, *run)


def _kept_with(work: UnitOfWork, session: str, last: Recorded | None) -> KeptWith:
    """A child with a name of its own may become a conversation once it is closed, so what follows that is kept."""
    if last is None:
        return _spawning_run(work, session)
    if last.row.n and (
        work.notes.exists(notes.LIVE_SESSION, session) or work.tx.by_id([spawner_of(session)])
    ):
        return KeptWith(last.row.n, last.row.ordinal)
    return KeptWith()


def _spawning_run(work: UnitOfWork, session: str) -> KeptWith:
    series_id, _, seq = session.rpartition("-")
    return _run(work, series_id, seq) if series_id and seq.isdecimal() else KeptWith()


def _run(work: UnitOfWork, series_id: str, seq: str) -> KeptWith:
    """If that run has left its series' history, the latest takes its place."""
    for row in work.tx.by_id([series_id]):
        series = work.checked(row)
        if series and series.lease and str(series.lease.seq) == seq:
            return KeptWith(row.n, series.lease.ordinal)
        for stored in work.tx.runs(row.n, None, _ALL):
            with suppress(*DAMAGE):
                if str(read_run(stored).seq) == seq:
                    return KeptWith(row.n, stored.ordinal)
        return KeptWith(row.n, series.ordinal if series else 0)
    return KeptWith()
