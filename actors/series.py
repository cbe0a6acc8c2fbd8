"""The series actor: a task for one attempt, from its committed claim to its outcome.

Between attempts a series has no task. It is a row in the store, and commands such as pause and run now are changes
to that row. All that an actor can be told is to stop, through `interrupt`.
"""

import hashlib
import inspect
import traceback
from collections.abc import Callable, Sequence
from functools import partial
from os import PathLike
from typing import Any, Protocol

import anyio

from ..kernel.checks import label
from ..kernel.codec import lenient, storable
from ..kernel.errors import AgentFailed, OverBudget, RunEnded, SessionBusy
from ..kernel.model.budget import Budget, Limits, budget_of
from ..kernel.model.snapshots import Outcome
from ..kernel.model.wake import MAX_REPLY, Result, RetryLater, Step, Wake, findings, is_silent
from ..kernel.rules.results import Ending
from ..kernel.state.runs import CANCELLED, FAILED, OK, OVER_BUDGET, SILENT, SKIPPED, SUCCESSES, TIMED_OUT
from ..kernel.time.units import SECOND, duration_text
from .context import started_in
from .host import Host, log
from .logs import Logs, RunLog
from .outbox import Outbox
from .transactions import settle, steps
from .transactions.messages import Claim

MAX_REASON = 2000
MAX_REMARKS = 10
MAX_MONITOR_OUTPUT = 32 * 1024
SESSION_TIMEOUT = 10.0


class Supervisor(Protocol):
    """What an actor needs from the pool that runs it."""

    host: Host
    outbox: Outbox
    logs: Logs
    scheduler: object
    new_scope: type[anyio.CancelScope]

    def lapsed(self) -> bool:
        """Whether this node's lease has run out, so that it must start nothing."""

    def set_timer(self, actor: "SeriesActor", after: int) -> None:
        """Has the actor's `on_timer` called after this long, and not before."""

    def finish(self, actor: "SeriesActor", ending: Ending) -> None: ...

    def give_up(self, actor: "SeriesActor", ending: Ending) -> None:
        """Closes the run on the record, though its task is still alive."""

    async def in_thread(self, n: int, check: Callable[[], Any]) -> Any: ...

    async def if_live(self, session: str) -> str | None: ...


