"""`wakeful signal`: waking the series that wait on a name."""

from typing import IO

import click

from ...actors.transactions.signals import PAGE
from ...kernel import codec, exact
from ...kernel.errors import InvalidInput, shown
from ...kernel.rules.listening import MAX_PAYLOAD
from .caller import Caller
from .commands import command, json_option, pass_invocation
from .flags import complete_signal, owner_option, read_text
from .invocation import Invocation
from .lanes import remark_on_stoppages
from .terminal import remark, say, say_json


@command(
    examples="""
    wakeful signal ci-failed "build 812 failed on main"
    wakeful signal order-paid '{"order": 4711}' --owner user-1 --id order-4711
    make test 2>&1 | tail -50 | wakeful signal ci-failed -
    """
)
@click.argument("name", shell_complete=complete_signal)
@click.argument("payload", required=False)
@click.option("--payload-file", type=click.File("rb"), help="Read the payload from a file.")
@click.option("--text", "as_text", is_flag=True, help="Send the payload as text, even if it is JSON.")
@owner_option("Wake only this owner's series. Default: every owner's.")
@click.option(
    "--id", "signal_id", metavar="ID", help="A later signal with this name, owner and id is ignored."
)
@json_option
@pass_invocation
def signal(
    invocation: Invocation,
    name: str,
    payload: str | None,
    payload_file: IO[bytes] | None,
    as_text: bool,
    owner: str | None,
    signal_id: str | None,
    as_json: bool,
) -> None:
    """Wake the series that wait on this signal.

    PAYLOAD is text or JSON, or - for stdin. It joins their prompts as quoted data.
    """
    invocation.operator_only("send signals, since it could then give its own approvals")
    if payload is not None and payload_file is not None:
        raise click.UsageError("PAYLOAD and --payload-file are given together. Keep one.")
    if file := click.open_file("-", "rb") if payload == "-" else payload_file:
        # JSON that is indented is larger than what is stored, and the scheduler checks that.
        payload = read_text(file, "payload", 16 * MAX_PAYLOAD).rstrip("\r\n")
    value = payload if as_text or payload is None else _json_or_text(payload)

    async def work(caller: Caller) -> None:
        sent = await caller.scheduler.signal(name, value, owner=owner, id=signal_id)
        if as_json:
            say_json(sent)
        if sent.repeated:
            remark(f"The id {shown(signal_id)} has been sent before, so this signal was ignored.")
        elif not sent.series:
            whose = "" if owner is None else f" of {owner}"
            remark(f"No series{whose} waits on {shown(name)}, so it woke nothing and is not kept.")
        else:
            if not as_json:
                say(f"Sent {name} to {sent.series:,}{' or more' * (sent.series >= PAGE)} series.")
            remark_on_stoppages(await caller.status())

    invocation.run(work)


def _json_or_text(payload: str) -> object:
    """What only looks like a number stays text if reading it would change it, as for the version 1.10."""
    try:
        value = exact.loads(payload)
    except exact.NumberTooLarge as error:
        if payload.lstrip().startswith(("{", "[")):
            raise InvalidInput("payload", str(error)) from None
        return payload
    except ValueError:
        return payload
    return value if isinstance(value, dict | list) or codec.dumps(value) == payload else payload
