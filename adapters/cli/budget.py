"""`wakeful budget`: the ledger, and its ceilings."""

from typing import Any

import click

from ...actors.api.scheduler import Scheduler
from ...kernel.errors import Conflict, InvalidInput
from ...kernel.model.budget import Budget, dollars_text
from ...kernel.model.parsing import parse_budget
from ...kernel.model.snapshots import Balance
from ...kernel.rules.ceilings import merged
from ...kernel.state.accounts import MISSION, OWNER, SERIES, STORE
from .caller import Caller
from .commands import command, pass_invocation
from .flags import complete_series, owner_option
from .invocation import Invocation
from .listing import Listing, listing_options
from .screens import amounts, spend, unmetered
from .terminal import Table, say, say_json, say_pairs

_COLUMNS = (
    *("SCOPE", "SPENT TODAY", "RESERVED", "LEFT", "DAILY LIMIT"),
    *("THIS MONTH", "MONTHLY LIMIT", "SPENT IN ALL", "TOTAL LIMIT"),
)


@command(
    examples="""
    wakeful budget                              # every scope
    wakeful budget nightly                      # one series
    wakeful budget --daily 50                   # the whole store: $50 a day
    wakeful budget owner:user-1 --daily usd=2,runs=100
    wakeful budget 'owner:*' --monthly 5        # each owner that has no ceiling of its own
    wakeful budget owner:user-1 --charge 0.25   # spent outside any run
    wakeful budget mission:launch --total 200
    """
)
@click.argument("scope", required=False, shell_complete=complete_series)
@owner_option()
@click.option("--daily", metavar="BUDGET", help="Set ceilings for a UTC day: 5, usd=5,runs=100 or unlimited.")
@click.option("--monthly", metavar="BUDGET", help="Set ceilings for a UTC calendar month.")
@click.option("--total", metavar="BUDGET", help="Set ceilings for all time.")
@click.option(
    "--replace", is_flag=True, help="Lift the ceilings that BUDGET does not name, which are otherwise kept."
)
@click.option(
    "--charge", metavar="AMOUNT", help="Book spend from outside a run: 0.25 or usd=0.25,tokens=900."
)
@listing_options
@pass_invocation
def budget(
    invocation: Invocation,
    /,
    scope: str | None,
    owner: str | None,
    daily: str | None,
    monthly: str | None,
    total: str | None,
    replace: bool,
    charge: str | None,
    **paging: Any,
) -> None:
    """Show what is spent, reserved and left, set ceilings, or book spend.

    SCOPE is store, owner:NAME, owner:*, mission:NAME, or a series' id or name. A new ceiling holds at once.
    """
    listing = Listing(**paging)
    if owner is not None and _is_shared(scope or "store"):
        raise click.UsageError(f"--owner goes with a series. For the owner's own budget, give owner:{owner}.")
    given = (("daily", daily), ("monthly", monthly), ("total", total))
    limits = {name: parse_budget(text, name) for name, text in given if text is not None}
    spent = None if charge is None else _spend(charge)
    if limits and spent:
        raise click.UsageError("--charge does not go with a ceiling. Use two commands.")
    if limits or spent:
        invocation.operator_only("change a budget")

    async def change(caller: Caller) -> Balance:
        meant = await _scope(caller, scope or "store", owner)
        if spent:
            return await caller.scheduler.budgets.charge(meant, usd=spent.usd, tokens=spent.tokens)
        return await set_ceilings(caller.scheduler, meant, limits, replace)

    async def read(caller: Caller) -> Balance | None:
        if scope is not None:
            return await caller.scheduler.budgets.get(await _scope(caller, scope, owner))

        async def own(**_: object) -> list[Balance]:
            return [await caller.scheduler.budgets.get(f"owner:{caller.owner}")]

        await listing.say(
            own if caller.owner else caller.scheduler.budgets.list,
            cursor=lambda balance: balance.scope,
            table=Table(*_COLUMNS),
            row=_row,
            empty="There are no more scopes.",
        )
        return None

    if limits or spent:
        balance: Balance | None = invocation.run(change, if_missing="create" if limits else "refuse")
    else:
        balance = invocation.run(read, if_missing="empty")
    if balance is not None:
        say_json(balance) if listing.as_json else _say(balance)


async def set_ceilings(
    scheduler: Scheduler, scope: str, limits: dict[str, Budget], replace: bool = False
) -> Balance:
    before = await scheduler.budgets.get(scope)
    new = {
        window: limit if replace else merged(getattr(before, window), limit)
        for window, limit in limits.items()
    }
    return await scheduler.budgets.set(
        scope, daily=new.get("daily"), monthly=new.get("monthly"), total=new.get("total")
    )


def _spend(text: str) -> Budget:
    spent = parse_budget(text, "charge")
    if spent == Budget() or spent != Budget(usd=spent.usd, tokens=spent.tokens):
        raise InvalidInput("charge", "it takes dollars, tokens or both. Write it like usd=0.25,tokens=900.")
    return spent


def _is_shared(scope: str) -> bool:
    return scope == STORE or scope.startswith((OWNER, MISSION))


async def _scope(caller: Caller, typed: str, owner: str | None) -> str:
    if _is_shared(typed):
        if caller.owner is not None and typed != f"owner:{caller.owner}":
            raise Conflict(f"A scheduled run sees only the budgets of owner:{caller.owner} and its series.")
        return typed
    try:
        return SERIES + (await caller.get(typed.removeprefix(SERIES), owner)).id
    except LookupError as error:
        raise InvalidInput(
            "scope", f"{error} The other scopes are store, owner:NAME and mission:NAME."
        ) from None


def _row(balance: Balance) -> list[str]:
    calls = balance.unmetered_today
    return [
        balance.scope,
        amounts(balance.spent_today, balance.daily, calls) + f" + {calls:,} unmetered" * bool(calls),
        dollars_text(balance.reserved.usd),
        str(balance.left),
        str(balance.daily),
        spend(balance.spent_month.usd, calls),
        str(balance.monthly),
        spend(balance.spent_total.usd, calls),
        str(balance.total),
    ]


def _say(balance: Balance) -> None:
    calls = balance.unmetered_today
    say(balance.scope)
    say_pairs(
        [
            ("Spent today", amounts(balance.spent_today, balance.daily, calls)),
            ("Unmetered", unmetered(balance)),
            ("Daily limit", str(balance.daily)),
            ("This month", amounts(balance.spent_month, balance.monthly, calls)),
            ("Monthly limit", str(balance.monthly)),
            ("Spent in all", amounts(balance.spent_total, balance.total, calls)),
            ("Total limit", str(balance.total)),
            ("Reserved", amounts(balance.reserved, Budget())),
            ("Left", str(balance.left)),
        ]
    )
