"""`wakeful webhook`: addresses through which other services send signals."""

from functools import partial
from operator import attrgetter

import click

from ...kernel.model.webhook import DEFAULT_PER_MINUTE, Webhook
from ..display.views import local
from .caller import Caller
from .commands import Group, json_option, pass_invocation
from .flags import owner_option
from .invocation import Invocation, default_tz
from .listing import Listing, listing_options
from .terminal import Table, remark, say, say_json, say_pairs


@click.group(cls=Group, examples="wakeful webhook create ci-failed")
@pass_invocation
def webhook(invocation: Invocation) -> None:
    """Give a signal an address and a secret, so that its sender needs no token.

    It takes requests that are signed as Standard Webhooks specifies, or as GitHub signs.
    """
    invocation.operator_only("manage webhooks")


@webhook.command(
    examples="""
    wakeful webhook create ci-failed
    wakeful webhook create order-paid --owner user-1 --per-minute 30
    """
)
@click.argument("signal")
@owner_option("Wake only this owner's series. Default: every series that waits on the signal.")
@click.option(
    "--per-minute",
    type=int,
    default=DEFAULT_PER_MINUTE,
    metavar="N",
    help=f"How many signals it takes. Default {DEFAULT_PER_MINUTE}.",
)
@json_option
@pass_invocation
def create(invocation: Invocation, signal: str, owner: str | None, per_minute: int, as_json: bool) -> None:
    """Make an address for a signal, and print its secret."""
    made = invocation.run(
        lambda caller: caller.scheduler.webhooks.create(signal, owner=owner, per_minute=per_minute),
        if_missing="create",
    )
    say_json(made) if as_json else _say_secret(f"Created {made.id}.", made)


@webhook.command("list", examples="wakeful webhook list --owner user-1")
@owner_option("Only this owner's.")
@listing_options
@pass_invocation
def list_(
    invocation: Invocation,
    owner: str | None,
    limit: int | None,
    after: str | None,
    everything: bool,
    as_json: bool,
) -> None:
    """List the addresses, without their secrets."""

    async def work(caller: Caller) -> None:
        await Listing(limit, after, everything, as_json).say(
            partial(caller.scheduler.webhooks.list, owner=owner),
            cursor=attrgetter("id"),
            table=Table("ID", "SIGNAL", "OWNER", "PER MINUTE", "LAST SIGNAL"),
            row=partial(_row, tz=default_tz()),
            empty="There are no webhooks. `wakeful webhook create SIGNAL` makes one.",
        )

    invocation.run(work, if_missing="empty")


@webhook.command(examples="wakeful webhook rotate ID")
@click.argument("webhook_id", metavar="ID")
@json_option
@pass_invocation
def rotate(invocation: Invocation, webhook_id: str, as_json: bool) -> None:
    """Give an address a new secret. The old one stops working at once."""
    rotated = invocation.run(lambda caller: caller.scheduler.webhooks.rotate(webhook_id))
    say_json(rotated) if as_json else _say_secret(f"Rotated {rotated.id}. Its old secret has ended.", rotated)


@webhook.command(examples="wakeful webhook delete ID")
@click.argument("webhook_id", metavar="ID")
@json_option
@pass_invocation
def delete(invocation: Invocation, webhook_id: str, as_json: bool) -> None:
    """Close an address. Signals that it has taken still wake their series."""
    deleted = invocation.run(lambda caller: caller.scheduler.webhooks.delete(webhook_id))
    say_json(deleted) if as_json else say(f"Deleted {deleted.id}, an address of the signal {deleted.name}.")


def _say_secret(headline: str, hook: Webhook) -> None:
    say(headline)
    say_pairs([("Signal", hook.name), ("Owner", hook.owner), ("Path", hook.path), ("Secret", hook.secret)])
    remark(
        "The secret is not shown again. `wakeful serve` answers at this path, "
        "and with --webhook-port also on a port that has no dashboard."
    )


def _row(hook: Webhook, tz: str) -> list[str]:
    last = local(hook.last_signal_at, tz) if hook.last_signal_at else "never"
    return [hook.id, hook.name, hook.owner or "-", f"{hook.per_minute:,}", last]
