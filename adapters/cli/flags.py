"""A flag for each field of a schedule, and the way back from flags to fields."""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import IO, Any

import click
from click.shell_completion import CompletionItem

from ...kernel.checks import MAX_PROMPT
from ...kernel.errors import InvalidInput, WakefulError
from ...kernel.model.options import ALIASES, OPTIONS, TRIGGER_OPTIONS, TRIGGERS
from ...kernel.model.parsing import fields_of, split_command
from ...kernel.model.schedule import Mode, Overlap, Priority, Schedule, Shape, Target
from ...kernel.model.snapshots import Series, Status
from ...kernel.model.workplace import ALL, KINDS
from ...kernel.rules.requests import signals_of
from ...kernel.time.listeners import On
from ...kernel.time.triggers import AnyOf
from .caller import Caller
from .commands import options
from .invocation import Invocation

_CHOICES: dict[str, Iterable[str]] = {
    "target": Target,
    "mode": Mode,
    "priority": Priority,
    "shape": Shape,
    "allow": (*KINDS, ALL),
    "overlap": Overlap,
    "after_on": On,
}
_MORE_HELP = {
    "mission": " Implies --mode mission.",
    "cwd": " Default: the present one, for a coding agent or a worktree.",
    "report": " May be repeated.",
    "allow": " May be repeated, or have commas.",
    "skip_dates": " May be repeated, or have commas.",
    "any_of": " Or see --any.",
}
_METAVARS = {
    "count": "N",
    "object": "JSON",
    "monitor": "COMMAND",
    "choice": "WORD",
    "path": "DIR",
    "words": "KIND",
    "route": "NAME",
    "triggers": "JSON",
}
_OWN_METAVARS = {"calendar": "RULE", "on_signal": "NAME", "after_series": "SERIES"}
_LISTS = ("words", "route", "dates")  # the kinds of option whose flag may be repeated
_SINGLE_TRIGGERS = tuple(name for name in TRIGGERS if name != "any_of")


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
    context: click.Context,
    typed: str,
    words_for: Callable[[Series], Iterable[str | None]],
    owner: str | None = None,
) -> list[CompletionItem]:
    """From the first thousand series, so that a large store does not hold up the shell."""

    async def words(caller: Caller) -> list[str | None]:
        live = (Status.ACTIVE, Status.PAUSED, Status.COMPLETED)
        found = await caller.scheduler.list(status=live, owner=caller.whose(owner), limit=1000)
        return [word for series in found if not series.broken for word in words_for(series)]

    return completions(context, typed, words)


def complete_series(context: click.Context, _: click.Parameter, typed: str) -> list[CompletionItem]:
    """A series' name where that would reach it, and otherwise its id."""
    owner = context.params.get("owner")
    owner_known = owner or context.find_root().ensure_object(Invocation).key

    def words_for(series: Series) -> list[str]:
        by_name = owner_known or series.lineage is None
        return [(series.schedule.name if by_name else None) or series.id]

    return _complete(context, typed, words_for, owner)


def complete_owner(context: click.Context, _: click.Parameter, typed: str) -> list[CompletionItem]:
    return _complete(context, typed, lambda series: [series.schedule.owner])


def complete_signal(context: click.Context, _: click.Parameter, typed: str) -> list[CompletionItem]:
    owner = context.params.get("owner")
    return _complete(context, typed, lambda series: sorted(signals_of(series.schedule.trigger)), owner)


_COMPLETERS = {"owner": complete_owner, "on_signal": complete_signal, "after_series": complete_series}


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
        metavar=_OWN_METAVARS.get(name) or _METAVARS.get(field.kind, field.kind.upper()),
        multiple=name in _SINGLE_TRIGGERS or field.kind in _LISTS,
        help=field.help + _MORE_HELP.get(name, ""),
        shell_complete=_COMPLETERS.get(name, complete_word),
    )


