"""A courier's reads and writes. One node at a time sends to a receiver, which is what keeps entries in order."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ...kernel.errors import NotFound, shown
from ...kernel.model.snapshots import EntryKind
from ...kernel.settings import Settings
from ...kernel.state import notes
from ...kernel.state.entries import ACKED_KINDS, TRIAL_CAUSE, Body, Notice, body_of, sent_row, with_body
from ...kernel.state.notes import ReceiverState
from ...kernel.state.rows import EntryRow
from ...kernel.time.units import MINUTE, duration_text, local_text
from . import inbox
from .work import UnitOfWork

PAGE = 1000
LONG_OUTAGE = 10 * MINUTE


class Waiting(NamedTuple):
    id: str
    line: str
    is_trial: bool


class Found(NamedTuple):
    waiting: list[Waiting]  # for this receiver
    others: int  # how many were not
    last: str  # the id that it has read up to
    more: bool


class Sent(NamedTuple):
    """How one send went."""

    id: str
    error: str | None = None
    given_up: bool = False


def _receivers(row: EntryRow, body: Body, settings: Settings) -> Sequence[str]:
    return settings.routes.get(row.kind, ()) if body.to is None else body.to


def sender(work: UnitOfWork, receiver: str) -> str | None:
    """The node that sends to it, if that is alive."""
    note = work.notes.get(notes.RECEIVER, receiver)
    return note.value.node if note and work.notes.exists(notes.NODE, note.value.node) else None


def take_over(work: UnitOfWork, receiver: str, node: str) -> ReceiverState | None:
    """What is known of the receiver, or None if another node has it."""
    if sender(work, receiver) not in (None, node):
        return None
    note = work.notes.get(notes.RECEIVER, receiver)
    state = note.value._replace(node=node) if note else ReceiverState(node)
    work.notes.put(notes.RECEIVER, receiver, state)
    if not state.alerted:  # then it told that no scheduler had this receiver
        work.alerts.close(f"receiver:{receiver}")
    return state


def has_successor(work: UnitOfWork, receiver: str, node: str) -> bool:
    """Whether another node has the receiver, and is not draining too."""
    others = (note.value for note in work.notes.each(notes.NODE) if note.subject != node)
    return any(receiver in other.receivers and not other.draining for other in others)


def give_up(work: UnitOfWork, receiver: str, node: str) -> None:
    if (note := work.notes.get(notes.RECEIVER, receiver)) and note.value.node == node:
        work.notes.put(notes.RECEIVER, receiver, note.value._replace(node=""))


def find(work: UnitOfWork, receiver: str, kinds: Sequence[EntryKind], after: str) -> Found:
    rows, waiting = work.tx.entries([kind.value for kind in kinds], after=after, limit=PAGE), []
    for row in rows:
        if receiver in _receivers(row, body := body_of(row), work.settings):
            waiting.append(Waiting(row.id, body.series_id or "", body.cause == TRIAL_CAUSE))
    return Found(waiting, len(rows) - len(waiting), rows[-1].id if rows else after, len(rows) == PAGE)


def load(work: UnitOfWork, receiver: str, ids: Sequence[str]) -> dict[str, tuple[EntryRow, int]]:
    """Those that still wait for the receiver, each with how long someone's claim still holds it."""
    rows = filter(None, map(work.tx.entry, ids))
    return {
        row.id: (row, max(row.ready_at - work.now, 0))
        for row in rows
        if receiver in _receivers(row, body_of(row), work.settings)
    }


def record(work: UnitOfWork, receiver: str, sends: Mapping[str, Sent], state: ReceiverState) -> ReceiverState:
    """Returns the receiver's state as it was stored."""
    for send in sends.values():
        if (row := inbox.even_if_acked(work, send.id)) is not None:
            _record_send(work, receiver, row, send)
    topic = f"receiver:{receiver}"
    if state.failing_since is None and state.alerted:
        work.alerts.close(topic)
        state = state._replace(alerted=False)
    elif (
        state.failing_since is not None
        and not state.alerted
        and work.now - state.failing_since >= LONG_OUTAGE
    ):
        text = (
            f'Nothing has reached the receiver "{receiver}" for over {duration_text(LONG_OUTAGE)}, since '
            f"{local_text(state.failing_since, 'UTC')}: {state.error} Entries wait in the inbox meanwhile."
        )
        work.post(Notice(EntryKind.ALERT, text, "receiver", topic=topic))
        state = state._replace(alerted=True)
    if sender(work, receiver) in (None, state.node):
        work.notes.put(notes.RECEIVER, receiver, state)
    return state


def _record_send(work: UnitOfWork, receiver: str, row: EntryRow, send: Sent) -> None:
    body = body_of(row)
    rest = [name for name in _receivers(row, body, work.settings) if name != receiver]
    if send.error is not None:
        body.attempts, body.error = body.attempts + 1, f"{receiver}: {send.error}"
        body.to = rest if send.given_up else [*rest, receiver]
        if send.given_up:
            body.given_up = [*(body.given_up or ()), receiver]
            _tell_given_up(work, receiver, row, body)
        work.changes.inbox.append(with_body(row, body))
    elif rest or body.given_up or row.kind in ACKED_KINDS:
        body.to = rest
        work.changes.inbox.append(with_body(row, body))
    else:
        work.changes.drop_inbox.append(row.id)
        if row.kind == EntryKind.REPORT and row.session:
            work.put_entry(sent_row(row, body))


def _tell_given_up(work: UnitOfWork, receiver: str, row: EntryRow, body: Body) -> None:
    if body.cause not in (TRIAL_CAUSE, "undeliverable") and row.kind not in ACKED_KINDS:
        text = (
            f"The {row.kind} {row.id} cannot be sent, and stays in the inbox. Release it to have it sent again. "
            f"{body.error}"
        )
        work.post(
            Notice(EntryKind.ALERT, text, "undeliverable", topic=f"undeliverable:{receiver}:{body.series_id}")
        )


def post_trial(work: UnitOfWork, receiver: str) -> str:
    known = sorted({name for node in work.notes.each(notes.NODE) for name in node.value.receivers})
    if receiver not in known:
        there = f"They have {', '.join(known)}." if known else "Start one with a receiver."
        raise NotFound(f"No running scheduler has a receiver named {shown(receiver)}. {there}")
    entry_id = work.new_entry_id()
    text = f'This is a test of the receiver "{receiver}". Reports and alerts will arrive like this.'
    work.post(Notice(EntryKind.REPORT, text, TRIAL_CAUSE), entry_id=entry_id, to=[receiver])
    return entry_id
