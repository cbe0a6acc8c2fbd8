"""What the adapters remember of a session, through the providers' own clients."""

import json
import logging
from typing import Annotated, TypedDict

import pytest
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage, SystemMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph, add_messages

from tests.adapters.agents.clients import on
from tests.adapters.agents.mock_answers import Failure, Reply
from tests.adapters.agents.waking import wake
from wakeful import Every, Schedule, open_scheduler
from wakeful.adapters.agents.history import fitting
from wakeful.adapters.agents.langgraph import LangGraphAgent
from wakeful.testing import VirtualClock

THREAD = {"configurable": {"thread_id": "ops"}}
TOO_LONG = {
    "responses": Failure(400, "Your input exceeds the context window.", code="context_length_exceeded"),
    "chat": Failure(400, "This model's maximum context length is 32768.", code="context_length_exceeded"),
    "anthropic": Failure(400, "prompt is too long: 40000 tokens > 32768 maximum"),
    "gemini": Failure(400, "The input token count exceeds the maximum number of tokens allowed (32768)."),
}
EXPIRED = Failure(404, "Item with id 'rs_0123' not found.")
BAD_BLOCK = Failure(400, "messages.1.content.0: Invalid `signature` in `thinking` block")

each_framework = on("pydantic-ai/anthropic", "openai-agents/responses", "langgraph/chat")
one_loop = pytest.mark.parametrize("anyio_backend", ["asyncio"])
pytestmark = pytest.mark.usefixtures("anyio_backend")


class Archive(dict):
    async def load(self, session):
        return self.get(session, [])

    async def append(self, session, messages):
        self.setdefault(session, []).extend(messages)


async def work() -> str:
    """Does some work."""
    return "worked"


def serve(agent):
    return open_scheduler(":memory:", agent, clock=VirtualClock(patience=30))


def given(provider, role="user"):
    """The last line of each thing that `role` says in the latest request."""
    return [text.splitlines()[-1] for who, text in provider.requests[-1].said if who == role]


def each_place(test):
    """Runs a test on each adapter's files, on a host's own store, and on a checkpointer's thread."""
    cases = [
        ("pydantic-ai/anthropic", "state"),
        ("openai-agents/responses", "state"),
        ("langgraph/chat", "state"),
        ("pydantic-ai/chat", "history"),
        ("langgraph/anthropic", "checkpointer"),
    ]
    return pytest.mark.parametrize(("pair", "place"), cases, indirect=True)(test)


@pytest.fixture
def place(request):
    return {
        "state": {},
        "history": {"history": Archive()},
        "checkpointer": {"checkpointer": InMemorySaver()},
    }[request.param]


def stored(pair, place):
    """All that is kept, old checkpoints too."""
    if "checkpointer" in place:
        return repr([each.checkpoint for each in place["checkpointer"].list(None)])
    return repr(place.get("history")) + "".join(path.read_text() for path in pair.state.glob("*"))


@one_loop
@each_place
async def test_a_silent_wake_leaves_no_trace_even_if_it_called_a_tool(pair, place, provider):
    agent = pair.agent(work, **place)
    async with serve(agent) as scheduler:
        provider.script = ["[SILENT]", "[SILENT]", Reply(call="work"), "**HEARTBEAT_OK**"]
        await agent.chat(scheduler, "ops", "Say nothing")
        before = stored(pair, place)
        assert [(await wake(scheduler, "Anything?")).outcome for _ in range(2)] == ["silent"] * 2
        assert stored(pair, place) == before
        await agent.chat(scheduler, "ops", "Hello")
    assert given(provider) == ["Say nothing", "Hello"]


@one_loop
@each_place
async def test_a_frequent_routine_pushes_out_neither_the_user_nor_a_rare_one(pair, place, provider):
    agent = pair.agent(history_turns=4, **place)
    async with serve(agent) as scheduler:
        await agent.chat(scheduler, "ops", "I am Ada")
        provider.script = ["1. Flaky test, 2. Stale branch"]
        await wake(scheduler, "Digest", name="digest")
        provider.respond = lambda request: "Up"
        await scheduler.add(Schedule(Every("1m"), "Ping", session="ops"))
        await scheduler.clock.advance("7m")
        await agent.chat(scheduler, "ops", "Tell me about the second item")
    assert given(provider) == ["I am Ada", "Digest", "Ping", "Ping", "Ping", "Tell me about the second item"]
    assert given(provider, "assistant")[1] == "1. Flaky test, 2. Stale branch"


@one_loop
@each_place
async def test_a_wake_that_fails_night_after_night_is_noted_once(pair, place, provider):
    provider.respond = lambda request: Failure(401) if request.said[-1][0] == "result" else Reply(call="work")
    agent = pair.agent(work, **place)
    async with serve(agent) as scheduler:
        await scheduler.add(Schedule(Every("1d"), "Work", session="ops"))
        await scheduler.clock.advance("1d")
        before = stored(pair, place)
        await scheduler.clock.advance("2d")
        assert [run.outcome for run in await scheduler.runs()] == ["failed"] * 3
    assert stored(pair, place) == before
    assert "may have taken effect: work(" in given(provider, "assistant")[0]


