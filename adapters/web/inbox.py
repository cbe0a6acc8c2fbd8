"""Operations on the inbox, which is also the task board."""

from functools import partial
from operator import attrgetter

from ...kernel.model.snapshots import Entry
from .routing import Call, Page, page


async def list_inbox(call: Call) -> Page[Entry]:
    """Lists entries that nobody has acknowledged, claimed ones included."""
    newest = call["order"] == "newest"
    read = partial(
        call.scheduler.inbox.list,
        call["kind"],
        session=call["session"],
        owner=call["owner"],
        newest_first=newest,
    )
    return await page(call, read, attrgetter("id"))


async def get_entry(call: Call) -> Entry:
    """One entry."""
    return await call.scheduler.inbox.get(call["entry"])


async def claim_entries(call: Call) -> list[Entry]:
    """Takes the oldest free entries. Each comes back after the lease, unless it is acknowledged."""
    return await call.scheduler.inbox.claim(
        call["kind"], by=call["by"], lease=call["lease"], limit=call["limit"]
    )


async def claim_entry(call: Call) -> Entry:
    """Takes one entry, or extends the caller's claim on it."""
    return await call.scheduler.inbox.claim_entry(call["entry"], by=call["by"], lease=call["lease"])


async def release_entry(call: Call) -> Entry:
    """Gives up a claim."""
    return await call.scheduler.inbox.release(call["entry"], delay=call["delay"])


async def acknowledge_entry(call: Call) -> None:
    """Finishes an entry and removes it."""
    await call.scheduler.inbox.ack(call["entry"])


async def acknowledge_entries(call: Call) -> None:
    """Finishes several entries. If one is not there, none is removed."""
    await call.scheduler.inbox.ack(*call["ids"])
