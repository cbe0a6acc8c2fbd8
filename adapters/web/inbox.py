"""Operations on the inbox, which is also the task board."""

from functools import partial
from operator import attrgetter

from ...actors.api.inbox import Cleared
from ...kernel.errors import InvalidInput
from ...kernel.model.snapshots import Entry
from ...kernel.time.units import instant
from .markdown import Element, rendered
from .routing import Call, Page, page
from .schedules import Changed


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


async def get_entry_text(call: Call) -> Element:
    """An entry's text, read as Markdown."""
    return await rendered(call.site, (await get_entry(call)).text)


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
    await call.scheduler.inbox.ack(call["entry"], undoable=call["undoable"])


async def acknowledge_entries(call: Call) -> None:
    """Finishes several entries. If one is not there, none is removed."""
    await call.scheduler.inbox.ack(*call["ids"], undoable=call["undoable"])


async def clear_inbox(call: Call) -> Cleared:
    """Acknowledges all entries that were posted before a time, however many."""
    before = call["before"]
    if before is not None:
        before = instant(before, "before", call.site.tz, call.scheduler.clock.now())
    return await call.scheduler.inbox.clear(call["kind"], before=before, owner=call["owner"])


async def restore_entries(call: Call) -> Changed:
    """Brings back entries that were acknowledged or cleared in the last hour. 404 if none can come back."""
    if (call["ids"] is None) == (call["undo"] is None):
        raise InvalidInput("ids", "give either the entries' ids, or the `undo` that clearing answered.")
    inbox = call.scheduler.inbox
    return Changed(
        await (inbox.unclear(call["undo"]) if call["ids"] is None else inbox.restore(*call["ids"]))
    )
