"""A coding agent as a host configures it, and one run of it: its conversation, and what its end comes to."""

import importlib
import os
import re
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import ClassVar

import anyio
import anyio.lowlevel
import anyio.to_thread

from ....kernel.errors import AgentFailed
from ....kernel.model.erasure import Erasure
from ....kernel.model.schedule import Shape, Target
from ....kernel.model.wake import RetryLater, Wake
from ....kernel.model.workplace import allowed, folder, kinds_in, model_name
from ...process.children import argument_list, open_child, working_folder
from ...process.environment import name_patterns
from ...process.fence import StrPath, named_paths, writable_paths
from ...process.posix import require_processes
from ..answers import variables
from ..pricing import Prices, Pricing
from ..session_files import SessionFiles
from .conversations import Conversation, default_state, record_name
from .metering import Meter
from .mounting import MountOptions, check_mountable, mcp_server, store_location, tool_flags
from .news import Cause
from .running import Running
from .turn import Job, Turn

FIRST_WAIT = 60.0  # seconds, when no reset is stated; it doubles with each attempt
LONGEST_WAIT = 1800.0
AFTER_RESET = 5.0  # for clocks that differ

_CARRY_ON = (
    "[Your work on the wake below was cut short, and can now go on. "
    "Carry on from where you stopped, and repeat nothing that is done.]"
)
_SETS = re.compile(r"\w+=")  # a word of `env NAME=value program`
_SAME_AS = {"delete": "edit", "move": "edit"}


