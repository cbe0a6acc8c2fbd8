"""`wakeful apply`, `export` and `import`."""

import os
import re
import stat
import sys
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import IO, Any, BinaryIO

import click

from ...kernel.errors import InvalidInput, shown, suggestion
from ...kernel.model.snapshots import Health
from ...kernel.rules.ceilings import AppliedCeiling
from ...kernel.rules.routines import AppliedRoutine, Change
from ...kernel.state.series import DESTROYED
from ..display.views import describe, view
from ..files.disk import replacing
from ..hosting.declared import coding_agents
from ..process.posix import is_posix
from ..routines import MAX_ROUTINES_FILE, NO_ROUTINES, RoutinesFile, parse_file
from .caller import Caller
from .commands import command, json_option, pass_invocation
from .delivery import hosted_receivers, unhosted
from .flags import read_text
from .invocation import Invocation, default_tz
from .lanes import stoppages
from .screens import NOT_RUNNING, status_word
from .terminal import Table, counted, progress, remark, say, say_json

_NAMES_SHOWN = 10
_ALWAYS_COUNTED = (Change.ADDED, Change.UPDATED, Change.UNCHANGED)
_EXPLAINED = {
    Change.PAUSED: "Paused, since the file no longer has them: {}. Put one back to resume it.",
    Change.RESUMED: "Resumed, since they are back in the file: {}.",
    Change.KEPT: "Kept as edited, cancelled or destroyed, since their text has not changed: {}. "
    "`wakeful apply --force` restores them.",
}


def read_routines(file: IO[bytes], *, trusted: bool) -> RoutinesFile:
    text = read_text(file, "routines", MAX_ROUTINES_FILE)
    path = _path_of(file)
    routines = parse_file(text, path=path, now=datetime.now(UTC), tz=default_tz(), trusted=trusted)
    if not (
        routines.schedules or routines.source or routines.agents or routines.receivers or routines.budgets
    ):
        raise InvalidInput("routines", NO_ROUTINES)
    return routines


def _path_of(file: IO[bytes]) -> str | None:
    """None for stdin or a pipe, whose names say nothing about which file is read."""
    name = getattr(file, "name", None)
    if not isinstance(name, str) or not os.path.isfile(name) or re.match("/dev/(stdin|fd/)|/proc/", name):
        return None
    return name


async def apply_file(caller: Caller, file: RoutinesFile, *, force: bool = False) -> list[AppliedRoutine]:
    return await caller.scheduler.routines.apply(
        await caller.completed(file.schedules),
        source=file.source,
        force=force,
        is_gone=file.replaces,
        check=caller.check,
        parent=caller.key,
    )


async def apply_budgets(caller: Caller, file: RoutinesFile, *, force: bool = False) -> list[str]:
    """Comes before the routines, which must fit under the ceilings. Returns what the operator should be told."""
    applied = await caller.scheduler.routines.apply_budgets(file.budgets, force=force) if file.budgets else []
    return [_ceiling_remark(each) for each in applied if each.change is not Change.UNCHANGED]


def _ceiling_remark(applied: AppliedCeiling) -> str:
    subject = f"The {applied.window} budget of {applied.scope}"
    if applied.change is Change.KEPT:
        return (
            f"{subject} stays as it was set by hand ({applied.budget}), since its text has not changed. "
            "`wakeful apply --force` restores it."
        )
    return f"{subject} is now: {applied.budget}."


def tally(applied: list[AppliedRoutine]) -> str:
    counts = Counter(each.change for each in applied)
    return ", ".join(f"{counts[each]:,} {each}" for each in Change if counts[each] or each in _ALWAYS_COUNTED)


def remarks_on(file: RoutinesFile, applied: list[AppliedRoutine]) -> Iterator[str]:
    """What an operator might not expect of an apply."""
    if not file.schedules:
        yield "The file has no routines."
    for change, sentence in _EXPLAINED.items():
        if names := [each.name for each in applied if each.change is change]:
            yield sentence.format(_some(names))
    for source in dict.fromkeys(each.taken_from for each in applied if each.taken_from):
        taken = _some([each.name for each in applied if each.taken_from == source])
        yield f"Taken over from {source}: {taken}. Any other routines from there go on as they are."
    folders = dict.fromkeys(each.cwd for each in file.schedules if each.cwd)
    if missing := [folder for folder in folders if not os.path.isdir(folder)]:
        yield f"No such folder here: {_some(missing)}. A run fails while its cwd is missing."


def _some(names: list[str]) -> str:
    more = f" and {len(names) - _NAMES_SHOWN:,} more" if len(names) > _NAMES_SHOWN else ""
    return ", ".join(names[:_NAMES_SHOWN]) + more


