import pytest

from tests.adapters.agents.mock_answers import Reply
from tests.adapters.agents.waking import wake
from wakeful import open_scheduler
from wakeful.actors.virtual_clock import VirtualClock


async def work() -> str:
    """Does some work."""
    return "worked"


@pytest.mark.parametrize("stream", [False, True])
async def test_a_turn_with_a_tool_call_is_booked_at_list_prices(pair, provider, stream):
    pair.stream = stream
    provider.script = [Reply(call="work", thinking=True), Reply("All done.", cache_read=4000)]
    async with open_scheduler(":memory:", pair.agent(work), clock=VirtualClock(patience=30)) as scheduler:
        run = await wake(scheduler, "hello")
    assert (run.reason, run.reply, run.usd) == (None, "All done.", pytest.approx(provider.usd, rel=0.01))
    assert [role for role, _ in provider.requests[-1].said] == ["user", "call", "result"]
