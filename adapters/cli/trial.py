"""`wakeful inbox test`: does a message reach a person?"""

from functools import partial

import anyio
import click

from ...actors.host import DEFAULT_RECEIVER
from ...kernel.errors import NotFound, shown
from ...kernel.model.wake import Wake
from ...kernel.ports import Receiver
from ..hosting.declared_receivers import ReceiverDescription
from ..hosting.opening import open_scheduler
from .caller import Caller
from .commands import command, pass_invocation
from .delivery import VARIABLE, Source, built, by_name, hosted_receivers, taken_from_environment
from .invocation import MEMORY, Invocation
from .terminal import say


@command(
    examples="""
    wakeful inbox test                          # the default receiver
    wakeful inbox test ops
    wakeful inbox test ntfys://ntfy.sh/MY_TOPIC
    """
)
@click.argument("receiver", default=DEFAULT_RECEIVER)
@pass_invocation
def test(invocation: Invocation, receiver: str) -> None:
    """Send a trial message to a receiver, or to an apprise URL.

    A running `serve` that has the receiver sends it. Otherwise this command does, to the URL in WAKEFUL_NOTIFY or
    WAKEFUL_NOTIFY_NAME.
    """
    invocation.operator_only("send a trial message")
    if "://" in receiver:
        source = Source(DEFAULT_RECEIVER, "receiver", ReceiverDescription("url", receiver))
        anyio.run(_send_from_here, DEFAULT_RECEIVER, built([source], {}))
        say("Sent.")
        return
    hosted = [] if invocation.missing else invocation.run(partial(_send_by_server, receiver))
    if receiver in hosted:
        say(f"The running scheduler sent it to {receiver}.")
    elif sources := (here := by_name(taken_from_environment())).get(receiver):
        anyio.run(_send_from_here, receiver, built(sources, {}))
        say(f"Sent to the URL in {sources[0].place}. No running scheduler has this receiver yet.")
    else:
        others = ", ".join(dict.fromkeys([*hosted, *here]))
        fix = f"Name one of {others}" if others else f"Start `wakeful serve` with --notify, set {VARIABLE}"
        raise NotFound(f"No running scheduler has a receiver named {shown(receiver)}. {fix}, or give a URL.")


async def _send_by_server(name: str, caller: Caller) -> list[str]:
    """Returns the receivers of the running schedulers, and sends only if it is one of them."""
    hosted = hosted_receivers(await caller.scheduler.status())
    if name in hosted:
        await caller.scheduler.inbox.test(name)
    return hosted


async def _send_from_here(name: str, receiver: Receiver) -> None:
    async def never_woken(wake: Wake) -> None:
        """Only a scheduler that has an agent sends."""

    async with open_scheduler(MEMORY, never_woken, notify={name: receiver}) as scheduler:
        await scheduler.inbox.test(name)
