"""Wakes a coding agent that speaks the Agent Client Protocol, in a process of its own for each run."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext, suppress
from typing import Any

import anyio
import anyio.lowlevel
from attrs import Factory, asdict, define

from ...actors.context import current_run
from ...actors.host import log
from ...kernel.errors import AgentFailed, InvalidInput, shown
from ...kernel.model.erasure import Erasure
from ...kernel.model.schedule import Target
from ...kernel.model.wake import RetryLater, Wake
from ...kernel.model.workplace import allowed, kinds_in
from ..hosting.extras import missing_extra
from ..process.children import argument_list, open_child, working_folder
from ..process.environment import name_patterns
from ..process.fence import StrPath, named_paths, writable_paths
from ..process.posix import require_processes
from .answers import variables
from .coding.mounting import MountOptions, check_mountable, mcp_server, store_location, tool_flags
from .coding.recognising import instead_of_acp
from .outages import DEFAULT_WAIT, REFUSALS
from .pricing import Prices, Pricing
from .session_files import SessionFile, SessionFiles

try:
    from acp import PROTOCOL_VERSION, RequestError, schema

    from .acp_client import Client, NewSession, OpenedSession, PromptAnswer
    from .acp_updates import Listener, ToolUpdate, digest_of
    from .acp_usage import Meter, Total
except ImportError as error:
    raise missing_extra("AcpAgent", "acp") from error

START_TIMEOUT = 120.0  # seconds, as are the next four
REPLY_GRACE = 0.25  # for an agent that has spoken to end its turn, before it is told to cancel
CANCEL_GRACE = 1.5  # from an interrupt to the end of the process group
EXIT_GRACE = 2.0  # for an agent to save its session and leave
REPLAY_QUIET = 1.0  # of silence, after which a replay of history is taken to be over
FULL = 0.95  # of the context window: the agent does not compact, and the next turn would not fit

_BUSY = (-32003, -32004, 429, 503, 529)  # ACP's quota and overload, and HTTP statuses that agents pass on
_REFUSED = (-32600, -32601, -32602, *REFUSALS)  # a bad request, method or parameter

# ACP's code for "sign in". Some agents give it for every error, so its words decide.
_AMBIGUOUS = -32000
_SAYS_SIGN_IN = re.compile(
    r"authenticat|unauthori[sz]ed|\b(sign|log)(ged|ed)?.?in\b|api.?key|credential", re.I
)
_SAYS_BUSY = re.compile(r"rate.?limit|overloaded|too many requests", re.I)


class AcpAgent:
    """An agent for `open_scheduler`. docs/agents.md describes the keywords.

    A program that has an adapter of its own is run by that, since the protocol tells of cost late or never.
    """

    fences = True

    def __init__(
        self,
        command: Sequence[str],
        *,
        state: StrPath,
        allow: Iterable[str] | str | None = None,
        cwd: StrPath = ".",
        env: Mapping[str, str] | None = None,
        writable: Sequence[StrPath] = (),
        readable: Sequence[StrPath] = (),
        keep_env: Sequence[str] = (),
        store: StrPath | None = None,
        tool: bool | MountOptions | None = None,
        prices: Prices | None = None,
    ) -> None:
        require_processes()
        self.command = argument_list(command)
        self.allow = allowed(allow) or ()
        self.cwd = os.path.abspath(os.path.expanduser(cwd))
        if not os.path.isdir(self.cwd):
            raise InvalidInput("cwd", f"{self.cwd} is not a folder. Name the one that the agent works in.")
        self.env = variables(env)
        self.store = store_location(store)
        self.writable = writable_paths(writable, [self.store] if self.store else [])
        self.readable, self.keep_env = named_paths("readable", readable), name_patterns(keep_env)
        self._coding_agent = instead_of_acp(
            self.command,
            allow=allow,
            cwd=self.cwd,
            env=env,
            writable=writable,
            readable=readable,
            keep_env=keep_env,
            store=store,
            state=state,
            tool=tool,
            prices=prices,
        )
        self.tool_flags = tool_flags(tool)
        if tool and self.store is None:
            raise InvalidInput("tool", "it needs store=, a file or a database.")
        if tool:
            check_mountable()
        self.tool = self.store is not None and tool is not False
        self.pricing = Pricing(prices)
        self._files = SessionFiles(state, "acp")

    async def __call__(self, wake: Wake) -> str | None:
        if self._coding_agent is not None:
            return await self._coding_agent(wake)
        async with (
            nullcontext() if wake.target is Target.SPAWN else self._files.in_turn(wake.session) as file
        ):
            return await self._converse(_Run(self, wake, self._files, file))

    async def _converse(self, run: "_Run") -> str | None:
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
        await (self._coding_agent or self._files).forget(session)

    @property
    def place(self) -> str | None:
        return self._files.place

    async def erase(self, erasure: Erasure) -> None:
        await self._files.erase(erasure)


@define
class _Session:
    id: str | None = None  # the agent's
    usd: Total = Factory(Total)
    tokens: Total = Factory(Total)
    full: bool = False
    last_reply: str | None = None  # a digest, by which the end of a replay is known


class _Run:
    def __init__(self, agent: AcpAgent, wake: Wake, files: SessionFiles, file: SessionFile | None) -> None:
        self.agent, self.wake, self.files = agent, wake, files
        self.file = file  # a spawned run has none
        self.name = os.path.basename(agent.command[0])
        self.client: Client | None = None  # once the prompt is sent
        self.patience = anyio.CancelScope()
        self.usage: object = None  # as the answer to the prompt gave it
        self.interrupted = self.ended = False
        self._take_up(_Session())

    def _take_up(self, session: _Session) -> None:
        self.session = session
        self.heard = Listener(self.wake, session.last_reply)
        self.meter = Meter(self.wake, self.agent.pricing, session.usd, session.tokens)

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
                    await anyio.sleep(REPLY_GRACE if self.heard.reply else 0)
                    await self.client.notify("session/cancel", sessionId=self.session.id)

    def _stopping(self) -> bool:
        run = current_run()  # it knows of a ceiling before the interrupt arrives
        return self.interrupted or (run is not None and run.stopping)

    async def converse(self) -> str | None:
        agent, stop = self.agent, "cancelled"
        async with open_child(
            agent.command,
            self.wake,
            env=agent.env,
            writable=agent.writable,
            readable=agent.readable,
            keep_env=agent.keep_env,
            store=agent.store,
            cwd=agent.cwd,
        ) as child:
            client = Client(child)
            try:
                with self.patience:
                    offers = await self._initialize(client)
                    await self._choose_model(client, await self._open_session(client, offers))
                    stop = await self._prompt(client)
                    with anyio.move_on_after(EXIT_GRACE):
                        await self._leave(client, offers)
            except RequestError as error:
                raise self._failure(error) from error
            finally:
                if self.client is not None:
                    await self._end_of_turn(whole=stop == "end_turn")
                if denied := ", ".join(client.denied):
                    self.wake.remark(f"{self.name} was denied permission for tools of these kinds: {denied}.")
        reply = self.heard.reply.strip()
        if stop == "end_turn" and (reply or not (client.denied or self._stopping())):
            return reply or None
        raise AgentFailed(f"{self.name} gave no full reply (stop reason: {stop})")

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

    async def _open_session(self, client: Client, offers: schema.AgentCapabilities) -> OpenedSession:
        where = {"cwd": working_folder(self.wake, self.agent.cwd), "mcpServers": self._mcp_servers()}
        saved = {} if self.file is None else await self.files.read(self.wake.session)
        if saved and (resumed := await self._resume(client, offers, saved, where)):
            return resumed
        opened = await client.ask("session/new", NewSession, **where)
        self.session.id = opened.session_id
        await self._save()
        return opened

    async def _resume(
        self, client: Client, offers: schema.AgentCapabilities, saved: dict[str, Any], where: dict[str, Any]
    ) -> OpenedSession | None:
        """None if the session has to start afresh. The history that `session/load` replays is passed over."""
        resumes = offers.session_capabilities is not None and offers.session_capabilities.resume is not None
        afresh = f"Session {self.wake.session} starts afresh"
        if saved["full"] or not (resumes or offers.load_session):
            why = "its context was full" if saved["full"] else f"{self.name} cannot continue a conversation"
            self.wake.remark(f"{afresh}: {why}.")
            return None
        usd, tokens = Total(**saved["usd"]).resumed(), Total(**saved["tokens"]).resumed()
        self._take_up(
            _Session(saved["id"], usd, tokens, last_reply=None if resumes else saved.get("last_reply"))
        )
        client.on_update = self.heard.on_history
        try:
            method = "session/resume" if resumes else "session/load"
            opened = await client.ask(method, OpenedSession, sessionId=saved["id"], **where)
        except RequestError as error:
            if _needs_sign_in(error) or _is_busy(error):
                raise
            self.wake.remark(f"{afresh}: {self.name} cannot resume it: {error}")
            self._take_up(_Session())
            return None
        if not (resumes or self.heard.history_ended):  # some answer first, and replay afterwards
            with anyio.move_on_after(START_TIMEOUT):
                await client.pass_over_updates(quiet=REPLAY_QUIET)
        return opened

    def _mcp_servers(self) -> list[dict[str, Any]]:
        if (
            not self.agent.tool
            or (server := mcp_server(self.wake, self.agent.store, self.agent.tool_flags)) is None
        ):
            return []
        env = [{"name": name, "value": value} for name, value in server.env.items()]
        return [{"name": server.name, "command": server.command, "args": server.args, "env": env}]

    async def _choose_model(self, client: Client, opened: OpenedSession) -> None:
        wanted, self.meter.model = self.wake.model, opened.model
        if wanted in (None, opened.model):
            return
        if opened.model is None:
            self.wake.remark(f"{self.name} offers no choice of model, so it used its own and not {wanted}.")
            return
        if option := opened.model_option:
            method, choice = "session/set_config_option", {"configId": option.id, "value": wanted}
        else:
            method, choice = "session/set_model", {"modelId": wanted}
        try:
            await client.ask(method, OpenedSession, sessionId=self.session.id, **choice)
        except RequestError as error:
            raise AgentFailed(
                f"{self.name} refused the model {shown(wanted)}: {error}. Name one that it offers."
            ) from error
        self.meter.model = wanted

    async def _prompt(self, client: Client) -> str:
        client.allowed = kinds_in(self.agent.allow if self.wake.allow is None else self.wake.allow)
        client.stopping, client.on_update = self._stopping, self._on_update
        self.client, prompt = client, [{"type": "text", "text": self.wake.prompt}]
        done = await client.ask("session/prompt", PromptAnswer, sessionId=self.session.id, prompt=prompt)
        self.ended, self.usage, client.allowed = True, done.usage, ()
        return done.stop_reason

    async def _leave(self, client: Client, offers: schema.AgentCapabilities) -> None:
        deletes = offers.session_capabilities is not None and offers.session_capabilities.delete is not None
        with suppress(RequestError, AgentFailed):  # the turn is over, whatever comes of this
            if deletes and self.wake.target is Target.SPAWN:
                await client.ask("session/delete", schema.DeleteSessionResponse, sessionId=self.session.id)
            await client.hang_up()

    async def _on_update(self, update: object) -> None:
        if isinstance(update, schema.UserMessageChunk):
            self.heard.on_user_message(update)
        elif isinstance(update, schema.AgentMessageChunk):
            self.heard.on_message(update)
        elif isinstance(update, ToolUpdate) and self.heard.on_tool(update):
            await self.meter.on_tool_call()
        elif isinstance(update, schema.UsageUpdate):
            self.session.full = 0 < update.size * FULL <= update.used
            await self.meter.on_totals(update)

    async def _end_of_turn(self, *, whole: bool) -> None:
        await self.meter.close(self.usage, whole=whole)
        self.session.last_reply = digest_of(self.heard.reply)
        try:
            await self._save()
        except OSError:  # the reply was paid for, and is still returned
            log.exception("The totals of session %r could not be saved", self.wake.session)

    async def _save(self) -> None:
        if self.file is not None:
            await self.file.write(asdict(self.session))

    def _failure(self, error: RequestError) -> Exception:
        said = f"{self.name} answered: {error}" + (f" ({error.data})" if error.data else "")
        idle, sign_in = not (self.meter.has_spent or self.heard.reply), _needs_sign_in(error)
        if _is_busy(error) and idle:
            return RetryLater(DEFAULT_WAIT, said)
        hint = ". Run it once by hand and sign in, or put its key in the environment."
        return AgentFailed(said + hint * sign_in, spent_nothing=idle and (sign_in or error.code in _REFUSED))


def _needs_sign_in(error: RequestError) -> bool:
    return _says(error, _SAYS_SIGN_IN) and not _is_busy(error)


def _is_busy(error: RequestError) -> bool:
    return error.code in _BUSY or _says(error, _SAYS_BUSY)


def _says(error: RequestError, words: re.Pattern[str]) -> bool:
    return error.code == _AMBIGUOUS and words.search(f"{error} {error.data}") is not None
