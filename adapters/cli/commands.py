"""What every command has in common: its help, `--store`, `--json` and how it fails."""

import inspect
from collections.abc import Callable
from typing import Any

import click

from ...kernel.errors import InvalidInput, WakefulError
from ..display.views import without_urls
from .invocation import Invocation
from .terminal import escaped

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
pass_invocation = click.make_pass_decorator(Invocation, ensure=True)


def _remember_store(context: click.Context, _: click.Parameter, value: str | None) -> None:
    invocation = context.find_root().ensure_object(Invocation)
    if value is not None:
        invocation.given_store = value


class Command(click.Command):
    """Takes `--store` wherever it is typed, and lists `examples` in its help."""

    def __init__(self, *args: Any, examples: str = "", **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.examples = inspect.cleandoc(examples)
        self.params.append(
            click.Option(
                ["--store"],
                metavar="PATH|URL",
                type=click.Path(readable=False),
                callback=_remember_store,
                expose_value=False,
                help="SQLite file, JSON queue (*.json) or postgresql:// URL. "
                "Default: WAKEFUL_STORE, or SQLite in your data folder.",
            )
        )

    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        if self.examples:
            with formatter.section("Examples"):
                formatter.write("".join(f"  {line}\n" for line in self.examples.splitlines()))

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except click.UsageError as error:
            if "://" not in error.message or isinstance(error, click.exceptions.NoArgsIsHelpError):
                raise
            raise click.UsageError(without_urls(error.format_message()), ctx) from None

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly
        except (WakefulError, OSError) as error:
            named = isinstance(error, OSError) and error.filename and f"{error.filename}: {error.strerror}."
            failure = _BadInput if isinstance(error, InvalidInput) else click.ClickException
            raise failure(escaped(named or str(error))) from None


class _BadInput(click.ClickException):
    exit_code = 2


class Group(Command, click.Group):
    command_class = Command

    def main(self, *args: Any, **kwargs: Any) -> Any:
        """On Windows, click would expand `*`, `~` and `%NAME%` in every argument, prompts and crons included."""
        return super().main(*args, windows_expand_args=False, **kwargs)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


def command(name: str | None = None, *, examples: str = "") -> Callable[[Callable[..., Any]], Command]:
    return click.command(name, cls=Command, examples=examples)


def options(*decorators: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Several options as one decorator, in the order given."""

    def decorate(function: Any) -> Any:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return decorate
