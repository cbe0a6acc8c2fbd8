"""`wakeful session`: reading, closing and deleting the transcripts that `serve` keeps, and where it keeps them."""

from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

import anyio
import click

from ...actors.api.scheduler import Scheduler
from ...kernel.checks import label
from ...kernel.errors import InvalidInput, NotFound, shown
from ...kernel.ports import SessionState
from ..display.views import local
from ..hosting.opening import open_scheduler
from .caller import Caller
from .commands import Group, json_option, options, pass_invocation
from .invocation import MEMORY, Invocation, default_tz
from .terminal import confirm, escaped, remark, say, say_json

if TYPE_CHECKING:
    from ..sessions.stored import StoredTranscripts
    from ..sessions.transcripts import Message, Transcripts

T = TypeVar("T")
Kept: TypeAlias = "StoredTranscripts | Transcripts"


def _checked_name(context: click.Context, _: click.Parameter, name: str) -> str | None:
    try:
        return label("session", name)
    except InvalidInput as error:
        raise click.BadParameter(escaped(error.problem)) from None


_session = options(
    click.argument("name", callback=_checked_name),
    click.option(
        "--transcripts",
        "folder",
        type=click.Path(exists=True, file_okay=False, path_type=Path),
        help="The folder that `serve --transcripts` was given.",
    ),
)


def transcripts_of(invocation: Invocation, folder: Path | None, **limits: Any) -> Kept:
    """In the store, unless a folder is named or the store is one that is held whole in memory."""
    from ..sessions.stored import StoredTranscripts
    from ..sessions.transcripts import Transcripts

    usual, location = invocation.beside("transcripts"), invocation.location.strip()
    in_memory = location == MEMORY or (invocation.path is not None and location.lower().endswith(".json"))
    if folder is None and not in_memory:
        return StoredTranscripts(earlier=usual if usual.is_dir() else None)
    return Transcripts(folder or usual, **limits)


@click.group(cls=Group, examples="wakeful session show ops --last 10")
def session() -> None:
    """Read or delete the transcripts that `serve` keeps.

    A session has the name that its schedule gives. One that a run spawned is named SERIES_ID-NUMBER.
    """


@session.command(
    examples="""
    wakeful session show ops
    wakeful session show ops --last 2 --json
    """
)
@_session
@click.option("--last", type=int, metavar="N", help="At most this many messages, from the end.")
@json_option
@pass_invocation
def show(invocation: Invocation, name: str, folder: Path | None, last: int | None, as_json: bool) -> None:
    """Print a session's messages, oldest first."""
    tz = default_tz()

    async def work(kept: Kept) -> tuple[SessionState, list["Message"]]:
        return await _state(kept, name), await kept.read(name, last=last)

    state, messages = _run(invocation, name, folder, work)
    if as_json:
        return say_json({"session": name, "state": state, "messages": messages})
    for message in messages:
        say(f"{local(message.at, tz)}  {message.role}" + (f"  {message.key}" if message.key else ""))
        say("    " + message.text.rstrip().replace("\n", "\n    "))  # so that no text can pass for a heading
    remark(f"Session {name} is {state}.")


@session.command(examples="wakeful session close recur_1b6432239fb6afd8c296aa8-12")
@_session
@json_option
@pass_invocation
def close(invocation: Invocation, name: str, folder: Path | None, as_json: bool) -> None:
    """Say that the work in a detached session is over, so that its series fires again."""

    async def work(kept: Kept) -> SessionState:
        await _state(kept, name)
        await kept.close(name)
        return await kept.state(name)

    state = _run(invocation, name, folder, work)
    if as_json:
        return say_json({"session": name, "state": state})
    say(f"Closed {name}." + " A run is still in its turn there." * (state is SessionState.LIVE))


@session.command(examples="wakeful session forget ops")
@_session
@click.option("--yes", "-y", is_flag=True, help="Do not ask.")
@json_option
@pass_invocation
def forget(invocation: Invocation, name: str, folder: Path | None, yes: bool, as_json: bool) -> None:
    """Delete a session's transcript. Its runs keep their replies; `wakeful purge` erases those too."""
    invocation.operator_only("delete a transcript")
    _run(invocation, name, folder, lambda kept: _state(kept, name))
    if not yes:
        confirm(f"Delete the transcript of {name}, for good?", "A transcript cannot be brought back")
    _run(invocation, name, folder, lambda kept: kept.forget(name))
    say_json({"session": name, "state": SessionState.GONE}) if as_json else say(f"Forgot {name}.")


async def _state(kept: Kept, name: str) -> SessionState:
    if (state := await kept.state(name)) is SessionState.GONE:
        raise NotFound(
            f"There is no session {shown(name)}. `wakeful schedule runs --json` names each run's, "
            "but a silent run leaves none. If `serve` has --transcripts, give that here too."
        )
    return state


def _run(
    invocation: Invocation,
    name: str,
    folder: Path | None,
    work: Callable[[Kept], Awaitable[T]],
) -> T:
    invocation.require_store()
    kept = transcripts_of(invocation, folder)

    async def main() -> T:
        async with open_scheduler(invocation.location, sessions=kept) as scheduler:
            await _check_reach(invocation, scheduler, name)
            return await work(kept)

    return anyio.run(main)


async def _check_reach(invocation: Invocation, scheduler: Scheduler, name: str) -> None:
    """A run reaches the session that it is in, and those that its owner may wake."""
    if invocation.key is None:
        return
    if (run := await scheduler.enclosing_run(invocation.key)) is None:
        return invocation.operator_only("reach the sessions of a store that has no record of it")
    if name != run.session and (own := Caller.inside(scheduler, run).own) is not None:
        await own.check_session(name)
