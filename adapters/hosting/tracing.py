"""An OpenTelemetry span for each call to the agent, where the host has set up a tracer provider."""

import sys

from ...kernel.model.budget import NANOS
from ...kernel.model.snapshots import Outcome
from ...kernel.model.wake import Agent, Result, RetryLater, Step, Wake


def traced(agent: Agent) -> Agent:
    """The agent itself if there is no provider. Spans hold ids and spend, never a prompt or a reply."""
    if "opentelemetry.trace" not in sys.modules:
        return agent
    from opentelemetry import context, trace

    provider = trace.get_tracer_provider()
    if isinstance(provider, trace.ProxyTracerProvider | trace.NoOpTracerProvider):
        return agent
    tracer = provider.get_tracer("wakeful")

    async def run(wake: Wake) -> str | Result | None:
        # An empty context, or every run would be a child of the span in which the scheduler was opened.
        with tracer.start_as_current_span(
            "wakeful.run",
            context.Context(),
            trace.SpanKind.CONSUMER,
            _attributes(wake),
            record_exception=False,
            set_status_on_exception=False,
        ) as span:
            meter, spent = wake.meter, dict[str, int]()

            async def metered(step: Step) -> None:
                for name, amount in (("usd", step.usd), ("tokens", step.tokens), ("steps", step.steps)):
                    if amount is not None:
                        total = spent[name] = spent.get(name, 0) + amount
                        if span.is_recording():
                            span.set_attribute(f"wakeful.{name}", total / NANOS if name == "usd" else total)
                if meter is not None:
                    await meter(step)

            wake.meter = metered
            try:
                reply = await agent(wake)
            except RetryLater as later:
                span.set_attribute("wakeful.retry_after", later.after)
                raise
            except Exception as error:
                span.record_exception(error)
                span.set_status(trace.StatusCode.ERROR, type(error).__name__)
                raise
            except BaseException:
                span.set_status(trace.StatusCode.ERROR, "interrupted")
                raise
            if isinstance(reply, Result) and reply.outcome == Outcome.FAILED:
                span.set_status(trace.StatusCode.ERROR, "the agent said that it failed")
            return reply

    return run


def _attributes(wake: Wake) -> dict[str, str | int]:
    known: dict[str, str | int | None] = {
        "series_id": wake.series_id,
        "name": wake.name,
        "key": wake.key,
        "due_at": wake.due_at.isoformat(),
        "attempt": wake.attempt,
        "session": wake.session,
        "owner": wake.owner,
        "mission": wake.mission,
    }
    return {f"wakeful.{name}": value for name, value in known.items() if value is not None}
