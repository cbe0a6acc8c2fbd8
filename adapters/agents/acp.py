"""Wakes a coding agent that speaks the Agent Client Protocol, in a process of its own for each run."""

import math
import os
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from importlib.util import find_spec
from typing import Any, get_args

import anyio
import anyio.lowlevel
from attrs import Factory, asdict, define

from ...actors.context import current_run
from ...actors.host import log
from ...kernel.errors import AgentFailed, InvalidInput, OverBudget, shown
from ...kernel.model.schedule import Shape, Target
from ...kernel.model.wake import MAX_REPLY, RetryLater, Wake
from ..hosting.extras import missing_extra
from ..process.children import argument_list, open_child
from ..process.fence import StrPath, is_database, writable_paths
from .outages import DEFAULT_WAIT, REFUSALS
from .session_files import SessionFiles

try:
    from acp import PROTOCOL_VERSION, RequestError, schema

    from .acp_client import Client
except ImportError as error:
    raise missing_extra("AcpAgent", "acp") from error

TOOL_KINDS: tuple[str, ...] = get_args(schema.ToolKind)

START_TIMEOUT = 120.0  # seconds, as are the next three
REPLY_GRACE = 0.25  # for an agent that has spoken to end its turn, before it is told to cancel
CANCEL_GRACE = 1.5  # from an interrupt to the end of the process group
EXIT_GRACE = 2.0  # for an agent to save its session and leave
FULL = 0.95  # of the context window: the agent does not compact, and the next turn would not fit

_SIGN_IN = -32000
_BUSY = (-32003, -32004, 429, 503, 529)  # ACP's quota and overload, and HTTP statuses that agents pass on
_REFUSED = (_SIGN_IN, -32600, -32601, -32602, *REFUSALS)  # also a bad request, method or parameter
_MCP = ("-P", "-c", "from wakeful.adapters.cli import main; main()", "mcp")


class AcpAgent:
    """An agent for `open_scheduler`. docs/agents.md describes the keywords."""

    fences = True

    def __init__(
        self,
        command: Sequence[str],
        *,
        state: StrPath,
        allow: Sequence[str] = (),
        cwd: StrPath = ".",
        env: Mapping[str, str] | None = None,
        writable: Sequence[StrPath] = (),
        store: StrPath | None = None,
        tool: bool | None = None,
    ) -> None:
        self.command = argument_list(command)
        kinds = [allow] if isinstance(allow, str) else list(allow)
        for kind in set(kinds) - {"all", *TOOL_KINDS}:
            raise InvalidInput(
                "allow", f"{shown(kind)} is not a kind of tool. Use all, {', '.join(TOOL_KINDS)}."
            )
        self.allow = frozenset(TOOL_KINDS if "all" in kinds else kinds)
        self.cwd = os.path.abspath(os.path.expanduser(cwd))
        if not os.path.isdir(self.cwd):
            raise InvalidInput("cwd", f"{self.cwd} is not a folder. Name the one that the agent works in.")
        self.env = dict(env or {})
        self.store = None if store is None else os.fspath(store)
        if self.store and self.store != ":memory:" and not is_database(self.store):
            self.store = os.path.abspath(os.path.expanduser(self.store))
        self.writable = writable_paths(writable, [self.store] if self.store else [])
        can_mount = self.store not in (None, ":memory:") and find_spec("mcp") is not None
        if tool and not can_mount:
            raise InvalidInput(
                "tool", 'it needs store= (a file or a database) and the mcp extra: pip install ".[mcp]"'
            )
        self.tool = can_mount and tool is not False
        self._files = SessionFiles(state, "acp")

    async def __call__(self, wake: Wake) -> str | None:
        run = _Run(self, wake, self._files)
        # The conversation is shielded, so that an interrupt is first a request and only then a signal.
        with anyio.CancelScope() as outer:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(run.pass_on_interrupt)
                with anyio.CancelScope(shield=True):
                    try:
                        outcome: str | Exception | None = await run.converse()
                    except Exception as error:
                        outcome = error
                        if isinstance(error, AgentFailed) and run.client is None:  # no prompt was sent
                            error.spent_nothing = True
                outer.shield = run.ended = True
                tasks.cancel_scope.cancel()
        if isinstance(outcome, Exception):
            await anyio.lowlevel.checkpoint_if_cancelled()
            raise outcome
        return outcome

    async def forget(self, session: str) -> None:
        """Makes the next wake to `session` start a new conversation."""
        await self._files.forget(session)


