"""Accounts: what a scope has spent and reserved, and its ceilings."""

from collections.abc import Iterable
from functools import lru_cache
from typing import Any, NamedTuple

from attrs import Factory, define, fields

from .. import codec
from ..model.budget import (
    DAILY,
    DIMENSIONS,
    NANOS,
    RUNS,
    Ceiling,
    Limits,
    Usage,
    Window,
    amount_text,
    ceilings_of,
)
from .fields import reader
from .rows import DAMAGE, AccountRow
from .spec import read_limits

# A scope is STORE, or one of these prefixes and a name. OWNER alone stands for the series that have no owner.
STORE = "store"
OWNER, MISSION, SERIES = "owner:", "mission:", "series:"
EVERY_OWNER = "owner:*"  # has no account: its ceilings are kept in the store's

STORE_LIMITS = {DAILY.name: Limits(usd=20 * NANOS)}
AGENT_OWNER_LIMITS = {DAILY.name: Limits(usd=5 * NANOS, runs=300)}  # these bind only series that agents made

usage_fields = reader(DIMENSIONS)


class Period(NamedTuple):
    """What was spent in one past day or month."""

    window: str
    first_day: int
    spent: Usage


class Owed(NamedTuple):
    """Room that is kept on one day, for the series that have gone without since another. See `rules.rationing`."""

    day: int
    since: int
    amount: Usage


@define(eq=False, weakref_slot=False)
class Ledger:
    """One scope's figures.

    Spend is added to the totals alone. A window's spend is those less the mark that was made when its period began,
    so a charge costs the same however many windows there are.
    """

    usd: int = 0  # spent in all
    tokens: int = 0
    steps: int = 0
    runs: int = 0
    held_usd: int = 0  # reserved by runs in progress
    held_tokens: int = 0
    held_steps: int = 0
    held_runs: int = 0
    day: int = 0  # the UTC day that the marks and counts are for, counted from 1970
    unmetered: int = 0  # agent calls of unknown cost on that day
    marks: dict[str, Usage] | None = None  # by window
    alerted: list[str] | None = None  # what has raised its alert on that day
    past: list[Period] | None = None

    @property
    def total(self) -> Usage:
        return Usage(self.usd, self.tokens, self.steps, self.runs)

    @property
    def reserved(self) -> Usage:
        return Usage(self.held_usd, self.held_tokens, self.held_steps, self.held_runs)

    @reserved.setter
    def reserved(self, amount: Usage) -> None:
        self.held_usd, self.held_tokens, self.held_steps, self.held_runs = usage_fields(amount)

    def spent(self, window: Window) -> Usage:
        return (
            self.total - self.marks[window.name] if self.marks and window.name in self.marks else self.total
        )

    def left(self, ceiling: Ceiling) -> int:
        """The room under a ceiling, before reservations."""
        window, dimension, limit = ceiling
        left: int = limit - getattr(self, dimension)
        if self.marks and window.name in self.marks:
            left += getattr(self.marks[window.name], dimension)
        return left

    def held(self, dimension: str) -> int:
        held: int = getattr(self, _HELD[dimension])
        return held


_HELD = {dimension: f"held_{dimension}" for dimension in DIMENSIONS}
_COUNTS = [field.name for field in fields(Ledger) if field.type is int]
_counts = reader(_COUNTS)


def stored_ledger(ledger: Ledger) -> tuple[Any, ...]:
    """Its counts, and then its marks, alerts and past if it has any."""
    counts: tuple[int, ...] = _counts(ledger)
    if not (ledger.marks or ledger.alerted or ledger.past):
        return counts
    marks = {window: usage_fields(usage) for window, usage in (ledger.marks or {}).items()}
    past = [(each.window, each.first_day, usage_fields(each.spent)) for each in ledger.past or ()]
    return *counts, marks or None, ledger.alerted, past or None


def read_ledger(stored: list[Any]) -> Ledger:
    if len(stored) == len(_COUNTS):
        return Ledger(*stored)
    *counts, marks, alerted, past = stored
    if len(counts) != len(_COUNTS):
        raise ValueError("its ledger has the wrong shape")
    ledger = Ledger(*counts)
    ledger.marks, ledger.alerted = (
        marks and {window: Usage(*usage) for window, usage in marks.items()},
        alerted,
    )
    ledger.past = past and [Period(window, first_day, Usage(*spent)) for window, first_day, spent in past]
    return ledger


def checked_ledger(stored: list[Any]) -> Ledger:
    """`read_ledger`, which also raises if a figure is not a whole number."""
    ledger = read_ledger(stored)
    numbers = sum(_counts(ledger))
    for mark in ledger.marks.values() if ledger.marks else ():
        numbers += sum(usage_fields(mark))
    for each in ledger.past or ():
        numbers += each.first_day + sum(usage_fields(each.spent))
    if type(numbers) is not int or not isinstance(ledger.alerted, list | None):
        raise ValueError("its ledger holds something other than whole numbers")
    return ledger


