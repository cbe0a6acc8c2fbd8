"""Reading and setting ceilings."""

from attrs import evolve

from ...kernel import ledger, lifecycle
from ...kernel.budget import Budget, limits_of
from ...kernel.errors import Conflict, InvalidInput, shown
from ...kernel.ledger import Account
from ...kernel.ports import Filter
from ...kernel.schedule import label
from ...kernel.showing import balance_of
from ...kernel.values import Balance
from . import commands
from .books import ACCOUNT, Books
from .claiming import STUCK
from .queries import look_up


def _split(scope: str) -> tuple[str, str]:
    kind, _, name = str(scope).partition(":")
    if scope == ledger.STORE:
        return scope, ""
    if kind not in ("owner", "mission", "series") or not name:
        raise InvalidInput(
            "scope", f"{shown(scope)} is not one. Use store, owner:NAME, mission:NAME or series:ID."
        )
    return kind, label("scope", name) or ""


def _shown(books: Books, account: Account) -> Balance:
    """An owner whose series were made by agents is shown with the default that binds those."""
    kind, _, name = account.scope.partition(":")
    if kind == "owner" and account.daily is None:
        rows = books.tx.find(Filter(owner=name), 0, 100, wait=False)
        if not rows or any(row[4] for row in rows):
            account = books.accounts(None, [account.scope])[0]
    return balance_of(account)


def balance(books: Books, scope: str) -> Balance:
    kind, name = _split(scope)
    if kind != "series":
        return _shown(books, books.account(f"{kind}:{name}" if name else kind))
    if (record := books.adopt(look_up(books, name))) is None:
        raise Conflict(f"Series {shown(name)} is broken, so its ledger cannot be read. Declare it again.")
    return balance_of(books.own_account(record))


def balances(books: Books, after: str, limit: int) -> list[Balance]:
    """The store, and then the shared accounts by name."""
    found = [] if after else [balance_of(books.account(ledger.STORE))]
    for key, _, _ in books.tx.notes_under(
        ACCOUNT, "" if after == ledger.STORE else ACCOUNT + after, limit + 1
    ):
        if key != ACCOUNT + ledger.STORE:
            found.append(_shown(books, books.account(key.removeprefix(ACCOUNT))))
    return found[:limit]


def set_limits(books: Books, scope: str, daily: Budget | None, total: Budget | None) -> Balance:
    kind, name = _split(scope)
    if kind == "series":
        given = {key: budget for key, budget in (("daily_budget", daily), ("total_budget", total)) if budget}
        series = commands.update(books, name, lambda schedule: evolve(schedule, **given))  # type: ignore[arg-type]
        books.flush()
        return balance(books, f"series:{series.id}")
    account = books.account(f"{kind}:{name}" if name else kind)
    before = account.daily, account.total
    account.daily = account.daily if daily is None else limits_of(daily)
    account.total = account.total if total is None else limits_of(total)
    if (account.daily, account.total) != before:
        account.book[ledger.ALERTED] = 0
        books.stirred = True
    books.limit(account)
    return _shown(books, account)


def wake_stuck(books: Books, scope: str) -> bool:
    """Has some of the one-shots that wait for this scope try again. True if there may be more."""
    notes = books.tx.notes_under(f"{STUCK}{scope}\t")
    books.load(numbers := [int(body) for _, _, body in notes])
    for (key, _, _), n in zip(notes, numbers, strict=True):
        books.drop_note(key)
        if record := books.records.get(n):
            lifecycle.stop_waiting(record)
            books.save(record)
            books.stirred = True
    return len(notes) == 1000
