"""`wakeful schedule logs` and `stop`: watching one run, and ending it."""

from functools import partial

import click

from ...kernel.model.snapshots import LogLine, Outcome, Run
from ...kernel.time import units
from . import screens
from .caller import Caller
from .commands import command, json_option, pass_invocation
from .flags import complete_series, owner_option
from .invocation import Invocation, default_tz
from .terminal import counted, json_bytes, remark, say, say_json, say_pairs

_run = partial(click.argument, "run", metavar="SERIES|KEY", shell_complete=complete_series)


@command(
    examples="""
    wakeful schedule logs nightly
    wakeful schedule logs --follow nightly
    """
)
@_run()
@owner_option()
@click.option("--follow", "-f", is_flag=True, help="Go on printing until the run ends.")
@json_option
@pass_invocation
def logs(invocation: Invocation, run: str, owner: str | None, follow: bool, as_json: bool) -> None:
    """Print what a run is doing or did. A series means its latest run.

    With --follow and --json, each entry is one line of JSON, and the last line is the run.
    """
    tz = default_tz()

    async def work(caller: Caller) -> None:
        api, found = caller.api, await caller.run(run, owner, wait=follow)
        lines = await api.logs(found)  # before anything is printed, since it may be refused
        if as_json and follow:
            async for line in api.follow(found):
                click.echo(json_bytes(line))
            click.echo(json_bytes({"run": await api.run(found)}))
        elif as_json:
            say_json({"lines": lines, "run": found})
        else:
            say(
                f"Run {_title(found)}, started {screens.moment(found.started_at, tz, caller.scheduler.clock.now())}"
            )
            if follow:
                async for line in api.follow(found):
                    _say_line(line, tz)
                found = await api.run(found)
            else:
                for line in lines:
                    _say_line(line, tz)
            _say_ending(found)

    invocation.run(work)


@command(examples="wakeful schedule stop nightly")
@_run()
@owner_option()
@json_option
@pass_invocation
def stop(invocation: Invocation, run: str, owner: str | None, as_json: bool) -> None:
    """End one run and keep its series. Returns once the run has ended."""
    ended = invocation.run(lambda caller: caller.stop(run, owner))
    if as_json:
        say_json(ended)
    elif ended is None:
        remark(f"{run} has no run in progress. To keep it from firing, use `wakeful schedule pause`.")
    else:
        stopped = ended.outcome is Outcome.CANCELLED
        say(f"Stopped run {_title(ended)}." if stopped else f"Run {_title(ended)} had ended already.")
        say_pairs([("Outcome", _outcome(ended)), ("Cost", _cost(ended))])


def _title(run: Run) -> str:
    return f"{run.key} of {run.name}" if run.name else run.key


def _say_line(line: LogLine, tz: str) -> None:
    """Further lines are indented, so that an agent's text cannot pass for an entry or for the ending."""
    time = f"{line.at.astimezone(units.zone(tz)):%H:%M:%S}  "
    say(time + line.text.rstrip().replace("\n", "\n" + " " * len(time)))


def _say_ending(run: Run) -> None:
    say()
    say_pairs([("Reply", run.reply), screens.reason(run), ("Outcome", _outcome(run)), ("Cost", _cost(run))])


def _outcome(run: Run) -> str:
    return f"{run.outcome}, after {screens.took(run)}" if run.ended_at else "running"


def _cost(run: Run) -> str:
    parts = [screens.cost(run) if run.usd is not None or run.ended_at else "none reported"]
    parts += [counted(count, noun) for count, noun in ((run.tokens, "token"), (run.steps, "step")) if count]
    return ", ".join(parts) + ("" if run.ended_at else " so far")
