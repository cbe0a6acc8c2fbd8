"""`wakeful purge`: erasing one owner."""

import anyio
import click

from ...kernel.checks import label
from ...kernel.model.erasure import Forgetter, Purged
from ..hosting.opening import open_scheduler
from .commands import command, json_option, pass_invocation
from .flags import complete_owner
from .invocation import Invocation
from .terminal import confirm, counted, remark, say, say_json


@command(examples="wakeful purge user-1")
@click.argument("owner", shell_complete=complete_owner)
@click.option("--yes", "-y", is_flag=True, help="Do not ask.")
@click.option("--timeout", default="1m", metavar="DURATION", help="How long to wait for it. Default 1m.")
@click.option(
    "--abandon", is_flag=True, help="Do not wait for folders of sessions that no running scheduler has."
)
@json_option
@pass_invocation
def purge(invocation: Invocation, owner: str, yes: bool, timeout: str, abandon: bool, as_json: bool) -> None:
    """Stop an owner's runs, and erase all that is kept of that owner.

    That is series, history, logs, inbox entries, ledger and sessions. It cannot be undone.
    """
    invocation.operator_only("purge an owner")
    invocation.require_store()
    owner = label("owner", owner) or ""
    if not yes:
        confirm(f"Erase all of {owner} from {invocation.name}, for good?", "A purge cannot be undone")

    async def work() -> Purged:
        async with open_scheduler(invocation.location, forgetters=_kept_by_serve(invocation)) as scheduler:
            return await scheduler.purge(owner, timeout=timeout, abandon=abandon)

    purged = anyio.run(work)
    say_json(purged) if as_json else say(_summary(owner, purged))
    if purged.shared_sessions:
        remark(f"These sessions are kept, since others use them too: {', '.join(purged.shared_sessions)}.")


def _kept_by_serve(invocation: Invocation) -> list[Forgetter]:
    """Its default folders, so that they are erased while it is stopped too."""
    from ..agents.session_files import SessionFiles
    from ..sessions.transcripts import Transcripts

    transcripts, conversations = invocation.beside("transcripts"), invocation.beside("acp")
    found: list[Forgetter] = [Transcripts(transcripts)] if transcripts.is_dir() else []
    return [*found, SessionFiles(conversations, "acp")] if conversations.is_dir() else found


def _summary(owner: str, purged: Purged) -> str:
    counts = [
        (purged.series, "series", "series"),
        (purged.runs, "run", None),
        (purged.entries, "inbox entry", "inbox entries"),
        (purged.accounts, "ledger", None),
        (purged.sessions, "session", None),
        (purged.webhooks, "webhook", None),
    ]
    erased = ", ".join(counted(*each) for each in counts if each[0])
    return f"Purged {owner}: {erased}." if erased else f"The store has nothing of {owner}."
