"""`wakeful inbox`: reports, alerts, ambient entries and the task board."""

from collections.abc import Iterable
from datetime import datetime
from functools import partial
from typing import Any

import click

from ...actors.api.inbox import Cleared, KindName
from ...kernel.model.snapshots import Entry, EntryKind, ReceiverHealth
from ...kernel.time.units import duration, to_timedelta
from ..display.views import relative
from .caller import Caller
from .commands import Group, json_option, options, pass_invocation
from .delivery import receiver_state
from .invocation import Invocation
from .listing import Listing, listing_options
from .terminal import Table, counted, remark, say, say_json, say_pairs
from .trial import test

_KINDS = click.Choice([kind.value for kind in EntryKind], case_sensitive=False)

_filters = options(
    click.option("--kind", "kinds", type=_KINDS, multiple=True, help="Only this kind; may be repeated."),
    click.option("--session", help="Only entries for this session."),
    click.option("--newest-first", is_flag=True, help="Start with the latest entry."),
    listing_options,
)


@click.group(
    cls=Group,
    invoke_without_command=True,
    examples="""
    wakeful inbox --kind alert
    wakeful inbox claim --by alice --lease 1h
    wakeful inbox finish ID
    wakeful inbox clear --older-than 7d
    wakeful inbox test
    """,
)
@_filters
@click.pass_context
def inbox(context: click.Context, /, **flags: Any) -> None:
    """List reports, alerts and tasks, and work the task board."""
    if context.invoked_subcommand is None:
        context.invoke(ls, **flags)
    elif any(flags.values()):
        raise click.UsageError(f"Put the options after `{context.invoked_subcommand}`.")


@inbox.command(examples="wakeful inbox ls --kind task --json")
@_filters
@pass_invocation
def ls(
    invocation: Invocation,
    /,
    kinds: tuple[KindName, ...],
    session: str | None,
    newest_first: bool,
    **paging: Any,
) -> None:
    """List entries that nobody has acknowledged."""

    async def work(caller: Caller) -> None:
        now = caller.scheduler.clock.now()
        await Listing(**paging).say(
            partial(caller.api.inbox.list, kind=kinds or None, session=session, newest_first=newest_first),
            cursor=lambda entry: entry.id,
            table=Table("ID", "KIND", "FROM", "POSTED", "CLAIMED BY", "TEXT"),
            row=lambda e: [
                e.id,
                e.kind,
                e.title or e.series_id or "-",
                relative(e.created_at, now),
                _holder(e, now) or "-",
                e.text,
            ],
            empty="The inbox has no such entries." if kinds or session else "The inbox is empty.",
        )

    invocation.run(work, if_missing="empty")


@inbox.command(examples="wakeful inbox show ID")
@click.argument("entry")
@json_option
@pass_invocation
def show(invocation: Invocation, entry: str, as_json: bool) -> None:
    """Print one entry in full."""

    async def work(caller: Caller) -> None:
        found = await caller.api.inbox.get(entry)
        _say(found, caller, as_json, (await caller.status()).receivers)

    invocation.run(work)


@inbox.command(
    examples="""
    wakeful inbox claim --json          # the oldest free task, or [] if there is none
    wakeful inbox claim ID --by alice   # that entry, or more time on it
    """
)
@click.argument("entry", required=False)
@click.option("--kind", type=_KINDS, default="task", show_default=True, help="What to take without an id.")
@click.option("--by", default="cli", show_default=True, help="Who takes it.")
@click.option("--lease", default="15m", show_default=True, help="It comes back after this, unless finished.")
@click.option("--limit", type=click.IntRange(1, 1000), default=1, metavar="N", help="Take up to this many.")
@json_option
@pass_invocation
def claim(
    invocation: Invocation, entry: str | None, kind: KindName, by: str, lease: str, limit: int, as_json: bool
) -> None:
    """Take the oldest free task, or ENTRY."""

    async def work(caller: Caller) -> None:
        if entry is None:
            taken = await caller.api.inbox.claim(kind, by=by, lease=lease, limit=limit)
        else:
            taken = [await caller.api.inbox.claim_entry(entry, by=by, lease=lease)]
        if as_json:
            say_json(taken)
            return
        for each in taken:
            _say(each, caller, False)
        if not taken:
            remark(f"There is no free {kind} entry.")

    invocation.run(work, if_missing="refuse" if entry else "empty")