@define(eq=False, weakref_slot=False)
class Account:
    """A scope's ledger and ceilings. A series keeps its own in its row, and the shared ones have rows of their own."""

    scope: str
    ledger: Ledger = Factory(Ledger)
    ceilings: tuple[Ceiling, ...] = ()
    limits: dict[str, Limits] | None = None  # those that someone has set, by window
    served: int = 0  # the number of the last start that drew on it; the store's counts them all
    other: dict[str, Any] | None = None  # stored keys that are kept as they are
    for_owners: dict[str, Limits] | None = None  # in the store's account: the limits of EVERY_OWNER
    owed: list[Owed] | None = None
    damage: str = ""  # why it cannot be read; it is then blank, and is never saved

    def set_limits(self, limits: dict[str, Limits]) -> None:
        self.limits = limits
        self.ceilings = ceilings_of(STORE_LIMITS | limits if self.scope == STORE else limits)

    def with_defaults(self, store: "Account", *, by_agent: bool) -> "Account":
        """An owner's account, with a ceiling in each window where it has none of its own and there is a default."""
        if not by_agent and not store.for_owners:
            return self
        given = *(store.for_owners or {}).items(), *(self.limits or {}).items()
        ceilings = _owners_ceilings(given, by_agent)
        return Account(
            self.scope, self.ledger, ceilings, self.limits, for_owners=store.for_owners, damage=self.damage
        )

    def is_allowance(self, ceiling: Ceiling) -> bool:
        """For an account `with_defaults`: whether it has this ceiling as every owner does."""
        window = ceiling.window.name
        return self.scope != STORE and window in (self.for_owners or ()) and window not in (self.limits or ())

    def without_ceilings_on_spend(self) -> "Account":
        return Account(
            self.scope, self.ledger, tuple(each for each in self.ceilings if each.dimension == RUNS)
        )

    @property
    def whose(self) -> str:
        return "the store's" if self.scope == STORE else "{} {}'s".format(*self.scope.split(":", 1))

    def describe(self, ceiling: Ceiling) -> str:
        return f"{self.whose} {ceiling.window.adjective} ceiling of {amount_text(ceiling.dimension, ceiling.limit)}"

    def first_time(self, what: str) -> bool:
        """True once in the account's life for each `what`."""
        other = self.other = self.other or {}
        first, other[what] = what not in other, True
        return first


@lru_cache(maxsize=1024)
def _owners_ceilings(given: tuple[tuple[str, Limits], ...], by_agent: bool) -> tuple[Ceiling, ...]:
    return ceilings_of((AGENT_OWNER_LIMITS if by_agent else {}) | dict(given))


def _read_windows(stored: dict[str, Any]) -> dict[str, Limits]:
    return {window: read_limits(each) for window, each in stored.items()}


def _stored_windows(limits: dict[str, Limits]) -> dict[str, Any]:
    return {window: tuple(each) for window, each in limits.items()}


def shared_scopes(lineage: Iterable[str] | None, mission: str | None, owner: str | None) -> list[str]:
    """The accounts that a series draws on besides its own and the store's, narrowest first."""
    scopes = [SERIES + parent for parent in lineage] if lineage else []
    if mission:
        scopes.append(MISSION + mission)
    if owner:
        scopes.append(OWNER + owner)
    return scopes


def read_account(scope: str, row: AccountRow | None) -> Account:
    account = Account(scope)
    limits = {}
    if row is not None:
        try:
            body = codec.loads(row.body)
            limits = _read_windows(body.pop("limits"))
            account.for_owners = _read_windows(body.pop("owners")) if "owners" in body else None
            if owed := body.pop("owed", None):
                account.owed = [
                    Owed(int(day), int(since), Usage(*map(int, each))) for day, since, each in owed
                ]
            account.ledger, account.served = checked_ledger(body.pop("ledger")), int(row.served)
            account.other = body
        except DAMAGE as error:
            return Account(scope, damage=f"{type(error).__name__}: {error}"[:200])
    if limits or scope == STORE:
        account.set_limits(limits)
    return account


@lru_cache(maxsize=2)
def blank_body(day: int) -> str:
    """That of an account that nothing has drawn on."""
    return account_row(Account("", Ledger(day=day)), 0).body


def account_row(account: Account, now: int) -> AccountRow:
    limits = _stored_windows(account.limits) if account.limits else {}
    body = {"ledger": stored_ledger(account.ledger), "limits": limits}
    if account.owed:
        body["owed"] = [(each.day, each.since, usage_fields(each.amount)) for each in account.owed]
    if account.for_owners:
        body["owners"] = _stored_windows(account.for_owners)
    return AccountRow(
        account.scope, "", account.served, now, codec.dumps(body | account.other if account.other else body)
    )