class SeriesActor:
    """One attempt: it runs the monitor, opens the session, calls the agent and reports how that went."""

    __slots__ = (
        "baseline",
        "called",
        "claim",
        "deadline",
        "ended",
        "in_session",
        "pool",
        "prompt",
        "remarks",
        "run_log",
        "scope",
        "stop",
        "time_up",
        "unmetered",
        "wake",
    )

    def __init__(self, pool: Supervisor, claim: Claim, wake: Wake, now: int) -> None:
        self.pool = pool
        self.claim = claim
        self.wake = wake
        self.scope: anyio.CancelScope | None = None  # until its task starts
        self.deadline = self.time_up = now + claim.spec.timeout  # its timer, and the end of the whole run
        self.stop: Ending | None = None  # what it has been told to end as
        self.baseline: str | None = None
        self.prompt: str | None = None  # for the store's transcripts
        self.run_log: RunLog | None = None
        self.remarks: tuple[str, ...] = ()
        self.called = self.in_session = self.ended = self.unmetered = False

    # The rest of `context.RunContext`.

    @property
    def key(self) -> str:
        return self.claim.key

    @property
    def session(self) -> str:
        return self.wake.session

    @property
    def store_name(self) -> str:
        return self.pool.host.store.name

    @property
    def private_folders(self) -> Sequence[str | PathLike[str]]:
        return [folder] if (folder := getattr(self.pool.host.session_states, "folder", None)) else []

    @property
    def stopping(self) -> bool:
        return self.stop is not None

    # `wake.Running`

    def log(self, text: str) -> None:
        if not self.ended:
            self.run_log = self.run_log or RunLog(self.claim)
            self.pool.logs.add(self.run_log, text)

    def remark(self, text: str, *, unmetered: bool) -> None:
        self.unmetered |= unmetered
        if (text := storable(text, MAX_REASON)) not in self.remarks:
            self.log(text)
            self.remarks = (*self.remarks[: MAX_REMARKS - 1], text)

    @property
    def time_left(self) -> float:
        return max(self.time_up - self.pool.host.clock.monotonic(), 0) / SECOND

    async def budget_left(self) -> Budget:
        left = await self.pool.outbox.request(steps.left, self.claim, None)
        if not isinstance(left, Limits):
            raise RunEnded(f"Run {self.claim.key} has ended, so stop its work.")
        return budget_of(left)

    async def run(self) -> None:
        token = started_in.set(self)
        self.wake.meter, self.wake.running, self.wake.scheduler = self._spend, self, self.pool.scheduler
        ending = None
        try:
            with (scope := self.pool.new_scope()):
                self.scope = scope
                ending = self._refusal()
                if ending is None and self.claim.spec.monitor:
                    ending = await self._monitor()
                if ending is None:
                    ending = await self._deliver()
        except GeneratorExit:
            raise
        except BaseException as error:  # even SystemExit or a stray cancellation ends only this run
            ending = self._failure(error)
        if self.stop is not None:
            ending = self._as_told(self.stop, ending)
        elif ending is None:
            ending = Ending(FAILED, "it was cancelled by its own code")
        ending.called = self.called and ending.retry_after is None
        ending.baseline, ending.prompt = self.baseline, self.prompt
        if self.remarks:
            ending.remarks, ending.unmetered = "\n".join(self.remarks), self.unmetered
        if self.in_session:
            await self._leave_session(ending)
        self.ended = True
        del self.wake  # it refers back to us, as the task does: without those, all is freed at once
        started_in.reset(token)
        self.pool.finish(self, ending)

    def interrupt(self, ending: Ending) -> None:
        """Cancels the run's scope, and gives it a short grace in which to end."""
        if self.stop is None and not self.ended:
            self.stop = ending
            if self.scope is not None:
                self.scope.cancel()
            self.pool.set_timer(self, self.pool.host.settings.interrupt_grace)

    def on_timer(self) -> None:
        spec = self.claim.spec
        if self.stop is not None:
            reason = f"{self.stop.reason}, and it ignored the interrupt"
            ending = Ending(self.stop.outcome, reason, called=self.called, prompt=self.prompt, resisting=True)
            self.pool.give_up(self, ending)
        elif self.deadline < self.time_up:
            self.interrupt(
                Ending(FAILED, f"its monitor timed out after {duration_text(spec.monitor_timeout)}")
            )
        else:
            self.interrupt(Ending(TIMED_OUT, f"it ran past its timeout of {duration_text(spec.timeout)}"))

    def _refusal(self) -> Ending | None:
        if self.pool.lapsed():
            return Ending(SKIPPED, "its node lost its lease before it started", retry_after=0, cut_short=True)
        if self.claim.spec.needs_fence and self.claim.spec.agent not in self.pool.host.fencing:
            return Ending(
                FAILED,
                "refused: a scout needs an agent that runs in a fenced child process, such as a command. "
                "Use one, or shape 'ship'.",
            )
        if not self.wake.text.strip() and self.claim.spec.calls_agent and not self.claim.is_job:
            return Ending(FAILED, "refused: it has no prompt, and its lane is not free. Give it a prompt.")
        return self.stop

    async def _monitor(self) -> Ending | None:
        """Runs the check. Returns the run's ending unless the agent is to be called."""
        claim, spec = self.claim, self.claim.spec
        if spec.monitor_timeout < spec.timeout:
            self.pool.set_timer(self, spec.monitor_timeout)
        try:
            output = _bounded((await self._check() or "").strip())
        except RetryLater:
            raise
        except Exception as error:
            raise AgentFailed(f"its monitor failed: {_described(error)}") from error
        if self.stop is not None:
            return self.stop
        self.deadline, self.baseline = self.time_up, output
        if not output and not (claim.asked and spec.calls_agent):
            return Ending(SILENT, "the monitor's output was empty")
        if output == claim.baseline and not claim.asked:
            return Ending(SILENT, "the monitor's output was unchanged")
        if not spec.calls_agent:
            return Ending(OK, reply=output)
        self.wake.findings = findings(claim.baseline, output)
        return None

    async def _check(self) -> str | None:
        host, monitor, wake = self.pool.host, self.claim.spec.monitor, self.wake
        if not isinstance(monitor, str):
            assert monitor is not None and host.run_command is not None
            return await host.run_command(monitor, wake)
        if (check := host.monitors.get(monitor)) is None:
            raise AgentFailed(f"{monitor!r} is not registered. Pass it to open_scheduler(monitors=...).")
        if inspect.iscoroutinefunction(check):
            output = check(wake)
        else:
            output = await self.pool.in_thread(self.claim.n, partial(check, wake))
        found = await output if inspect.isawaitable(output) else output
        return None if found is None else str(found)

    async def _deliver(self) -> Ending:
        host, wake = self.pool.host, self.wake
        if host.settings.keeps_transcripts:
            self.prompt = None if self.claim.is_job else wake.prompt
        elif host.sessions is not None and not self.claim.is_job:
            named = await host.sessions.begin(wake)
            self.in_session = True
            if named and named != wake.session:
                wake.session = label("session", named) or named
                await self.pool.outbox.request(settle.rename_session, self.claim, wake.session)
        if self.pool.lapsed() or self.stop is not None:
            return self._refusal() or Ending(CANCELLED)
        self.called = True
        reply = await host.agents[self.claim.spec.agent](wake)
        return Ending(OK) if reply is None else _ending_of(reply)

    async def _spend(self, step: Step) -> None:
        """Charges first and interrupts after, with no await between, so a reply in hand can still be returned."""
        if self.stop is None and not self.ended:
            reason = await self.pool.outbox.request(steps.spend, self.claim, step)
            if reason is not None:
                self.interrupt(Ending(OVER_BUDGET, reason))
            return
        with anyio.CancelScope(shield=True):
            await self.pool.outbox.request(steps.spend, self.claim, step)
        if self.stop is not None and self.stop.outcome == OVER_BUDGET:
            raise OverBudget(f"Run {self.claim.key} must stop: {self.stop.reason}. This spend was booked.")
        raise RunEnded(f"Run {self.claim.key} has ended, so stop its work. This spend was booked.")

    def _failure(self, error: BaseException) -> Ending:
        while isinstance(error, BaseExceptionGroup) and len(error.exceptions) == 1:
            error = error.exceptions[0]
        if isinstance(error, RetryLater):
            reason = storable(str(error), MAX_REASON)
            return Ending(SKIPPED, reason, retry_after=round(error.after * SECOND), postponed=self.called)
        if isinstance(error, SessionBusy):
            return Ending(SKIPPED, "its session is in another turn", retry_after=SECOND, keeps_turn=True)
        if self.stop is None and not isinstance(error, AgentFailed):
            log.warning("Run %s failed", self.claim.key, exc_info=error)
            self.log("".join(traceback.format_exception(error, limit=-10)))
        return Ending(
            FAILED, _described(error), spent_nothing=isinstance(error, AgentFailed) and error.spent_nothing
        )

    def _as_told(self, stop: Ending, own: Ending | None) -> Ending:
        """An interrupt decides the outcome, except that a reply that was paid for counts."""
        if stop.cut_short and not self.called and self.claim.spec.calls_agent:
            return Ending(
                SKIPPED, f"{stop.reason} before the agent was called", retry_after=0, cut_short=True
            )
        if own is None or own is stop or own.outcome not in SUCCESSES:
            return stop
        if stop.outcome == OVER_BUDGET:
            return own
        stop.reply = own.reply
        return stop

    async def _leave_session(self, ending: Ending) -> None:
        sessions, wake = self.pool.host.sessions, self.wake
        assert sessions is not None
        try:
            with anyio.fail_after(SESSION_TIMEOUT):
                await sessions.end(
                    wake, Outcome(ending.outcome), ending.reply, detached=ending.child == wake.session
                )
        except GeneratorExit:
            raise
        except BaseException:
            log.exception("The session store could not end the turn of run %s", wake.key)
        if self.claim.spec.spawns and ending.child is None and ending.retry_after is None:
            ending.child = await self.pool.if_live(wake.session)


