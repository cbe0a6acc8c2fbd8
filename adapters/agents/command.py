"""An agent that is a command: one child process for each wake."""

import math
import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, get_args

import anyio
import anyio.lowlevel

from ...actors.host import log
from ...kernel.checks import label
from ...kernel.errors import AgentFailed, InvalidInput, OverBudget, shown
from ...kernel.model.erasure import Erasure
from ...kernel.model.wake import Result, RetryLater, Wake
from ..process.children import Child, argument_list, open_child
from ..process.environment import name_patterns
from ..process.fence import StrPath, named_paths, writable_paths
from ..process.posix import require_processes
from .answers import book, field_at, json_value, result_of, text_of, variables
from .coding import CODING_AGENTS
from .coding.recognising import instead_of_command
from .output import RUNNING_TOTAL, Charge, Event, Format, Kind, Reading

EX_TEMPFAIL = 75


class CommandAgent:
    """Runs `command` with the prompt on stdin, and takes its stdout as the reply. See docs/commands.md.

    `total_cost_usd` is read as a running total and any other `cost_field` as the cost of one step,
    unless `cumulative` says which. Tokens are read the same way as cost.

    A command whose program is one of the coding agents is run as that agent, which is then `coding`.
    """

    fences = True

    def __init__(
        self,
        command: Sequence[StrPath],
        *,
        output: Kind = "auto",
        reply_field: str = "result",
        cost_field: str = RUNNING_TOTAL,
        tokens_field: str | None = None,
        cumulative: bool | None = None,
        env: Mapping[str, str] | None = None,
        writable: Sequence[StrPath] = (),
        readable: Sequence[StrPath] = (),
        keep_env: Sequence[str] = (),
        store: StrPath | None = None,
        cwd: StrPath | None = None,
        allow: Sequence[str] | None = None,
        model: str | None = None,
        state: StrPath | None = None,
    ) -> None:
        if output not in get_args(Kind):
            raise InvalidInput("output", f"{shown(output)} is not one of {', '.join(get_args(Kind))}.")
        require_processes()
        self.command = argument_list(command)
        self._format = Format(
            output,
            label("reply_field", reply_field) or "result",
            label("cost_field", cost_field) or RUNNING_TOTAL,
            label("tokens_field", tokens_field),
            cost_field == RUNNING_TOTAL if cumulative is None else cumulative,
        )
        if output != "jsonl" and self._format != Format(output, "result", RUNNING_TOTAL, None, True):
            raise InvalidInput(
                "output", f"fields are named, but {output!r} does not read them. Set output to 'jsonl'."
            )
        self.readable, self.keep_env = named_paths("readable", readable), name_patterns(keep_env)
        self._child_options: dict[str, Any] = {
            "env": variables(env),
            "writable": writable_paths(writable, [] if store is None else [os.fspath(store)]),
            "readable": self.readable,
            "keep_env": self.keep_env,
            "store": store,
            "cwd": cwd,
        }
        self.coding = instead_of_command(
            self.command, allow=allow, model=model, state=state, **self._child_options
        )
        if self.coding is None and (allow or model):
            raise InvalidInput(
                "allow" if allow else "model",
                f"{shown(self.command[0])} is none of {', '.join(CODING_AGENTS)}, so it cannot be told that. "
                "Give it its own flags instead.",
            )

    async def __call__(self, wake: Wake) -> str | Result | None:
        if self.coding is not None:
            text, verdict = self._structured(await self.coding(wake))
            return text if verdict is None else result_of(verdict["wakeful"], text)
        reading, child = Reading(self._format), None
        try:
            async with open_child(self.command, wake, **self._child_options) as child:
                child.feed(wake.prompt.encode(errors="replace"))
                # An interrupt ends the child, and so this loop. What it spent until then is still booked.
                with anyio.CancelScope(shield=True):
                    async for chunk in child.stdout:
                        await _book(wake, reading.feed(chunk))
                    await _book(wake, reading.close())
                    await child.wait()
                await anyio.lowlevel.checkpoint_if_cancelled()
        except anyio.get_cancelled_exc_class():
            interrupted = anyio.current_effective_deadline() == -math.inf
            if child is None or not interrupted or not _has_answered(child, reading):
                raise
        return self._answer(child, reading)

    @property
    def place(self) -> str | None:
        return None if self.coding is None else self.coding.place

    async def erase(self, erasure: Erasure) -> None:
        if self.coding is not None:
            await self.coding.erase(erasure)

    def _structured(self, text: str | None) -> tuple[str | None, Event | None]:
        """A reply's text, and the structured result that it is, if it is one."""
        whole = json_value(text) if text and self._format.kind != "text" else None
        if isinstance(whole, dict) and isinstance(whole.get("wakeful"), str):
            return text_of(field_at(whole, self._format.reply_field)), whole
        return text, None

    def _answer(self, child: Child, reading: Reading) -> str | Result | None:
        text, verdict = reading.reply if reading.structured else reading.text(), reading.verdict
        if verdict is None:
            text, verdict = self._structured(text)
        if reading.error is not None:
            raise AgentFailed(f"{child.name} reported an error: {reading.error}")
        if verdict is not None and verdict["wakeful"] == "retry":
            raise _retry(child, verdict.get("after", 60), text, paid=reading.paid)
        if child.returncode and not child.stopped:
            raise child.failure(text or reading.text())
        if reading.streaming:
            raise AgentFailed(f"{child.name} ended without a result. {child.stderr}".strip())
        if reading.structured and not reading.events and reading.text():
            raise AgentFailed(f"{child.name} printed no JSON lines, but: {shown(reading.text())}")
        if verdict is not None:
            return result_of(verdict["wakeful"], text)
        if text is None and reading.events and not reading.complete:
            log.warning("%s printed no line with the reply field %r.", child.name, self._format.reply_field)
        return text or None


async def _book(wake: Wake, charges: Iterable[Charge]) -> None:
    for charge in charges:
        with suppress(OverBudget):  # it was booked, and the run is being interrupted
            await book(wake, *charge)


def _has_answered(child: Child, reading: Reading) -> bool:
    return child.returncode is not None and (reading.complete if child.stopped else child.returncode == 0)


def _retry(child: Child, after: object, reason: str | None, *, paid: bool) -> Exception:
    """A retry is not counted against any ceiling, so a model must not be able to ask for one in words."""
    if paid:
        return AgentFailed(
            f"{child.name} asked to retry later, but had already spent: {reason or 'no reason'}"
        )
    if child.returncode != EX_TEMPFAIL:
        return AgentFailed(f"{child.name} asked to retry later, which needs exit status {EX_TEMPFAIL} too.")
    try:
        return RetryLater(after, reason or f"{child.name} asked to retry later")  # type: ignore[arg-type]
    except InvalidInput as error:
        return AgentFailed(f"{child.name} asked to retry later: {error}")
