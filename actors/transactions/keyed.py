"""Requests that came with an idempotency key. The record of one commits with its change, so it is made only once."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, TypeVar

from ...kernel.state import notes
from ...kernel.state.notes import KeyedRequest
from ...kernel.state.rows import NoteRow
from ...kernel.time.units import DAY
from . import purge_orders
from .work import UnitOfWork

T = TypeVar("T")

LASTS = DAY
MAX_ANSWER = 2**20  # characters


class Answer(NamedTuple):
    text: str
    owner: str | None  # whose text it may hold: empty for nobody's, and None for anybody's


GONE = Answer("", "")


class Attempt(NamedTuple):
    """One arrival of a request."""

    key: str
    fingerprint: str
    id: str
    answer_of: Callable[[Any], Answer | None]  # from the result of its first write; None if it has more to do


class KeyTaken(Exception):
    """Another attempt has used the key."""


def find(work: UnitOfWork, key: str) -> KeyedRequest | None:
    note = work.notes.get(notes.KEYED, key)
    return note.value if note and note.at > work.now else None


def once(work: UnitOfWork, attempt: Attempt, do: Callable[[UnitOfWork], T]) -> T:
    """Each write of a request goes through this, and the first takes the key."""
    if (known := find(work, attempt.key)) and known.attempt != attempt.id:
        raise KeyTaken
    result = do(work)
    if known is None:
        _save(work, attempt, attempt.answer_of(result))
    return result


def complete(work: UnitOfWork, attempt: Attempt, answer: Answer) -> None:
    if (known := find(work, attempt.key)) and known.attempt == attempt.id and known.answer != GONE.text:
        _save(work, attempt, GONE if known.overtaken and answer.owner != "" else answer)


def give_back(work: UnitOfWork, attempt: Attempt) -> None:
    """For a request that was refused."""
    if (known := find(work, attempt.key)) and known.attempt == attempt.id:
        work.notes.drop(notes.KEYED, attempt.key)


def _save(work: UnitOfWork, attempt: Attempt, answer: Answer | None) -> None:
    if answer is not None:
        being_purged = any(answer.owner in (None, owner) for owner in purge_orders.unfinished(work))
        answer = GONE if being_purged or len(answer.text) > MAX_ANSWER else answer
    request = KeyedRequest(attempt.fingerprint, attempt.id, *(answer or (None, "")))
    work.notes.put(notes.KEYED, attempt.key, request, work.now + LASTS)


def erase_answers(work: UnitOfWork, owner: str, rows: Iterable[NoteRow]) -> None:
    """For a purge: those that may hold this owner's text. Their keys stay used."""
    for row in rows:
        if (note := notes.KEYED.read(row)) is None:
            work.changes.drop_notes.append(row.key)
        elif note.value.answer is None:
            work.notes.put(notes.KEYED, note.subject, note.value._replace(overtaken=True), note.at)
        elif note.value.owner in (None, owner):
            gone = note.value._replace(answer=GONE.text, owner=GONE.owner)
            work.notes.put(notes.KEYED, note.subject, gone, note.at)