def _text_of(reply: object) -> str:
    return lenient(reply) if isinstance(reply, dict | list) else str(reply)


def _ending_of(reply: object) -> Ending:
    result = reply if isinstance(reply, Result) else Result(text=_text_of(reply))
    text = None if result.text is None else storable(str(result.text), MAX_REPLY)
    if result.outcome == Outcome.FAILED:
        return Ending(FAILED, storable(text or "the agent said that it failed", MAX_REASON))
    silent = result.outcome == Outcome.SILENT or (text is not None and is_silent(text))
    return Ending(
        SILENT if silent else OK,
        reply=text if text and not text.isspace() else None,
        reported=result.reported,
        completes=result.completes,
        child=label("session", result.child),
    )


def _described(error: BaseException) -> str:
    try:
        text = str(error)
    except Exception:
        text = ""
    if not isinstance(error, AgentFailed):
        text = f"{type(error).__name__}: {text}".removesuffix(": ")
    return storable(text, MAX_REASON)


def _bounded(output: str) -> str:
    """Long output is cut, and ends in a digest so that a change in the lost part still shows."""
    kept = storable(output, MAX_MONITOR_OUTPUT)
    if len(output) <= MAX_MONITOR_OUTPUT:
        return kept
    return f"{kept} [sha256 {hashlib.sha256(output.encode(errors='replace')).hexdigest()[:16]}]"
