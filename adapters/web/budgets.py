"""Operations on the ledger and its ceilings."""

from operator import attrgetter

from ...kernel.errors import InvalidInput
from ...kernel.model.budget import WINDOWS
from ...kernel.model.parsing import parse_budget
from ...kernel.model.snapshots import Balance
from .routing import Call, Page, page


async def list_budgets(call: Call) -> Page[Balance]:
    """Lists the store's ledger, then each mission's and owner's."""
    return await page(call, call.scheduler.budgets.list, attrgetter("scope"))


async def get_budget(call: Call) -> Balance:
    """One scope's ceilings and spend."""
    return await call.scheduler.budgets.get(call["scope"], owner=call["owner"])


async def set_budget(call: Call) -> Balance:
    """Replaces the ceilings that are given, with effect at once."""
    ceilings = {name: parse_budget(call[name], name) for name in WINDOWS if call[name] is not None}
    if not ceilings:
        raise InvalidInput("daily", 'give it, monthly or total. "unlimited" lifts a ceiling.')
    return await call.scheduler.budgets.set(
        call["scope"],
        daily=ceilings.get("daily"),
        monthly=ceilings.get("monthly"),
        total=ceilings.get("total"),
        owner=call["owner"],
    )


async def charge_budget(call: Call) -> Balance:
    """Books spend from outside a run, to this scope and to the store. Each request books again."""
    return await call.scheduler.budgets.charge(
        call["scope"], usd=call["usd"], tokens=call["tokens"], owner=call["owner"]
    )
