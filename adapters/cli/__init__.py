"""The `wakeful` command. Whatever is slow to import is imported by the command that needs it."""

import atexit
import gc
import logging

import click

from . import (
    budget,
    files,
    inbox,
    incidents,
    mcp,
    planning,
    purge,
    schedule,
    serve,
    session,
    signals,
    status,
    webhooks,
)
from .commands import Group, command

__all__ = ["main"]


@click.group(
    "wakeful",
    cls=Group,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    examples="""
    wakeful schedule create --agent claude --cron "0 2 * * *" --run-budget 0.50 --message "Review today's commits"
    wakeful serve
    wakeful status
    """,
)
@click.version_option(package_name="wakeful")
@click.pass_context
def main(context: click.Context) -> None:
    """Wake AI agents on a schedule.

    Every command works on the store, whether or not `serve` is running. WAKEFUL_TZ sets the default zone.
    """
    atexit.register(gc.freeze)  # the interpreter's last collection is a tenth of a short command's time
    log, silence = logging.getLogger("wakeful"), logging.NullHandler()  # a command reports its own errors
    log.addHandler(silence)
    context.call_on_close(lambda: log.removeHandler(silence))


@command(
    examples="""
    eval "$(wakeful completion bash)"       # in ~/.bashrc; likewise for zsh
    wakeful completion fish > ~/.config/fish/completions/wakeful.fish
    """
)
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def completion(shell: str) -> None:
    """Print the script for tab completion."""
    from click.shell_completion import shell_complete

    shell_complete(main, {}, "wakeful", "_WAKEFUL_COMPLETE", f"{shell}_source")


for _command in (
    schedule.schedule,
    serve.serve,
    status.status,
    signals.signal,
    webhooks.webhook,
    planning.next_,
    files.apply,
    inbox.inbox,
    session.session,
    budget.budget,
    incidents.hold,
    incidents.release,
    purge.purge,
    planning.simulate,
    mcp.mcp,
    files.export,
    files.import_,
    completion,
):
    main.add_command(_command)
