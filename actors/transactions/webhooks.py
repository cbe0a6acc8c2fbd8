"""Webhooks in the store: making them, finding them, and taking a signal through one."""

from typing import Any, NamedTuple

from attrs import evolve

from ...kernel.errors import NotFound
from ...kernel.model.snapshots import EntryKind, SentSignal
from ...kernel.model.webhook import PREFIX, Webhook
from ...kernel.state import notes
from ...kernel.state.entries import Notice
from ...kernel.state.notes import Note, NoteKind, StoredWebhook
from ...kernel.time.units import DAY, MINUTE, to_datetime
from . import purge_orders, signals
from .work import UnitOfWork


class OverRate(NamedTuple):
    wait: int  # microseconds until it takes another


def _of_owner(owner: str) -> NoteKind[None]:
    return evolve(notes.WEBHOOK_OF, prefix=f"{notes.WEBHOOK_OF.prefix}{owner}\t")


def _shown(note: Note[StoredWebhook]) -> Webhook:
    hook = note.value
    last = None if hook.last_signal_at is None else to_datetime(hook.last_signal_at)
    path = PREFIX + note.subject
    return Webhook(note.subject, path, hook.name, hook.owner, hook.per_minute, to_datetime(note.at), last)


def _with_secret(note: Note[StoredWebhook]) -> Webhook:
    return evolve(_shown(note), secret=note.value.secret)


def _get(work: UnitOfWork, webhook_id: str) -> Note[StoredWebhook]:
    if (note := work.notes.get(notes.WEBHOOK, webhook_id)) is None:
        raise NotFound(
            "No webhook has that id. List the webhooks to see theirs."
        )  # it may be a pasted secret
    return note


def _save(work: UnitOfWork, note: Note[StoredWebhook], **changes: Any) -> None:
    work.notes.put(notes.WEBHOOK, note.subject, note.value._replace(**changes), note.at)


def create(work: UnitOfWork, webhook_id: str, hook: StoredWebhook) -> Webhook:
    purge_orders.refuse(work, [hook.owner])
    work.notes.put(notes.WEBHOOK, webhook_id, hook)
    if hook.owner:
        work.notes.put(_of_owner(hook.owner), webhook_id, None)
    return _with_secret(_get(work, webhook_id))


def rotate(work: UnitOfWork, webhook_id: str, secret: str) -> Webhook:
    _save(work, _get(work, webhook_id), secret=secret)
    return _with_secret(_get(work, webhook_id))


def delete(work: UnitOfWork, webhook_id: str) -> Webhook:
    deleted = _shown(_get(work, webhook_id))
    _drop(work, webhook_id, deleted.owner)
    return deleted


def _drop(work: UnitOfWork, webhook_id: str, owner: str | None) -> None:
    work.notes.drop(notes.WEBHOOK, webhook_id)
    if owner:
        work.notes.drop(_of_owner(owner), webhook_id)


def _ids(work: UnitOfWork, owner: str | None, after: str, limit: int) -> list[str]:
    prefix = (_of_owner(owner) if owner else notes.WEBHOOK).prefix
    return [row.key.removeprefix(prefix) for row in work.tx.notes_under(prefix, prefix + after, limit)]


def page(work: UnitOfWork, owner: str | None, after: str, limit: int) -> list[Webhook]:
    """By id. Those that are damaged are passed over."""
    found: list[Webhook] = []
    while len(found) < limit and (ids := _ids(work, owner, after, limit - len(found))):
        work.notes.fetch(notes.WEBHOOK, ids)
        found += [_shown(note) for each in ids if (note := work.notes.get(notes.WEBHOOK, each))]
        after = ids[-1]
    return found


def drop_owner(work: UnitOfWork, owner: str, limit: int) -> int:
    """Deletes up to `limit` of an owner's, and says how many."""
    ids = _ids(work, owner, "", limit)
    for webhook_id in ids:
        _drop(work, webhook_id, owner)
    return len(ids)


def secret_of(work: UnitOfWork, webhook_id: str) -> str | None:
    """None if the address takes nothing, as from the moment that its owner's purge begins."""
    note = work.notes.get(notes.WEBHOOK, webhook_id)
    if note is None or (note.value.owner and work.notes.exists(notes.PURGE, note.value.owner)):
        return None
    return note.value.secret


def accept(
    work: UnitOfWork, webhook_id: str, secret: str, payload: Any, signal_id: str
) -> SentSignal | OverRate | None:
    """Sends the signal of a request that was signed with `secret`. None if that is no longer the webhook's.

    A repeat uses none of the allowance, since anyone who has seen a request can repeat it.
    """
    if secret_of(work, webhook_id) != secret:
        return None
    note = _get(work, webhook_id)
    hook = note.value
    refilled_at = _refilled_after_one_more(hook, work.now)
    if (wait := refilled_at - work.now - MINUTE) > 0:
        _alert_of_rate(work, note)
        return OverRate(wait)
    sent = signals.send(work, hook.name, payload, owner=hook.owner, signal_id=signal_id)
    if not sent.repeated:
        _save(work, note, last_signal_at=work.now, refilled_at=refilled_at)
    return sent


def _refilled_after_one_more(hook: StoredWebhook, now: int) -> int:
    """The allowance holds a minute's signals, and refills evenly."""
    clock_went_back = hook.refilled_at > now + 2 * MINUTE
    return (now if clock_went_back else max(hook.refilled_at, now)) + MINUTE // hook.per_minute


def _alert_of_rate(work: UnitOfWork, note: Note[StoredWebhook]) -> None:
    """Once a day. It names neither the signal nor the owner, so a purge has nothing to erase in it."""
    if work.now // DAY != note.value.alerted_on:
        text = (
            f"The webhook {note.subject} is refusing signed requests, because more than "
            f"{note.value.per_minute:,} came in a minute. A sender that does not try again, such as GitHub, "
            "has to be told to redeliver them."
        )
        work.post(Notice(EntryKind.ALERT, text, "webhook"))
        _save(work, note, alerted_on=work.now // DAY)
