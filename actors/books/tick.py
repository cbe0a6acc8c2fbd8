"""One beat of the scheduler: the outcomes that have come in, and the claims that are due."""

from collections.abc import Callable, Sequence
from typing import Any

from attrs import define

from ...kernel.ledger import STORE
from ...kernel.showing import DAMAGE
from ...kernel.wake import Wake
from .books import Books, Poisoned
from .claiming import Claim, Probe, Round, claim

ASK = "ask:"  # notes that tell a ticker to act
ASK_STOP = ASK + "stop:"  # followed by a node and a run's key
ASK_REWIND = ASK + "rewind"
MAX_BATCH = 256

Letter = tuple[Callable[[Books, Any, Any], Any], Claim | Probe, Any]


@define
class Ticked:
    now: int
    answers: list[Any]  # one for each letter
    claims: Sequence[tuple[Claim, Wake]]
    probes: Sequence[Probe]
    stops: list[str]  # keys of runs that someone has cancelled
    rewind: bool
    next_at: int | None
    moved: bool  # whether it changed anything
    disturbed: bool  # someone else has written


def tick(
    books: Books, node: str, mail: Sequence[Letter], free: int, poisoned: Sequence[int], *, stirred: bool
) -> Ticked:
    tx = books.tx
    books.load([about.n for _, about, _ in mail])
    if poisoned:
        for row in tx.series(poisoned):
            books.set_aside(row)
        books.flush()
    due = tx.due(books.now, min(max(free, 16), MAX_BATCH)) if free else ()

    if mail or due:
        scopes = {scope for _, about, _ in mail if about.scopes for scope in about.scopes}
        scopes.update(f"owner:{row[6]}" for row in due if row[6])
        scopes.update(f"mission:{row[7]}" for row in due if row[7])
        books.fetch_accounts([STORE, *scopes])

    answers = []
    for handle, about, detail in mail:
        try:
            answers.append(handle(books, about, detail))
        except DAMAGE as error:
            raise Poisoned(about.n) from error
    round_ = claim(books, node, free, due) if free else Round(books, node, 0)

    stops, rewind = [], False
    if stirred or not tx.undisturbed:
        mine = f"{ASK_STOP}{node}:"
        for key, _, _ in tx.notes_under(ASK):
            rewind |= key == ASK_REWIND
            if key.startswith(mine):
                stops.append(key.removeprefix(mine))
                books.drop_note(key)

    books.flush()
    if (next_wake := tx.next_wake()) is not None:
        round_.look_again(next_wake)
    return Ticked(
        books.now,
        answers,
        round_.claims,
        round_.probes,
        stops,
        rewind,
        round_.again,
        books.wrote,
        not tx.undisturbed,
    )
