"""`wakeful apply`, `export` and `import`."""

import os
import stat
import sys
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import IO, BinaryIO

import click

from ...kernel.errors import InvalidInput
from ...kernel.model.schedule import Schedule
from ...kernel.model.snapshots import Series
from ..display.views import describe, view
from ..files.disk import replacing
from .caller import Caller
from .commands import command, json_option, pass_invocation
from .flags import read_text
from .invocation import Invocation, default_tz
from .screens import NOT_RUNNING, status_word
from .terminal import Table, counted, progress, remark, say, say_json


def read_routines(file: IO[bytes], *, trusted: bool) -> list[Schedule]:
    from ..routines import MAX_ROUTINES_FILE, parse_routines

    text = read_text(file, "routines", MAX_ROUTINES_FILE)
    return parse_routines(text, now=datetime.now(UTC), tz=default_tz(), trusted=trusted)


def tally(declared: list[tuple[str, Series]]) -> str:
    counts = Counter(change for change, _ in declared)
    return ", ".join(f"{counts[change]:,} {change}" for change in ("added", "updated", "unchanged"))


@command(examples="wakeful apply routines.toml")
@click.argument("file", type=click.File("rb"))
@json_option
@pass_invocation
def apply(invocation: Invocation, file: IO[bytes], as_json: bool) -> None:
    """Add or update the named routines in a TOML file.

    If one is wrong, none is applied. It is safe to apply again: a routine keeps its status, history and
    spend. Series that the file does not name are left alone.
    """
    routines = read_routines(file, trusted=not invocation.key)

    async def work(caller: Caller) -> tuple[list[tuple[str, Series]], bool]:
        return await caller.declare(routines), (await caller.scheduler.status()).running

    declared, running = invocation.run(work, if_missing="create")
    if as_json:
        say_json([view(series) | {"change": change} for change, series in declared])
    else:
        Table("CHANGE", "NAME", "STATUS", "WHEN").say(
            [change, series.schedule.name or "", status_word(series), describe(series.schedule)]
            for change, series in declared
        )
        say(f"{tally(declared)}.")
    if not running:
        remark(NOT_RUNNING)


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
        if stat.S_ISREG(found.st_mode) and not found.st_size:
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