@one_loop
async def test_no_id_thinking_or_signature_of_an_earlier_turn_is_kept_or_sent(pair, provider):
    provider.script = [Reply(call="work", thinking=True), Reply("Found it", thinking=True, searches=1)]
    async with serve(pair.agent(work)) as scheduler:
        assert [(await wake(scheduler, text)).outcome for text in ("Look", "Again")] == ["ok", "ok"]
    assert [role for role, _ in provider.requests[-1].said] == ["user", "call", "result", "assistant", "user"]
    assert given(provider, "assistant") == ["Found it"]
    sent = json.dumps(provider.requests[-1].items)
    for mark in ('"rs_', '"ws_', '"fc_', '"msg_', '"thinking"', "c2lnbmVk", "srvtoolu_"):
        assert mark not in sent
        assert mark not in stored(pair, {})


@one_loop
@on("openai-agents/responses")
async def test_what_an_older_version_or_the_host_stored_is_sent_without_its_ids(pair, provider):
    part = {"type": "output_text", "text": "Hi", "annotations": []}
    archive = Archive(
        ops=[
            {"role": "user", "content": "Hello"},
            {"type": "reasoning", "id": "rs_1", "summary": []},
            {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed", "content": [part]},
            {"role": "user", "content": '[Scheduled wake "beat", due 2031-01-01 00:00:00 UTC.]\n\nAnything?'},
            {"role": "assistant", "content": "[SILENT]"},
        ]
    )
    async with serve(pair.agent(history=archive)) as scheduler:
        await wake(scheduler, "Again")
    assert provider.requests[0].items[:-1] == [
        {"role": "user", "content": "Hello"},
        {"role": "assistant", "content": "Hi"},
    ]


def context_of(chars, reply):
    return lambda request: TOO_LONG[request.api] if len(json.dumps(request.items)) > chars else reply


@one_loop
@on("pydantic-ai/responses", "pydantic-ai/gemini", "openai-agents/chat", "langgraph/anthropic")
async def test_long_replies_in_a_small_context_go_on_with_less_history(pair, provider):
    provider.respond = context_of(32_768 * 4, "word " * 3000)
    agent = pair.agent()
    async with serve(agent) as scheduler:
        provider.script = ["Hello"]
        await agent.chat(scheduler, "ops", "I am Ada")
        await scheduler.add(Schedule(Every("1m"), "Report", session="ops"))
        await scheduler.clock.advance("12m")
        runs = await scheduler.runs()
    assert [run.outcome for run in runs] == ["ok"] * 12
    assert len(provider.requests) - len(provider.paid) == 2  # the whole and the plain, in one wake only
    assert given(provider) == ["I am Ada", *["Report"] * 5]
    assert "7 of its 12 turns were left out" in runs[0].reason
    assert stored(pair, {}).count("word " * 3000) == 12


@each_place
async def test_a_chat_recovers_too_and_nothing_stored_is_lost(pair, place, provider, caplog):
    provider.respond = context_of(10_000, "word " * 800)
    agent = pair.agent(**place)
    async with serve(agent) as scheduler:
        for number in range(5):
            await agent.chat(scheduler, "ops", f"Question {number}")
    assert given(provider) == ["Question 3", "Question 4"]
    assert [record.levelno for record in caplog.records if "left out" in record.message] == [logging.WARNING]
    provider.respond = lambda request: "Fine"
    async with serve(pair.agent(**place)) as scheduler:
        await wake(scheduler, "After a restart")
    assert given(provider) == [*(f"Question {number}" for number in range(5)), "After a restart"]


@one_loop
@each_place
async def test_a_history_whose_tool_calls_are_rejected_is_given_as_text(pair, place, provider, monkeypatch):
    monkeypatch.setattr(fitting, "TURNS_REMEMBERED", 2)
    provider.script = [Reply(call="work"), "Worked"]
    provider.respond = lambda request: BAD_BLOCK if ("call", "work") in request.said else "Fine"
    async with serve(pair.agent(work, **place)) as scheduler:
        runs = [await wake(scheduler, text) for text in ("One", "Two", "Three")]
        assert len(provider.requests) - len(provider.paid) == 1
        assert given(provider, "assistant") == ["Worked", "Fine"]
        provider.respond = lambda request: "Fine"
        await wake(scheduler, "Four")
    assert [(run.outcome, run.reason) for run in runs] == [("ok", None)] * 3
    assert given(provider, "call") == ["work"]  # in time, the whole history is tried again


@one_loop
@each_framework
async def test_a_turn_that_is_rejected_even_as_text_is_left_out_and_later_ones_are_not(pair, provider):
    provider.script = ["Poison"]
    provider.respond = lambda request: BAD_BLOCK if ("assistant", "Poison") in request.said else "Fine"
    async with serve(pair.agent()) as scheduler:
        runs = [await wake(scheduler, text) for text in ("One", "Two", "Three")]
    assert [run.outcome for run in runs] == ["ok"] * 3
    assert given(provider) == ["Two", "Three"]
    assert len(provider.requests) - len(provider.paid) == 2


@one_loop
@each_place
async def test_a_prompt_that_is_too_long_by_itself_costs_the_session_nothing(pair, place, provider):
    provider.respond = context_of(10_000, "Fine")
    async with serve(pair.agent(**place)) as scheduler:
        await wake(scheduler, "One")
        before = stored(pair, place)
        run = await wake(scheduler, "x" * 11_000)
        assert (run.outcome, run.usd, stored(pair, place)) == ("failed", 0, before)
        await wake(scheduler, "Two")
    assert given(provider) == ["One", "Two"]


@one_loop
@each_framework
async def test_after_an_overflow_in_mid_turn_the_next_wake_has_more_room(pair, provider):
    async def read() -> str:
        """Reads a long page."""
        return "page " * 4000

    provider.script = ["word " * 3000] * 3
    small = context_of(60_000, "Read it")
    provider.respond = lambda request: (
        small(request) if request.said[-1][0] == "result" else Reply(call="read")
    )
    async with serve(pair.agent(read)) as scheduler:
        await scheduler.add(Schedule(Every("1m"), "Report", session="ops"))
        await scheduler.clock.advance("7m")
        outcomes = [run.outcome for run in reversed(await scheduler.runs())]
    assert outcomes == ["ok", "ok", "ok", "failed", "ok", "ok", "ok"]


@one_loop
@on("langgraph/responses")
async def test_a_thread_with_expired_ids_in_the_hosts_own_turns_recovers_and_keeps_them(pair, provider):
    agent = pair.agent(checkpointer=InMemorySaver())
    provider.script = [Reply("Hi", thinking=True)]
    provider.respond = lambda request: EXPIRED if "rs_" in json.dumps(request.items) else "Fine"
    asked = [SystemMessage("Be brief."), HumanMessage("Hello")]
    own = (await agent.graph([]).ainvoke({"messages": asked}, THREAD))["messages"]
    async with serve(agent) as scheduler:
        assert (await wake(scheduler, "Again")).outcome == "ok"
    assert given(provider) == ["Hello", "Again"] and "Be brief." in json.dumps(provider.requests[-1].body)
    assert (await agent.messages("ops"))[:3] == own
    assert (await agent.graph([]).aget_state(THREAD)).next == ()


@one_loop
@on("langgraph/anthropic")
async def test_dropping_a_wake_from_a_thread_takes_the_thinking_of_later_turns_with_it(pair, provider):
    agent = pair.agent(checkpointer=InMemorySaver(), history_turns=1)
    provider.respond = lambda request: Reply(thinking=True)
    async with serve(agent) as scheduler:
        await wake(scheduler, "One")
        await agent.graph([]).ainvoke({"messages": [HumanMessage("Mine")]}, THREAD)
        await wake(scheduler, "Two")
    await agent.graph([]).ainvoke({"messages": [HumanMessage("Mine too")]}, THREAD)
    assert given(provider) == ["Mine", "Two", "Mine too"]
    assert "thinking" not in json.dumps(provider.requests[-1].items)


class Watching(TypedDict):
    messages: Annotated[list, add_messages]
    seen: int


def graph_of(node):
    return StateGraph(Watching).add_node("node", node).add_edge(START, "node").compile(InMemorySaver())


async def test_a_silent_wake_keeps_what_it_changed_in_the_rest_of_a_threads_state():
    graph = graph_of(
        lambda state: {"messages": [AIMessage("[SILENT]")], "seen": min(state.get("seen", 0) + 1, 2)}
    )
    async with serve(LangGraphAgent(graph)) as scheduler:
        for _ in range(2):
            await wake(scheduler, "Anything?")
        state = graph.get_state(THREAD)
        await wake(scheduler, "Anything?")
    assert state.values == {"messages": [], "seen": 2}
    assert graph.get_state(THREAD).config == state.config  # the third changed nothing


@one_loop
async def test_a_graphs_own_trimming_of_its_thread_stands_after_a_silent_wake():
    def trim(state):
        return {
            "messages": [*(RemoveMessage(each.id) for each in state["messages"][:2]), AIMessage("[SILENT]")]
        }

    graph = graph_of(trim)
    said = [HumanMessage("Old"), AIMessage("Yes"), HumanMessage("New"), AIMessage("No")]
    graph.update_state(THREAD, {"messages": said}, as_node="node")
    async with serve(agent := LangGraphAgent(graph)) as scheduler:
        await wake(scheduler, "Anything?")
    assert [message.text for message in await agent.messages("ops")] == ["New", "No"]


@one_loop
async def test_a_prompt_that_a_graph_adds_in_a_wake_does_not_pass_for_the_users():
    graph = graph_of(
        lambda state: {"messages": [AIMessage("Draft"), HumanMessage("Shorter"), AIMessage("Done")]}
    )
    async with serve(agent := LangGraphAgent(graph)) as scheduler:
        await wake(scheduler, "Write")
    kept = await agent.messages("ops")
    assert [message.text.splitlines()[-1] for message in kept] == ["Write", "Done"]
    assert all(message.id for message in kept)  # or the graph could not remove them
