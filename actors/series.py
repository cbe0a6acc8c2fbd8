"""The series actor: the life of one run, from its committed claim to its outcome.

A series has a task only while it is awake. Between runs it is a row in the store, and commands such as
pause and run now are changes to that row. While it is awake, `interrupt` is its mailbox.
"""

import hashlib
import inspect
from contextvars import ContextVar
from functools import partial
from typing import TYPE_CHECKING

import anyio

from ..kernel.codec import storable
from ..kernel.errors import AgentFailed, OverBudget, RunEnded, SessionBusy
from ..kernel.firing import Ending
from ..kernel.schedule import label
from ..kernel.times import SECOND, duration_text
from ..kernel.values import Outcome
from ..kernel.wake import MAX_REPLY, Result, RetryLater, Wake, findings, is_silent
from .books import settling
from .books.claiming import Claim
from .host import log

if TYPE_CHECKING:
    from .crew import Crew

MAX_REASON = 2000
MAX_MONITOR_OUTPUT = 32 * 1024
SESSION_TIMEOUT = 10.0

_OK = Outcome.OK  # looking up an enum member costs as much as a function call

current_actor: ContextVar["SeriesActor | None"] = ContextVar("wakeful_run", default=None)


class SeriesActor:
    __slots__ = (
        "baseline",
        "called",
        "claim",
        "crew",
        "deadline",
        "ended",
        "in_session",
        "scope",
        "stop",
        "time_up",
        "wake",
    )

    def __init__(self, crew: "Crew", claim: Claim, wake: Wake, now: int) -> None:
        self.crew = crew
        self.claim = claim
        self.wake = wake
        self.scope = crew.new_scope()
        self.deadline = self.time_up = now + claim.rules.timeout  # its timer, and the end of the whole run
        self.stop: Ending | None = None  # what it has been told to end as
        self.baseline: str | None = None
        self.called = self.in_session = self.ended = False

    async def run(self) -> None:
        token = current_actor.set(self)
        self.wake.meter, self.wake.scheduler = self._spend, self.crew.scheduler
        ending = None
        with self.crew.host.clock.working():
            try:
                with self.scope:
                    ending = self._refusal()
                    if ending is None and self.claim.rules.monitor:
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
                ending = Ending(Outcome.FAILED, "it was cancelled by its own code")
            ending.called = self.called and ending.retry_after is None
            ending.baseline = self.baseline
            if self.in_session:
                await self._leave_session(ending)
        self.ended = True
        del self.wake  # it refers back to us, as the task does: without those, all is freed at once
        current_actor.reset(token)
        self.crew.finish(self, ending)

    def interrupt(self, ending: Ending) -> None:
        """Cancels the run's scope, and gives it a short grace in which to end."""
        if self.stop is None and not self.ended:
            self.stop = ending
            self.scope.cancel()
            self.crew.set_timer(self, self.crew.host.settings.interrupt_grace)

    def on_timer(self) -> None:
        rules = self.claim.rules
        if self.stop is not None:
            reason = f"{self.stop.reason}, and it ignored the interrupt"
            self.crew.give_up(self, Ending(self.stop.outcome, reason, called=self.called, resisting=True))
        elif self.deadline < self.time_up:
            self.interrupt(
                Ending(Outcome.FAILED, f"its monitor timed out after {duration_text(rules.monitor_timeout)}")
            )
        else:
            self.interrupt(
                Ending(Outcome.TIMED_OUT, f"it ran past its timeout of {duration_text(rules.timeout)}")
            )

    def _refusal(self) -> Ending | None:
        if self.crew.lapsed():
            return Ending(
                Outcome.SKIPPED, "its node lost its lease before it started", retry_after=0, cut_short=True
            )
        if self.claim.rules.needs_fence and not self.crew.host.fences:
            return Ending(
                Outcome.FAILED,
                "refused: a scout needs an agent that runs in a fenced child process, such as a command. "
                "Use one, or shape 'ship'.",
            )
        return self.stop

    async def _monitor(self) -> Ending | None:
        """Runs the check. Returns the run's ending unless the agent is to be called."""
        claim, rules = self.claim, self.claim.rules
        if rules.monitor_timeout < rules.timeout:
            self.crew.set_timer(self, rules.monitor_timeout)
        try:
            output = _bounded((await self._check() or "").strip())
        except RetryLater:
            raise
        except Exception as error:
            raise AgentFailed(f"its monitor failed: {_described(error)}") from error
        if self.stop is not None:
            return self.stop
        self.deadline, self.baseline = self.time_up, output
        if not output and not (claim.manual and rules.calls_agent):
            return Ending(Outcome.SILENT, "the monitor's output was empty")
        if output == claim.baseline and not claim.manual:
            return Ending(Outcome.SILENT, "the monitor's output was unchanged")
        if not rules.calls_agent:
            return Ending(Outcome.OK, reply=output)
        self.wake.findings = findings(claim.baseline, output)
        return None

    async def _check(self) -> str | None:
        host, monitor, wake = self.crew.host, self.claim.rules.monitor, self.wake
        if not isinstance(monitor, str):
            assert monitor is not None and host.run_command is not None
            return await host.run_command(monitor, wake)
        if (check := host.monitors.get(monitor)) is None:
            raise AgentFailed(f"{monitor!r} is not registered. Pass it to open_scheduler(monitors=...).")
        if inspect.iscoroutinefunction(check):
            output = check(wake)
        else:
            output = await self.crew.in_thread(self.claim.n, partial(check, wake))
        found = await output if inspect.isawaitable(output) else output
        return None if found is None else str(found)

    async def _deliver(self) -> Ending:
        host, wake = self.crew.host, self.wake
        if host.sessions is not None:
            named = await host.sessions.begin(wake)
            self.in_session = True
            if named and named != wake.session:
                wake.session = label("session", named) or named
                await self.crew.mailbox.request(settling.rename_child, self.claim, wake.session)
        if self.crew.lapsed() or self.stop is not None:
            return self._refusal() or Ending(Outcome.CANCELLED)
        assert host.agent is not None
        self.called = True
        reply = await host.agent(wake)
        return Ending(_OK) if reply is None else _ending_of(reply)

    async def _spend(self, usd: int | None, tokens: int | None) -> None:
        """Books first and interrupts after, with no await between, so a reply in hand can still be returned."""
        if self.stop is None and not self.ended:
            reason = await self.crew.mailbox.request(settling.spend, self.claim, (usd, tokens))
            if reason is not None:
                self.interrupt(Ending(Outcome.OVER_BUDGET, reason))
            return
        with anyio.CancelScope(shield=True):
            await self.crew.mailbox.request(settling.spend, self.claim, (usd, tokens))
        if self.stop is not None and self.stop.outcome is Outcome.OVER_BUDGET:
            raise OverBudget(f"Run {self.claim.key} must stop: {self.stop.reason}. This spend was booked.")
        raise RunEnded(f"Run {self.claim.key} has ended, so stop its work. This spend was booked.")

    def _failure(self, error: BaseException) -> Ending:
        while isinstance(error, BaseExceptionGroup) and len(error.exceptions) == 1:
            error = error.exceptions[0]
        if isinstance(error, RetryLater):
            reason = storable(str(error), MAX_REASON)
            return Ending(Outcome.SKIPPED, reason, retry_after=round(error.after * SECOND))
        if isinstance(error, SessionBusy):
            return Ending(
                Outcome.SKIPPED, "its session is in another turn", retry_after=SECOND, keeps_turn=True
            )
        if self.stop is None and not isinstance(error, AgentFailed):
            log.warning("Run %s failed", self.claim.key, exc_info=error)
        return Ending(Outcome.FAILED, _described(error))

    def _as_told(self, stop: Ending, own: Ending | None) -> Ending:
        """An interrupt decides the outcome, except that a reply that was paid for counts."""
        if stop.cut_short and not self.called and self.claim.rules.calls_agent:
            return Ending(
                Outcome.SKIPPED, f"{stop.reason} before the agent was called", retry_after=0, cut_short=True
            )
        if own is None or own is stop or own.outcome not in (Outcome.OK, Outcome.SILENT):
            return stop
        if stop.outcome is Outcome.OVER_BUDGET:
            return own
        stop.reply = own.reply
        return stop

    async def _leave_session(self, ending: Ending) -> None:
        sessions, wake = self.crew.host.sessions, self.wake
        assert sessions is not None
        try:
            with anyio.fail_after(SESSION_TIMEOUT):
                await sessions.end(wake, ending.outcome, ending.reply, detached=ending.child == wake.session)
        except GeneratorExit:
            raise
        except BaseException:
            log.exception("The session store could not end the turn of run %s", wake.key)
        if self.claim.rules.target == "spawn" and ending.child is None and ending.retry_after is None:
            ending.child = await self.crew.if_live(wake.session)


def _ending_of(reply: object) -> Ending:
    result = reply if isinstance(reply, Result) else Result(text=str(reply))
    text = None if result.text is None else storable(str(result.text), MAX_REPLY)
    if result.outcome == Outcome.FAILED:
        return Ending(Outcome.FAILED, storable(text or "the agent said that it failed", MAX_REASON))
    silent = result.outcome == Outcome.SILENT or (text is not None and is_silent(text))
    return Ending(
        Outcome.SILENT if silent else Outcome.OK,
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
