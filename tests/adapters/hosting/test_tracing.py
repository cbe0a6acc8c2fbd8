import subprocess
import sys

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from wakeful import Every, Result, RetryLater, Schedule, open_scheduler


@pytest.fixture
def spans(monkeypatch):
    """OpenTelemetry lets a process set its provider only once, so the lookup is replaced instead."""
    provider, exporter = TracerProvider(shutdown_on_exit=False), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(trace, "get_tracer_provider", lambda: provider)
    return exporter.get_finished_spans


def test_without_a_provider_the_agent_is_unchanged_and_opentelemetry_is_not_imported():
    script = """
import sys
from wakeful.adapters.hosting.tracing import traced
assert traced(print) is print and "opentelemetry" not in sys.modules
from opentelemetry import trace
assert traced(print) is print
from opentelemetry.sdk.trace import TracerProvider
trace.set_tracer_provider(TracerProvider())
assert traced(print) is not print
"""
    subprocess.run([sys.executable, "-c", script], check=True)


async def test_each_run_is_a_trace_with_its_spend_and_without_its_text(spans, clock):
    tracer = trace.get_tracer("host")

    async def agent(wake):
        with tracer.start_as_current_span("model"):
            await wake.spend(usd=0.1, tokens=5)
            await wake.spend(usd=0.2)
        return "secret reply"

    with tracer.start_as_current_span("startup"):
        async with open_scheduler(":memory:", agent, clock=clock) as scheduler:
            await scheduler.add(Schedule(Every("1h"), "secret prompt", name="hourly"))
            await clock.advance("1h")
            [run] = await scheduler.runs()
    model, span, _ = spans()
    assert (span.name, span.parent, model.parent.span_id) == ("wakeful.run", None, span.context.span_id)
    wanted = {"key": run.key, "name": "hourly", "usd": 0.3, "tokens": 5, "steps": 2}
    assert {name: span.attributes[f"wakeful.{name}"] for name in wanted} == wanted
    assert (run.usd, run.reply) == (0.3, "secret reply")
    assert "secret" not in str(dict(span.attributes))


async def test_failures_and_interrupts_are_errors_and_a_postponement_is_not(spans, clock):
    async def agent(wake):
        if wake.name == "raises":
            raise ValueError("no")
        if wake.name == "postpones":
            raise RetryLater("1d")
        if wake.name == "hangs":
            await clock.sleep("1d")
        return Result.failed("no")

    async with open_scheduler(":memory:", agent, clock=clock) as scheduler:
        names = ("raises", "postpones", "hangs", "admits")
        await scheduler.add_many(Schedule(Every("1h"), "x", name=name, timeout="1m") for name in names)
        await clock.advance("62m")
    assert {span.attributes["wakeful.name"]: span.status.description for span in spans()} == {
        "raises": "ValueError",
        "postpones": None,
        "hangs": "interrupted",
        "admits": "the agent said that it failed",
    }