@command(examples="wakeful apply routines.toml")
@click.argument("file", type=click.File("rb"))
@click.option(
    "--force", is_flag=True, help="Apply every routine and ceiling, undoing edits and cancellations."
)
@json_option
@pass_invocation
def apply(invocation: Invocation, file: IO[bytes], force: bool, as_json: bool) -> None:
    """Apply what has changed in a TOML file of routines.

    A routine whose text has not changed is left as it is, even if it was edited or cancelled. One that was taken
    out of the file is paused. If one is wrong, none is applied. Other series are left alone.
    """
    routines = read_routines(file, trusted=not invocation.key)

    async def work(caller: Caller) -> tuple[list[str], list[AppliedRoutine], Health]:
        ceilings = await apply_budgets(caller, routines, force=force)
        return ceilings, await apply_file(caller, routines, force=force), await caller.status()

    ceilings, applied, health = invocation.run(work, if_missing="create")
    if as_json:
        say_json([_json(each) for each in applied])
    else:
        if applied:
            Table("CHANGE", "NAME", "STATUS", "WHEN").say(map(_row, applied))
        say(f"{tally(applied)}.")
    receivers = [*routines.receivers, *hosted_receivers(health)]
    for line in (
        *ceilings,
        *remarks_on(routines, applied),
        *_remarks_on_hosting(routines),
        *_remarks_on_agents(routines, health),
        *unhosted(routines.schedules, receivers),
        *stoppages(health),
    ):
        remark(line)
    if not health.running:
        remark(NOT_RUNNING)


def _remarks_on_hosting(file: RoutinesFile) -> Iterator[str]:
    for kind, names in (("agents", list(file.agents)), ("receivers", list(file.receivers))):
        if names:
            yield (
                f"Only `wakeful serve --load` hosts the file's {kind} ({_some(names)}). "
                "Restart it to add or change one."
            )


def _remarks_on_agents(file: RoutinesFile, health: Health) -> Iterator[str]:
    if named := {each.agent for each in file.schedules if each.agent}:
        known = {*file.agents, *coding_agents(), *(name for node in health.nodes for name in node.agents)}
        for name in sorted(named - known):
            yield (
                f"No agent is known as {shown(name)}.{suggestion(name.lower(), known)} Its routines wait "
                "for a scheduler that hosts it, and `wakeful serve --load` refuses this file."
            )


def _json(applied: AppliedRoutine) -> dict[str, Any]:
    gone = {"id": None, "name": applied.name, "owner": applied.owner, "status": DESTROYED}
    return (view(applied.series) if applied.series else gone) | {"change": applied.change.value}


def _row(applied: AppliedRoutine) -> list[str]:
    series = applied.series
    state = [status_word(series), describe(series.schedule)] if series else [DESTROYED, ""]
    return [applied.change, applied.name, *state]


@command(
    examples="""
    wakeful export backup.jsonl
    wakeful export | wakeful --store postgresql://db/wakeful import
    """
)
@click.argument("file", type=click.Path(dir_okay=False, allow_dash=True, readable=False), default="-")
@click.option("--force", is_flag=True, help="Replace FILE if it exists.")
@click.option(
    "--json", "as_json", is_flag=True, help="Print the counts as JSON. The export is always JSON Lines."
)
@pass_invocation
def export(invocation: Invocation, file: str, force: bool, as_json: bool) -> None:
    """Write the whole store to FILE, or to stdout.

    That is series, history, ledger and inbox. FILE is readable by its owner only.
    """
    from ..transfer import export_store

    invocation.operator_only("export the store")
    invocation.require_store()
    if file == "-":
        _make_private(sys.stdout.buffer)
        with progress("Rows exported") as report:
            counts = export_store(invocation.location, sys.stdout.buffer, progress=report)
        sys.stdout.flush()
        remark(f"Exported {_counts(counts)}.")
        return
    path = Path(file).resolve()
    if path == invocation.path or (path.exists() and not path.is_file()):
        raise InvalidInput("file", f"{file} is the store itself, or not a plain file. Name another.")
    if path.exists() and not force:
        raise InvalidInput("file", f"{file} exists. Name another, or add --force to replace it.")
    if not path.parent.is_dir():
        raise InvalidInput("file", f"there is no folder {path.parent}. Make it first.")
    with replacing(path) as out, progress("Rows exported") as report:
        counts = export_store(invocation.location, out, progress=report)
    say_json(counts) if as_json else say(f"Exported {_counts(counts)} to {file}.")


def _make_private(out: BinaryIO) -> None:
    """`export > FILE` gets the same protection as `export FILE`, if the shell has just made that file."""
    with suppress(OSError):
        found = os.fstat(out.fileno())
        if is_posix() and stat.S_ISREG(found.st_mode) and not found.st_size:
            os.fchmod(out.fileno(), 0o600)


@command("import", examples="wakeful --store new.db import backup.jsonl")
@click.argument("file", type=click.File("rb"), default="-")
@json_option
@pass_invocation
def import_(invocation: Invocation, file: BinaryIO, as_json: bool) -> None:
    """Add the export in FILE, or on stdin, to the store."""
    from ..transfer import import_store

    invocation.operator_only("import a store")
    if file.isatty():
        raise click.UsageError("Name the file that `wakeful export` wrote, or pipe it in.")
    with progress("Rows imported") as report:
        counts = import_store(invocation.location, file, progress=report)
    say_json(counts) if as_json else say(f"Imported {_counts(counts)}.")


def _counts(counts: Mapping[str, int]) -> str:
    entries = counted(counts["inbox"], "inbox entry", "inbox entries")
    return f"{counts['series']:,} series, {counted(counts['runs'], 'run')}, {entries} and the ledger"
