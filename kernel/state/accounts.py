"""Accounts: what a scope has spent and reserved, and its ceilings."""

from collections.abc import Iterable
from operator import attrgetter
from typing import Any, NamedTuple

from attrs import Factory, define

from .. import codec
from ..model.budget import DAILY, NANOS, Ceiling, Limits, Usage, Window, amount_text, ceilings_of
from .rows import DAMAGE, AccountRow
from .spec import read_limits

# A scope is STORE, or one of these prefixes and a name. OWNER alone stands for the series that have no owner.
STORE = "store"
OWNER, MISSION, SERIES = "owner:", "mission:", "series:"

STORE_LIMITS = {DAILY.name: Limits(usd=20 * NANOS)}
AGENT_OWNER_LIMITS = {DAILY.name: Limits(usd=5 * NANOS, runs=300)}  # these bind only series that agents made

usage_fields = attrgetter("usd", "tokens", "steps", "runs")

_NOTHING = Usage()


class Period(NamedTuple):
    """What was spent in one past day or month."""

    window: str
    first_day: int
    spent: Usage


@define(eq=False, weakref_slot=False)
class Ledger:
    """One scope's figures.

    Spend is added to `total` alone. A window's spend is `total` less the mark that was made when its period began,
    so a charge costs the same however many windows there are.
    """

    total: Usage = Factory(Usage)
    reserved: Usage = Factory(Usage)
    day: int = 0  # the UTC day that the marks and counts are for, counted from 1970
    unmetered: int = 0  # agent calls of unknown cost on that day
    marks: dict[str, Usage] = Factory(dict)  # by window
    alerted: list[str] | None = None  # what has raised its alert on that day
    past: list[Period] | None = None

    def spent(self, window: Window) -> Usage:
        return self.total - self.marks.get(window.name, _NOTHING)

    def left(self, ceiling: Ceiling) -> int:
        """The room under a ceiling, before reservations."""
        window, dimension, limit = ceiling
        left: int = (
            limit - getattr(self.total, dimension) + getattr(self.marks.get(window.name, _NOTHING), dimension)
        )
        return left


_counts = attrgetter(
    *(
        f"{part}.{dimension}"
        for part in ("total", "reserved")
        for dimension in ("usd", "tokens", "steps", "runs")
    ),
    "day",
    "unmetered",
)


def stored_ledger(ledger: Ledger) -> tuple[Any, ...]:
    """Its counts, and then its marks, alerts and past if it has any."""
    counts: tuple[int, ...] = _counts(ledger)
    if not (ledger.marks or ledger.alerted or ledger.past):
        return counts
    marks = {window: usage_fields(usage) for window, usage in ledger.marks.items()}
    past = (
        [(each.window, each.first_day, usage_fields(each.spent)) for each in ledger.past]
        if ledger.past
        else None
    )
    return *counts, marks, ledger.alerted, past


def read_ledger(stored: list[Any]) -> Ledger:
    usd, tokens, steps, runs, held_usd, held_tokens, held_steps, held_runs, day, unmetered, *more = stored
    total, reserved = Usage(usd, tokens, steps, runs), Usage(held_usd, held_tokens, held_steps, held_runs)
    if not more:
        return Ledger(total, reserved, day, unmetered, {})
    marks, alerted, past = more
    marks = {window: Usage(*usage) for window, usage in marks.items()}
    past = past and [Period(window, first_day, Usage(*spent)) for window, first_day, spent in past]
    return Ledger(total, reserved, day, unmetered, marks, alerted, past)


def checked_ledger(stored: list[Any]) -> Ledger:
    """`read_ledger`, which also raises if a figure is not a whole number."""
    ledger = read_ledger(stored)
    numbers = sum(_counts(ledger)) + sum(sum(usage_fields(mark)) for mark in ledger.marks.values())
    numbers += sum(each.first_day + sum(usage_fields(each.spent)) for each in ledger.past or ())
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
    damage: str = ""  # why it cannot be read; it is then blank, and is never saved

    def set_limits(self, limits: dict[str, Limits]) -> None:
        self.limits = limits
        self.ceilings = ceilings_of(STORE_LIMITS | limits if self.scope == STORE else limits)

    def as_agents_see_it(self) -> "Account":
        """An owner's account, with the default ceilings in each window where it has none of its own."""
        ceilings = ceilings_of(AGENT_OWNER_LIMITS | self.limits) if self.limits else _AGENT_OWNER_CEILINGS
        return Account(self.scope, self.ledger, ceilings, self.limits, damage=self.damage)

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


_AGENT_OWNER_CEILINGS = ceilings_of(AGENT_OWNER_LIMITS)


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
            limits = {window: read_limits(each) for window, each in body.pop("limits").items()}
            account.ledger, account.served = checked_ledger(body.pop("ledger")), int(row.served)
            account.other = body
        except DAMAGE as error:
            return Account(scope, damage=f"{type(error).__name__}: {error}"[:200])
    if limits or scope == STORE:
        account.set_limits(limits)
    return account


def account_row(account: Account, now: int) -> AccountRow:
    limits = {window: tuple(each) for window, each in account.limits.items()} if account.limits else {}
    body = {"ledger": stored_ledger(account.ledger), "limits": limits}
    return AccountRow(
        account.scope, "", account.served, now, codec.dumps(body | account.other if account.other else body)
    )