@inbox.command(examples="wakeful inbox release ID --delay 10m")
@click.argument("entry")
@click.option("--delay", default="0", metavar="DURATION", help="Keep it from others for this long.")
@json_option
@pass_invocation
def release(invocation: Invocation, entry: str, delay: str, as_json: bool) -> None:
    """Give up a claim."""

    async def work(caller: Caller) -> Entry:
        return await caller.api.inbox.release(entry, delay=delay)

    released = invocation.run(work)
    say_json(released) if as_json else say(f"Released {released.id}.")


@inbox.command(examples="wakeful inbox ack ID [ID]...")
@click.argument("entries", nargs=-1, required=True)
@json_option
@pass_invocation
def ack(invocation: Invocation, entries: tuple[str, ...], as_json: bool) -> None:
    """Finish entries and remove them. For an hour, `restore` brings them back."""

    async def work(caller: Caller) -> list[Entry]:
        found = [await caller.api.inbox.get(each) for each in dict.fromkeys(entries)]
        await caller.api.inbox.ack(*found, undoable=True)
        return found

    done = invocation.run(work)
    say_json(done) if as_json else say(f"Finished {counted(len(done), 'entry', 'entries')}.")


@inbox.command(
    examples="""
    wakeful inbox clear                  # every report
    wakeful inbox clear --older-than 7d --kind report --kind alert
    """
)
@click.option(
    "--kind", "kinds", type=_KINDS, multiple=True, default=["report"], help="Default report; may be repeated."
)
@click.option("--older-than", metavar="DURATION", help="Only those that were posted longer ago than this.")
@click.option("--owner", help="Only this owner's.")
@json_option
@pass_invocation
def clear(
    invocation: Invocation,
    kinds: tuple[KindName, ...],
    older_than: str | None,
    owner: str | None,
    as_json: bool,
) -> None:
    """Acknowledge all reports at once. For an hour, `restore` brings them back."""
    invocation.operator_only("clear the inbox")
    age = None if older_than is None else to_timedelta(duration(older_than, "older_than"))

    async def work(caller: Caller) -> Cleared:
        before = None if age is None else caller.scheduler.clock.now() - age
        return await caller.scheduler.inbox.clear(kinds, before=before, owner=owner)

    cleared = invocation.run(work)
    undo = f" To undo it within an hour: wakeful inbox restore --undo {cleared.undo}" if cleared.undo else ""
    say_json(cleared) if as_json else say(f"Cleared {counted(cleared.count, 'entry', 'entries')}.{undo}")


@inbox.command(
    examples="""
    wakeful inbox restore ID [ID]...
    wakeful inbox restore --undo CODE    # as `clear` printed it
    """
)
@click.argument("entries", nargs=-1)
@click.option("--undo", metavar="CODE", help="Bring back all that one `clear` took.")
@json_option
@pass_invocation
def restore(invocation: Invocation, entries: tuple[str, ...], undo: str | None, as_json: bool) -> None:
    """Bring back entries that were acknowledged in the last hour."""
    if bool(entries) == (undo is not None):
        raise click.UsageError("Give either the entries' ids or --undo.")
    if undo is not None:
        invocation.operator_only("undo the clearing of the inbox")

    async def work(caller: Caller) -> int:
        return await (
            caller.api.inbox.restore(*entries) if undo is None else caller.scheduler.inbox.unclear(undo)
        )

    count = invocation.run(work)
    say_json({"count": count}) if as_json else say(f"Restored {counted(count, 'entry', 'entries')}.")


inbox.add_command(ack, "finish")
inbox.add_command(test)


def _holder(entry: Entry, now: datetime) -> str | None:
    return entry.claimed_by if entry.available_at > now else None


def _say(entry: Entry, caller: Caller, as_json: bool, receivers: Iterable[ReceiverHealth] = ()) -> None:
    if as_json:
        say_json(entry)
        return
    now = caller.scheduler.clock.now()
    holder = _holder(entry, now)
    states = {each.name: receiver_state(each, now) for each in receivers}
    say(entry.id)
    say_pairs(
        [
            ("Kind", entry.kind + (f" ({entry.cause})" if entry.cause else "")),
            ("From", entry.name or entry.series_id),
            ("Owner", entry.owner),
            ("For", entry.session),
            ("Posted", relative(entry.created_at, now)),
            ("Claimed", holder and f"by {holder}; it comes back {relative(entry.available_at, now)}"),
            ("Waits for", "\n".join(states.get(name, name) for name in entry.receivers)),
            ("Last error", entry.error),
            ("Text", entry.text),
        ]
    )