def field_options(*names: str) -> Callable[[Any], Any]:
    """For a command that takes a trigger. `given_fields` reads them."""
    several = click.option("--any", "several", is_flag=True, help="Fire on each trigger that is given.")
    return options(*map(_field_option, names), several)


schedule_options = options(
    field_options(*OPTIONS),
    click.option("--prompt-file", type=click.File("rb"), help="Read the prompt from a file, or - for stdin."),
    click.option("--task", is_flag=True, help="Short for --mode task: put it on the task board."),
    click.option("--no-report", is_flag=True, help="Send its replies to nobody. They stay in its history."),
    click.option("--monitor-name", metavar="NAME", help="A monitor that the host registered."),
)


def given_fields(flags: dict[str, Any]) -> dict[str, Any]:
    fields = {name: flags[name] for name in OPTIONS if flags.get(name) not in (None, ())}
    if "skip_dates" in fields:
        fields["skip_dates"] = ",".join(fields["skip_dates"])
    return _with_trigger(fields, several=flags["several"])


def fields_from(flags: dict[str, Any], unset: Sequence[str] = ()) -> dict[str, Any]:
    """The fields that `schedule_options` were given. Those in `unset` are None."""
    fields = given_fields(flags)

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


def _with_trigger(fields: dict[str, Any], *, several: bool) -> dict[str, Any]:
    """Each trigger's flag has a tuple of values. They become one trigger's field, or with --any those of `any_of`."""
    given = [(name, value) for name in _SINGLE_TRIGGERS for value in fields.get(name, ())]
    others = {name: value for name, value in fields.items() if name not in _SINGLE_TRIGGERS}
    if len(given) > 1 and not several:
        flags = " and ".join(flag_of(name) for name, _ in given)
        raise InvalidInput("trigger", f"{flags} are given together. Keep one, or add --any to fire on each.")
    if not several:
        return others | dict(given)
    if len(given) < 2 or "any_of" in others:
        raise InvalidInput(
            "trigger",
            "--any takes a flag for every trigger that the series is to have, and two or more. "
            'Write it like --any --cron "0 9 * * *" --on-signal ci-failed.',
        )
    return _shared_out(others, [{kind: value} for kind, value in given])


def with_members(fields: dict[str, Any], base: Schedule | None) -> dict[str, Any]:
    """In an edit that keeps a series' several triggers, an option of a trigger holds for each that it goes with."""
    if base is None or not isinstance(base.trigger, AnyOf) or fields.keys() & TRIGGERS.keys():
        return fields
    return _shared_out(fields, fields_of(base)["any_of"]) if fields.keys() & TRIGGER_OPTIONS else fields


def _shared_out(fields: dict[str, Any], members: Sequence[dict[str, Any]]) -> dict[str, Any]:
    members = [
        member | {name: each for name, each in fields.items() if _goes_with(name, member)}
        for member in members
    ]
    rest = {
        name: value for name, value in fields.items() if not any(_goes_with(name, each) for each in members)
    }
    return rest | {"any_of": members}


def _goes_with(name: str, member: dict[str, Any]) -> bool:
    return name in TRIGGER_OPTIONS and any(kind in member for kind in OPTIONS[name].triggers)


def with_mission_mode(fields: dict[str, Any], base: Schedule | None = None) -> dict[str, Any]:
    """Naming a mission turns mode `message` into `mission`, and unsetting it turns that back."""
    mode = base.mode if base else Mode.MESSAGE
    if "mission" in fields and mode in (Mode.MESSAGE, Mode.MISSION):
        return {"mode": fields["mission"] and "mission"} | fields
    return fields


def read_text(file: IO[bytes], field: str, limit: int) -> str:
    data = file.read(limit + 1)
    if len(data) > limit:
        raise InvalidInput(field, f"the file is over {_size_text(limit)}. Make it smaller.")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InvalidInput(field, f"line {line} of the file is not UTF-8. Save it as UTF-8.") from None


def _size_text(size: int) -> str:
    return f"{size >> 20} MB" if size >> 20 else f"{size >> 10} kB"
