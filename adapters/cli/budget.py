"""`wakeful budget`: the ledger, and its ceilings."""

from typing import Any

import click
from attrs import asdict, evolve

from ...actors.api.scheduler import Scheduler
from ...kernel.errors import Conflict, InvalidInput
from ...kernel.model.budget import Budget, dollars_text
from ...kernel.model.parsing import parse_budget
from ...kernel.model.snapshots import Balance
from ...kernel.state.accounts import MISSION, OWNER, SERIES, STORE
from .caller import Caller
from .commands import command, pass_invocation
from .flags import complete_series, owner_option
from .invocation import Invocation
from .listing import Listing, listing_options
from .screens import amounts, unmetered
from .terminal import Table, say, say_json, say_pairs


@command(
    examples="""
    wakeful budget                              # every scope
    wakeful budget nightly                      # one series
    wakeful budget --daily 50                   # the whole store: $50 a day
    wakeful budget owner:alice --daily usd=2,runs=100
    wakeful budget mission:launch --total 200
    """
)
@click.argument("scope", required=False, shell_complete=complete_series)
@owner_option()
@click.option("--daily", metavar="BUDGET", help="Set ceilings for a UTC day: 5, usd=5,runs=100 or unlimited.")
@click.option("--total", metavar="BUDGET", help="Set ceilings for all time.")
@click.option(
    "--replace", is_flag=True, help="Lift the ceilings that BUDGET does not name, which are otherwise kept."
)
@listing_options
@pass_invocation
def budget(
    invocation: Invocation,
    /,
    scope: str | None,
    owner: str | None,
    daily: str | None,
    total: str | None,
    replace: bool,
    **paging: Any,
) -> None:
    """Show what is spent, reserved and left, or set ceilings.

    SCOPE is store, owner:NAME, mission:NAME, or a series' id or name. A new ceiling holds at once.
    """
    listing = Listing(**paging)
    if owner is not None and _is_shared(scope or "store"):
        raise click.UsageError(f"--owner goes with a series. For the owner's own budget, give owner:{owner}.")
    given = (("daily", daily), ("total", total))
    limits = {name: parse_budget(text, name) for name, text in given if text is not None}
    if limits:
        invocation.operator_only("change a budget")

    async def change(caller: Caller) -> Balance:
        return await set_ceilings(
            caller.scheduler, await _scope(caller, scope or "store", owner), limits, replace
        )

    async def read(caller: Caller) -> Balance | None:
        if scope is not None:
            return await caller.scheduler.budgets.get(await _scope(caller, scope, owner))

        async def own(**_: object) -> list[Balance]:
            return [await caller.scheduler.budgets.get(f"owner:{caller.owner}")]

        await listing.say(
            own if caller.owner else caller.scheduler.budgets.list,
            cursor=lambda balance: balance.scope,
            table=Table(
                "SCOPE", "SPENT TODAY", "RESERVED", "LEFT", "DAILY LIMIT", "SPENT IN ALL", "TOTAL LIMIT"
            ),
            row=_row,
            empty="There are no more scopes.",
        )
        return None

    balance = (
        invocation.run(change, if_missing="create") if limits else invocation.run(read, if_missing="empty")
    )
    if balance is not None:
        say_json(balance) if listing.as_json else _say(balance)


async def set_ceilings(
    scheduler: Scheduler, scope: str, limits: dict[str, Budget], replace: bool = False
) -> Balance:
    """Limiting tokens must not lift the limit on dollars, so ceilings that are not named stay."""
    before = await scheduler.budgets.get(scope)
    merged = {}
    for period, limit in limits.items():
        named = asdict(limit, filter=lambda _, value: value is not None)
        merged[period] = limit if replace or not named else evolve(getattr(before, period), **named)
    return await scheduler.budgets.set(scope, daily=merged.get("daily"), total=merged.get("total"))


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
    unknown = f" + {balance.unmetered_today:,} unmetered" * bool(balance.unmetered_today)
    return [
        balance.scope,
        amounts(balance.spent_today, balance.daily) + unknown,
        dollars_text(balance.reserved.usd),
        str(balance.left),
        str(balance.daily),
        dollars_text(balance.spent_total.usd),
        str(balance.total),
    ]


def _say(balance: Balance) -> None:
    say(balance.scope)
    say_pairs(
        [
            ("Spent today", amounts(balance.spent_today, balance.daily)),
            ("Unmetered", unmetered(balance)),
            ("Daily limit", str(balance.daily)),
            ("Spent in all", amounts(balance.spent_total, balance.total)),
            ("Total limit", str(balance.total)),
            ("Reserved", amounts(balance.reserved, Budget())),
            ("Left", str(balance.left)),
        ]
    )
