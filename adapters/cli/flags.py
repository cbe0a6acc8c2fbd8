"""A flag for each field of a schedule, and the way back from flags to fields."""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import IO, Any

import click
from click.shell_completion import CompletionItem

from ...kernel.checks import MAX_PROMPT
from ...kernel.errors import InvalidInput, WakefulError
from ...kernel.model.options import ALIASES, OPTIONS
from ...kernel.model.parsing import split_command
from ...kernel.model.schedule import Mode, Priority, Schedule, Shape, Target
from ...kernel.model.snapshots import Series, Status
from ...kernel.model.workplace import ALL, KINDS
from .caller import Caller
from .commands import options
from .invocation import Invocation

_CHOICES: dict[str, Iterable[str]] = {
    "target": Target,
    "mode": Mode,
    "priority": Priority,
    "shape": Shape,
    "allow": (*KINDS, ALL),
}
_MORE_HELP = {
    "mission": " Implies --mode mission.",
    "cwd": " Default: the present one, for a coding agent or a worktree.",
    "report": " May be repeated.",
    "allow": " May be repeated, or have commas.",
}
_METAVARS = {
    "count": "N",
    "object": "JSON",
    "monitor": "COMMAND",
    "choice": "WORD",
    "path": "DIR",
    "words": "KIND",
    "route": "NAME",
}


def flag_of(name: str) -> str:
    return "--" + name.replace("_", "-")


def completions(
    context: click.Context, typed: str, words: Callable[[Caller], Awaitable[Sequence[str | None]]]
) -> list[CompletionItem]:
    try:
        known = context.find_root().ensure_object(Invocation).run(words)
    except WakefulError:
        return []
    return [CompletionItem(word) for word in dict.fromkeys(known) if word and word.startswith(typed)]


def _complete(
    context: click.Context, typed: str, word_for: Callable[[Series], str | None], owner: str | None = None
) -> list[CompletionItem]:
    """From the first thousand series, so that a large store does not hold up the shell."""

    async def words(caller: Caller) -> list[str | None]:
        live = (Status.ACTIVE, Status.PAUSED, Status.COMPLETED)
        found = await caller.scheduler.list(status=live, owner=caller.whose(owner), limit=1000)
        return [word_for(series) for series in found if not series.broken]

    return completions(context, typed, words)


def complete_series(context: click.Context, _: click.Parameter, typed: str) -> list[CompletionItem]:
    """A series' name where that would reach it, and otherwise its id."""
    owner = context.params.get("owner")
    owner_known = owner or context.find_root().ensure_object(Invocation).key

    def word_for(series: Series) -> str:
        by_name = owner_known or series.lineage is None
        return (series.schedule.name if by_name else None) or series.id

    return _complete(context, typed, word_for, owner)


def complete_owner(context: click.Context, _: click.Parameter, typed: str) -> list[CompletionItem]:
    return _complete(context, typed, lambda series: series.schedule.owner)


def owner_option(
    help: str = "The owner of the series. A name needs it if an agent made the series.",
) -> Callable[[Any], Any]:
    return click.option("--owner", help=help, shell_complete=complete_owner)


def _field_option(name: str) -> Callable[[Any], Any]:
    field = OPTIONS[name]
    if field.kind == "flag":
        return click.option(f"{flag_of(name)}/{flag_of('no_' + name)}", name, default=None, help=field.help)
    words = [str(word) for word in _CHOICES.get(name, ())]

    def complete_word(_: click.Context, __: click.Parameter, typed: str) -> list[CompletionItem]:
        if field.kind == "path":
            return [CompletionItem(typed, type="dir")]
        return [CompletionItem(word) for word in words if word.startswith(typed)]

    return click.option(
        flag_of(name),
        *(flag_of(alias) for alias, meant in ALIASES.items() if meant == name),
        name,
        metavar=_METAVARS.get(field.kind, field.kind.upper()),
        multiple=field.kind in ("words", "route"),
        help=field.help + _MORE_HELP.get(name, ""),
        shell_complete=complete_owner if name == "owner" else complete_word,
    )


def field_options(*names: str) -> Callable[[Any], Any]:
    return options(*map(_field_option, names))


schedule_options = options(
    field_options(*OPTIONS),
    click.option("--prompt-file", type=click.File("rb"), help="Read the prompt from a file, or - for stdin."),
    click.option("--task", is_flag=True, help="Short for --mode task: put it on the task board."),
    click.option("--no-report", is_flag=True, help="Send its replies to nobody. They stay in its history."),
    click.option("--monitor-name", metavar="NAME", help="A monitor that the host registered."),
)


def fields_from(flags: dict[str, Any], unset: Sequence[str] = ()) -> dict[str, Any]:
    """The fields that were given. Those in `unset` are None."""
    fields = {name: flags[name] for name in OPTIONS if flags[name] not in (None, ())}

    def put(name: str, value: object, flag: str) -> None:
        if name in fields and fields[name] != value:
            raise InvalidInput(name, f"{flag_of(name)} and {flag} are given together. Keep one.")
        fields[name] = value

    if "monitor" in fields:
        fields["monitor"] = split_command(fields["monitor"], "monitor")
    if flags["monitor_name"] is not None:
        put("monitor", flags["monitor_name"], "--monitor-name")
    if "report" in fields:
        fields["report"] = ",".join(fields["report"])  # as text, so that it may also be true or false
    if flags["no_report"]:
        put("report", False, "--no-report")
    if flags["task"]:
        put("mode", "task", "--task")
    if flags["prompt_file"] is not None:
        put("prompt", read_text(flags["prompt_file"], "prompt", 4 * MAX_PROMPT).strip(), "--prompt-file")
    for name in unset:
        put(name.strip().removeprefix("--").replace("-", "_"), None, f"--unset {name}")
    return fields


def with_mission_mode(fields: dict[str, Any], base: Schedule | None = None) -> dict[str, Any]:
    """Naming a mission turns mode `message` into `mission`, and unsetting it turns that back."""
    mode = base.mode if base else Mode.MESSAGE
    if "mission" in fields and mode in (Mode.MESSAGE, Mode.MISSION):
        return {"mode": fields["mission"] and "mission"} | fields
    return fields


def read_text(file: IO[bytes], field: str, limit: int) -> str:
    data = file.read(limit + 1)
    if len(data) > limit:
        raise InvalidInput(field, f"the file is over {limit >> 20} MB. Make it smaller.")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InvalidInput(field, f"line {line} of the file is not UTF-8. Save it as UTF-8.") from None
