"""Applying a routines file's ceilings by difference, so that a restart undoes nothing that an operator has set."""

import hashlib
from collections.abc import Mapping

from ...kernel import codec
from ...kernel.model.budget import WINDOWS, Budget, limits_of
from ...kernel.rules.ceilings import AppliedCeiling, merged
from ...kernel.rules.routines import Change
from ...kernel.state import notes
from . import budgets
from .lookup import Reference
from .work import UnitOfWork


def apply(
    work: UnitOfWork, scopes: Mapping[Reference, Mapping[str, Budget]], force: bool
) -> list[AppliedCeiling]:
    return [
        _apply(work, scope, window, budget, force)
        for scope, windows in scopes.items()
        for window, budget in windows.items()
    ]


def forget(work: UnitOfWork, scope: str) -> None:
    """For an account that is erased, so that the next apply sets its ceilings again."""
    for window in WINDOWS:
        work.notes.drop(notes.DECLARED, _subject(scope, window))


def _subject(scope: str, window: str) -> str:
    return hashlib.sha256(codec.dumps([scope, window]).encode()).hexdigest()[:32]


def _apply(work: UnitOfWork, scope: Reference, window: str, budget: Budget, force: bool) -> AppliedCeiling:
    subject = _subject(scope.text, window)
    meaning, last = codec.dumps(limits_of(budget).items()), work.notes.get(notes.DECLARED, subject)
    present: Budget = getattr(budgets.balance(work, scope), window)
    wanted = merged(present, budget)
    if force or last is None or last.value != meaning:
        budgets.set_limits(work, scope, {window: wanted})
        work.notes.put(notes.DECLARED, subject, meaning)
    elif wanted != present:
        return AppliedCeiling(scope.text, window, Change.KEPT, present)
    return AppliedCeiling(
        scope.text, window, Change.UNCHANGED if wanted == present else Change.UPDATED, wanted
    )