class CodingAgent:
    """docs/coding-agents.md describes the keywords. A schedule's own `cwd`, `model` and `allow` come before these."""

    program: ClassVar[str]
    title: ClassVar[str]
    turn: ClassVar[type[Turn]]
    sign_in: ClassVar[str]  # how to
    package: ClassVar[str]  # on npm
    version: ClassVar[str]  # that the tests run
    # The subcommands that its `Turn` reads past. A command with any other is run as it is, like any command.
    subcommands: ClassVar[Sequence[str]] = ()
    other_names: ClassVar[Sequence[str]] = ()  # of programs and packages that its `Turn` can also drive

    fences = True

    def __init__(
        self,
        command: Sequence[StrPath] | None = None,
        *,
        allow: Iterable[str] | str | None = None,
        model: str | None = None,
        cwd: StrPath | None = None,
        env: Mapping[str, str] | None = None,
        writable: Sequence[StrPath] = (),
        readable: Sequence[StrPath] = (),
        keep_env: Sequence[str] = (),
        store: StrPath | None = None,
        state: StrPath | None = None,
        tool: bool | MountOptions | None = None,
        prices: Prices | None = None,
    ) -> None:
        words = argument_list([self.program] if command is None else command)
        split = self.end_of_name(words) or 1
        self.command, self.flags = words[:split], words[split:]
        self.allow, self.model, self.cwd = allowed(allow), model_name(model), folder(cwd)
        self.env, self.store, self.tool = variables(env), store_location(store), tool is not False
        self.writable = writable_paths(writable, [self.store] if self.store else [])
        self.readable, self.keep_env = named_paths("readable", readable), name_patterns(keep_env)
        self.was_acp = False  # its sessions may have begun over that protocol
        self._state, self._tool_flags = state, tool_flags(tool)
        self._pricing = Pricing(prices)
        if tool:
            check_mountable()
        if state is not None:
            self._files(self.program)

    @classmethod
    def end_of_name(cls, words: Sequence[str]) -> int | None:
        """How many words of a command start the program, as in `npx -y opencode-ai`. None if it is not named."""
        for position, word in enumerate(words, 1):
            unversioned = word[:1] + word[1:].partition("@")[0]
            if {unversioned, os.path.basename(word)} & {cls.program, cls.package, *cls.other_names}:
                return position
        return None

    async def __call__(self, wake: Wake) -> str | None:
        require_processes()  # and not when it is made, since `serve` makes one for each that is installed
        await anyio.to_thread.run_sync(importlib.import_module, "genai_prices")  # which would stall the loop
        cwd = os.path.realpath(working_folder(wake, self.cwd) or ".")
        over_acp = self._files("acp") if self.was_acp else None
        files = self._files(self.program, wake.owner if wake.target is Target.SPAWN else None)
        async with files.in_turn(record_name(wake)) as file:
            return await self._converse(wake, cwd, await Conversation.find(files, file, over_acp, wake, cwd))

    async def _converse(self, wake: Wake, cwd: str, conversation: Conversation) -> str | None:
        afresh = "its conversation is in another folder" if conversation.moved else None
        running = await self._start(wake, cwd, conversation)
        if (
            (lost := running.trouble)
            and lost.cause is Cause.LOST
            and conversation.id
            and not running.worked()
        ):
            afresh = f"{self.title} cannot go on with its conversation ({lost.text[:300]})"
            conversation.id, conversation.cut_short = None, False
            running = await self._start(wake, cwd, conversation)
        with anyio.CancelScope(shield=True):
            if running.conversation and running.worked():
                await conversation.save(running.conversation, unfinished=running.answer() is None)
                if afresh:
                    wake.remark(f"Session {wake.session} started afresh, because {afresh}.")
            await self._account_for(wake, running)
        if (answer := running.answer()) is not None:  # it is paid for, so an interrupt does not lose it
            return answer.strip() or None
        await anyio.lowlevel.checkpoint_if_cancelled()
        raise self._failure(wake, running)

    async def forget(self, session: str) -> None:
        """Makes the next wake to `session` start a new conversation. It needs `state` or `store`."""
        await self._files(self.program).forget(session)

    @property
    def place(self) -> str | None:
        named = self._state or self.store
        return self._files(self.program).place if named else "the coding agents' state in its default folder"

    async def erase(self, erasure: Erasure) -> None:
        """Only the record of which conversation is whose. The program keeps the conversations themselves."""
        await SessionFiles(self._state or default_state(self.store or erasure.store), self.program).erase(
            erasure
        )

    def _files(self, kind: str, owner: str | None = None) -> SessionFiles:
        return SessionFiles(self._folder(), kind, owner=owner)

    def _folder(self) -> StrPath:
        return self._state or default_state(self.store)

    async def _start(self, wake: Wake, cwd: str, conversation: Conversation) -> Running:
        with tempfile.TemporaryDirectory(prefix="wakeful-agent-", ignore_cleanup_errors=True) as private:
            turn = self.turn(job := await self._job(wake, cwd, conversation, Path(private).resolve()))
            start, running = turn.start(), Running(turn, wake, Meter(wake, self._pricing))
            for path in start.writable if job.fenced else ():
                if not path.exists():
                    path.mkdir(mode=0o700, parents=True)
            await running.run(
                start,
                partial(
                    open_child,
                    env={"PWD": cwd, **self.env, **start.env},
                    writable=[*self.writable, *start.writable, job.folder],
                    readable=[*self.readable, *start.readable],
                    keep_env=[*self.keep_env, *start.keep_env],
                    hidden=[self._folder()],
                    store=self.store,
                    cwd=cwd,
                ),
            )
        return running

    async def _job(self, wake: Wake, cwd: str, conversation: Conversation, private: Path) -> Job:
        allow = self.allow if wake.allow is None else wake.allow
        return Job(
            prompt=f"{_CARRY_ON}\n\n{wake.prompt}" if conversation.cut_short else wake.prompt,
            command=self.command,
            flags=self.flags,
            cwd=cwd,
            model=wake.model or self.model,
            allow=None if allow is None else frozenset(_SAME_AS.get(kind, kind) for kind in kinds_in(allow)),
            conversation=conversation.id,
            usd_left=(await wake.budget_left()).usd,
            tool=mcp_server(wake, self.store, self._tool_flags) if self.tool else None,
            fenced=wake.shape is Shape.SCOUT,
            env={
                **os.environ,
                **self.env,
                **dict(word.split("=", 1) for word in self.command if _SETS.match(word)),
            },
            folder=private,
        )

    async def _account_for(self, wake: Wake, running: Running) -> None:
        for denied in running.denied:
            what = f"{denied.tool} {' '.join(denied.detail.split())[:200]}".strip()
            fix = f" To permit it, allow {denied.kind}." if denied.kind else ""
            wake.remark(f"Permission denied: {what}.{fix}")
        if doubt := running.doubt():
            wake.remark(
                f"The output of {self.title} was not understood, so the cost of this run is unknown: {doubt}. "
                f"Upgrade wakeful, or install the version that it is tested with: {self.package}@{self.version}.",
                unmetered=True,
            )
        elif not running.meter.calls:
            await running.meter.nothing_was_bought()

    def _failure(self, wake: Wake, running: Running) -> Exception:
        if (trouble := running.trouble) is None:
            if running.child.returncode:
                return running.child.failure()
            return AgentFailed(f"{self.title} ended without a reply. Its log has what it printed.")
        said = f"{self.title}: {trouble.text.strip()[:1000].removesuffix('.')}."
        if trouble.cause is Cause.BUSY:
            doubled = min(FIRST_WAIT * 2 ** min(wake.attempt - 1, 10), LONGEST_WAIT)
            return RetryLater(doubled if trouble.wait is None else max(trouble.wait, 0) + AFTER_RESET, said)
        fixes = {
            Cause.SIGN_IN: f"Sign in as the scheduler's user: {self.sign_in}.",
            Cause.QUOTA: "Add credit or raise the quota with the model's provider.",
            Cause.TRUST: f"Run {self.program} in that folder once by hand, and trust it.",
            Cause.TOOLS: "Its tools cannot start, so it could not do its work.",
        }
        return AgentFailed(f"{said} {fixes.get(trouble.cause, '')}".rstrip())
