"""Accounts: what a scope has spent and reserved, and whether a run fits.

An account's figures are one flat list of integers, called its book, because a series' own book is
read and written with every fire. `TODAY`, `TOTAL` and `RESERVED` each start a row of four slots, one
for each of dollars, tokens, steps and runs. A book may end in its previous day, from `PREVIOUS` on,
so that a jump of the clock and its correction do not reset a ceiling.
"""

from collections.abc import Sequence
from typing import NamedTuple

from attrs import Factory, define

from .budget import NANOS, RUNS, STEPS, TOKENS, USD, Limits, amount_text
from .times import DAY

DATE, TODAY, TOTAL, RESERVED, UNMETERED, ALERTED, PREVIOUS = 0, 1, 5, 9, 13, 14, 15

STORE = "store"
STORE_DAILY: Limits = (20 * NANOS, None, None, None)
AGENT_OWNER_DAILY: Limits = (5 * NANOS, None, None, 300)
DAYS_KEPT = 90


class Ceiling(NamedTuple):
    dimension: int
    slot: int
    limit: int


def ceilings(daily: Limits | None, total: Limits | None) -> tuple[Ceiling, ...]:
    return tuple(
        Ceiling(dimension, row + dimension, limit)
        for row, limits in ((TOTAL, total), (TODAY, daily))
        for dimension, limit in enumerate(limits or ())
        if limit is not None
    )


def new_book() -> list[int]:
    return [0] * 15


@define(eq=False)
class Account:
    """One scope: `store`, `owner:NAME`, `mission:NAME` or `series:ID`."""

    scope: str
    book: list[int] = Factory(new_book)
    ceilings: tuple[Ceiling, ...] = ()
    daily: Limits | None = None  # None until someone sets it
    total: Limits | None = None
    past: list[list[int]] | None = None  # earlier days, kept for the store only

    def describe(self, ceiling: Ceiling) -> str:
        kind, _, name = self.scope.partition(":")
        whose = "the store's" if kind == STORE else f"{kind} {name}'s"
        window = "daily" if ceiling.slot < TOTAL else "lifetime"
        return f"{whose} {window} ceiling of {amount_text(ceiling.dimension, ceiling.limit)}"


class Refusal(NamedTuple):
    account: Account
    ceiling: Ceiling
    spent: bool  # booked spend is in the way, and not just reservations


def turn_page(account: Account, now: int) -> None:
    """Starts a new UTC day if one has come. A small step back over midnight is not a new day."""
    book, today = account.book, now // DAY
    if book[DATE] - today in (0, 1):
        return
    pages = account.past if account.past is not None else [book[PREVIOUS:]] if book[PREVIOUS:] else []
    if any(book[TODAY:TOTAL]):
        pages.append(book[:TOTAL])
    amounts = [0, 0, 0, 0]
    for page in [page for page in pages if page[DATE] == today]:  # the clock jumped, and is back
        pages.remove(page)
        amounts = page[TODAY:]
    del pages[:-DAYS_KEPT]
    if pages and account.past is None and (account.ceilings or not account.scope.startswith("series:")):
        book[PREVIOUS:] = pages[-1]
    book[:TOTAL] = today, *amounts
    book[UNMETERED] = book[ALERTED] = 0


def admit(accounts: Sequence[Account], want: list[int], firm: Limits | None) -> Refusal | None:
    """Whether `want` can be reserved. Amounts that are not `firm` are cut down to what is left."""
    crowded = None
    for account in accounts:
        book = account.book
        for ceiling in account.ceilings:
            dimension, slot, limit = ceiling
            left = limit - book[slot]
            if want[dimension] >= left:
                if left <= 0 or (want[dimension] > left and firm and firm[dimension] is not None):
                    return Refusal(account, ceiling, spent=True)
                want[dimension] = left
            if (want[dimension] or 1) > left - book[RESERVED + dimension]:
                crowded = Refusal(account, ceiling, spent=False)
    return crowded


def reserve(accounts: Sequence[Account], amounts: Sequence[int], sign: int = 1) -> None:
    usd, tokens, steps, runs = amounts
    for account in accounts:
        book = account.book
        book[RESERVED + RUNS] += sign * runs
        if usd or tokens or steps:
            book[RESERVED + USD] += sign * usd
            book[RESERVED + TOKENS] += sign * tokens
            book[RESERVED + STEPS] += sign * steps


def charge(accounts: Sequence[Account], usd: int, tokens: int, steps: int) -> None:
    for account in accounts:
        book = account.book
        for row in (TODAY, TOTAL):
            book[row + USD] += usd
            book[row + TOKENS] += tokens
            book[row + STEPS] += steps


def count_run(accounts: Sequence[Account]) -> None:
    for account in accounts:
        account.book[TODAY + RUNS] += 1
        account.book[TOTAL + RUNS] += 1


def reached(accounts: Sequence[Account]) -> Refusal | None:
    """A ceiling that stops runs in progress. One on the number of runs only stops new ones."""
    for account in accounts:
        for ceiling in account.ceilings:
            if account.book[ceiling.slot] >= ceiling.limit and ceiling.dimension != RUNS:
                return Refusal(account, ceiling, spent=True)
    return None


def first_today(account: Account, slot: int) -> bool:
    """True once a day for each slot of the book, so that a ceiling raises one alert."""
    first = not account.book[ALERTED] >> slot & 1
    account.book[ALERTED] |= 1 << slot
    return first