@define
class _Total:
    """A figure that the agent reports as a running total, and how much of it has been booked.

    It should run on for the life of a session, but some agents count from zero in each process. That shows
    as a figure that falls, or a turn that adds nothing, and is remembered.
    """

    booked: float = 0
    restarts: bool = False
    grew: bool = False
    seen: bool = False

    def resumed(self) -> "_Total":
        return _Total(0 if self.restarts else self.booked, self.restarts)

    def increase(self, figure: float) -> float:
        if not 0 < figure < math.inf:  # agents that do not know a price say zero
            return 0
        if figure < self.booked:
            self.booked, self.restarts = 0, self.restarts or not self.grew
        increase, self.booked, self.seen = figure - self.booked, figure, True
        self.grew |= increase > 0
        return increase

    def unbooked(self) -> float:
        """After a whole turn."""
        if self.grew or not self.seen:
            return 0
        self.restarts = self.grew = True
        return self.booked


@define
class _Session:
    id: str | None = None  # the agent's
    usd: _Total = Factory(_Total)
    tokens: _Total = Factory(_Total)
    full: bool = False


class _Run:
    def __init__(self, agent: AcpAgent, wake: Wake, files: SessionFiles) -> None:
        self.agent, self.wake, self.files = agent, wake, files
        self.name = os.path.basename(agent.command[0])
        self.session = _Session()
        self.client: Client | None = None  # once the prompt is sent
        self.patience = anyio.CancelScope()
        self.reply = self.message_id = ""
        self.started = self.interrupted = self.ended = self.step_booked = False

    async def pass_on_interrupt(self) -> None:
        try:
            await anyio.sleep_forever()
        finally:
            self.interrupted = True
            if self.client is None or self.ended:
                self.patience.cancel()
            else:
                self.patience.deadline = anyio.current_time() + CANCEL_GRACE
                with anyio.move_on_after(CANCEL_GRACE, shield=True):
                    await anyio.sleep(REPLY_GRACE if self.reply else 0)
                    await self.client.notify("session/cancel", sessionId=self.session.id)

    def _stopping(self) -> bool:
        run = current_run()  # it knows of a ceiling before the interrupt arrives
        return self.interrupted or (run is not None and run.stopping)

    async def converse(self) -> str | None:
        agent, stop = self.agent, "cancelled"
        async with open_child(
            agent.command, self.wake, env=agent.env, writable=agent.writable, store=agent.store, cwd=agent.cwd
        ) as child:
            client = Client(child)
            try:
                with self.patience:
                    offers = await self._initialize(client)
                    await self._open_session(client, offers)
                    stop = await self._prompt(client)
                    with anyio.move_on_after(EXIT_GRACE):
                        await self._leave(client, offers)
            except RequestError as error:
                raise self._failure(error) from error
            finally:
                if self.client is not None:
                    await self._end_of_turn(whole=stop == "end_turn")
        if client.denied:
            log.warning("Run %s was denied tools of these kinds: %s", self.wake.key, ", ".join(client.denied))
        if stop == "end_turn" and (self.reply.strip() or not (client.denied or self._stopping())):
            return self.reply.strip() or None
        denied = f", after it was denied permission to: {', '.join(client.denied)}" if client.denied else ""
        raise AgentFailed(f"{self.name} gave no full reply (stop reason: {stop}){denied}")

    async def _initialize(self, client: Client) -> schema.AgentCapabilities:
        with anyio.move_on_after(START_TIMEOUT):
            hello = await client.ask(
                "initialize",
                schema.InitializeResponse,
                protocolVersion=PROTOCOL_VERSION,
                clientCapabilities={},
            )
            if hello.protocol_version != PROTOCOL_VERSION:
                raise AgentFailed(f"{self.name} speaks ACP {hello.protocol_version}, not {PROTOCOL_VERSION}")
            return hello.agent_capabilities or schema.AgentCapabilities()
        raise AgentFailed(f"{self.name} did not answer in ACP. Does it need a flag, such as --acp?")

    async def _open_session(self, client: Client, offers: schema.AgentCapabilities) -> None:
        """Updates are not listened to yet, so the history that `session/load` replays is passed over."""
        where = {"cwd": self.agent.cwd, "mcpServers": self._mcp_servers()}
        saved = {} if self.wake.target is Target.SPAWN else await self.files.read(self.wake.session)
        resumes = offers.session_capabilities is not None and offers.session_capabilities.resume is not None
        if saved and not saved["full"] and (resumes or offers.load_session):
            try:
                method = "session/resume" if resumes else "session/load"
                await client.ask(method, schema.LoadSessionResponse, sessionId=saved["id"], **where)
            except RequestError as error:
                if error.code in (_SIGN_IN, *_BUSY):
                    raise
                log.warning(
                    "Session %r starts afresh: %s cannot resume it: %s", self.wake.session, self.name, error
                )
            else:
                usd, tokens = _Total(**saved["usd"]), _Total(**saved["tokens"])
                self.session = _Session(saved["id"], usd.resumed(), tokens.resumed())
                return
        self.session.id = (await client.ask("session/new", schema.NewSessionResponse, **where)).session_id
        await self._save()

    def _mcp_servers(self) -> list[dict[str, Any]]:
        if not self.agent.tool or self.wake.shape is Shape.SCOUT:  # a scout cannot write the store
            return []
        env = {"WAKEFUL_KEY": self.wake.key, "WAKEFUL_STORE": self.agent.store}
        return [
            {
                "name": "wakeful",
                "command": sys.executable,
                "args": [*_MCP, f"--session={self.wake.session}", f"--tz={self.wake.tz}"],
                "env": [{"name": name, "value": value} for name, value in env.items()],
            }
        ]

    async def _prompt(self, client: Client) -> str:
        client.allowed, client.stopping, client.on_update = self.agent.allow, self._stopping, self._on_update
        self.client, prompt = client, [{"type": "text", "text": self.wake.prompt}]
        done = await client.ask(
            "session/prompt", schema.PromptResponse, sessionId=self.session.id, prompt=prompt
        )
        self.ended, client.allowed = True, ()
        return done.stop_reason

    async def _leave(self, client: Client, offers: schema.AgentCapabilities) -> None:
        deletes = offers.session_capabilities is not None and offers.session_capabilities.delete is not None
        with suppress(RequestError, AgentFailed):  # the turn is over, whatever comes of this
            if deletes and self.wake.target is Target.SPAWN:
                await client.ask("session/delete", schema.DeleteSessionResponse, sessionId=self.session.id)
            await client.hang_up()

    async def _on_update(self, update: object) -> None:
        if isinstance(update, schema.AgentMessageChunk) and isinstance(
            update.content, schema.TextContentBlock
        ):
            if update.message_id and update.message_id != self.message_id:
                self.reply, self.message_id = "", update.message_id
            if len(self.reply) <= MAX_REPLY:
                self.reply += update.content.text
        elif isinstance(update, schema.ToolCallStart):
            self.started, self.reply = True, ""  # what it said on the way is not its reply
            if not self.step_booked:  # so that steps bound an agent that reports no cost
                await self._spend(None, 0)
            self.step_booked = False
        elif isinstance(update, schema.UsageUpdate):
            session, cost, counted = self.session, update.cost, update.cumulative_usage
            session.full = 0 < update.size * FULL <= update.used
            total = cost.amount if cost and cost.currency.upper() == "USD" else 0
            usd = session.usd.increase(total)
            tokens = session.tokens.increase(counted.total_tokens) if counted else 0
            if usd or tokens:
                self.started = self.step_booked = True
                await self._spend(usd if 0 < total < math.inf else None, tokens)

    async def _spend(self, usd: float | None, tokens: float) -> None:
        """Dollars come from a running total, so they cover all the tokens so far."""
        with anyio.CancelScope(shield=True), suppress(OverBudget):  # booked, and the interrupt is under way
            await self.wake.spend(usd=usd, tokens=int(tokens) or None, covers_earlier=True)

    async def _end_of_turn(self, *, whole: bool) -> None:
        usd, tokens = (self.session.usd.unbooked(), self.session.tokens.unbooked()) if whole else (0, 0)
        if usd or tokens:
            await self._spend(usd if self.session.usd.seen else None, tokens)
        try:
            await self._save()
        except OSError:  # the reply was paid for, and is still returned
            log.exception("The totals of session %r could not be saved", self.wake.session)

    async def _save(self) -> None:
        if self.wake.target is not Target.SPAWN:
            await self.files.write(self.wake.session, asdict(self.session))

    def _failure(self, error: RequestError) -> Exception:
        said = f"{self.name} answered: {error}" + (f" ({error.data})" if error.data else "")
        idle = not (self.started or self.reply)
        if error.code in _BUSY and idle:
            return RetryLater(DEFAULT_WAIT, said)
        hint = ". Run it once by hand and sign in, or put its key in the environment."
        return AgentFailed(
            said + (hint if error.code == _SIGN_IN else ""), spent_nothing=idle and error.code in _REFUSED
        )
