"""Operations on the whole store, a lane or an owner."""

from ...kernel.model.erasure import Purged
from ...kernel.model.snapshots import Health
from .routing import Call


async def hold(call: Call) -> Health:
    """Starts no run, in the store or one lane, until it is released. Runs in progress go on."""
    await call.scheduler.hold(call["lane"])
    return await call.scheduler.status()


async def release(call: Call) -> Health:
    """Lifts a hold. Each series that fell due fires once."""
    await call.scheduler.release(call["lane"])
    return await call.scheduler.status()


async def purge_owner(call: Call) -> Purged:
    """Stops an owner's runs, waits for them, and erases all that is kept of that owner. It cannot be undone.

    409 says what is not erased yet. The purge then goes on by itself, and asking again waits for it.
    """
    return await call.scheduler.purge(call["owner"], timeout=call["timeout"])
