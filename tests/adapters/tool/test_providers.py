"""The tool as the providers' own clients send it, alone and under each framework, to a mock on loopback."""

import anthropic
import openai
import pytest
from google import genai
from jsonschema import Draft202012Validator
from pydantic_ai import Agent

from tests.adapters.agents.clients import KEY, MODELS, graph_around, on, pair, provider  # noqa: F401
from tests.adapters.agents.mock_answers import Failure, Reply
from wakeful import InvalidInput, ScheduleTool, open_scheduler
from wakeful.actors.virtual_clock import VirtualClock
from wakeful.adapters.agents import langgraph, pydantic_ai

# ruff: noqa: F811 - the imported fixtures are named as arguments

CALL = {"action": "create", "task": "Remind me to call the dentist", "wake_in_minutes": 20}
MOST_OPTIONAL, MOST_UNIONS = 24, 16  # in all of a request's strict tools, at Anthropic


@pytest.fixture
def anyio_backend():
    """The providers' clients run on asyncio alone."""
    return "asyncio"


@pytest.fixture
def tool(scheduler):
    """With every argument on offer."""
    return ScheduleTool(scheduler, session="chat", agents=["coder"])


def sent_tool(request):
    """The schema that a request carries, and whether it asks for strict mode."""
    [sent] = request.body["tools"]
    sent = sent.get("function") or sent.get("functionDeclarations", [sent])[0]
    [schema] = (value for key, value in sent.items() if key.startswith(("parameters", "input_schema")))
    return schema, bool(sent.get("strict"))


def check_limits(request, client):
    """What each provider requires of a schema, and the mock does not check."""
    schema, strict = sent_tool(request)
    properties = schema["properties"]
    optional = properties.keys() - set(schema["required"])
    unions = [each for each in properties.values() if "anyOf" in each or isinstance(each.get("type"), list)]
    for inner in (properties["triggers"]["items"], properties["backfill"]):
        assert set(inner["required"]) == inner["properties"].keys()
        assert not strict or inner["additionalProperties"] is schema["additionalProperties"] is False
    if client == "gemini":
        assert not unions and all(all(each.get("enum", ())) for each in properties.values())
        genai.types.Schema.model_validate({**schema, "additionalProperties": None})
    elif client == "anthropic":
        assert len(optional) <= MOST_OPTIONAL and len(unions) <= MOST_UNIONS
    elif strict:
        assert not optional
    return schema, strict


async def test_a_reminder_asked_for_in_chat_outlasts_an_error_and_reaches_the_user(pair, provider):
    sent = []

    async def phone(entry):
        sent.append(entry.text)

    agent, clock = (
        pair.agent(tool={"agents": ["coder"], "defaults": {"timeout": "5m"}}),
        VirtualClock(patience=30),
    )
    provider.script = [Reply(call="schedule", arguments=CALL), "Will do.", Failure(401), "Call the dentist."]
    async with open_scheduler(":memory:", agent, clock=clock, notify=phone) as scheduler:
        assert await agent.chat(scheduler, "chat", "Remind me in 20 minutes") == "Will do."
        await clock.advance("1h")
        await agent.chat(scheduler, "chat", "Whom?")
        [series] = await scheduler.list()
    assert (sent, series.schedule.timeout.seconds) == (["Call the dentist."], 300)
    assert sum("Call the dentist." in text for _, text in provider.requests[-1].said) == 1
    schema, strict = check_limits(provider.requests[0], pair.client)
    assert (schema["required"], strict) == (["action"], False)


@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize("client", MODELS)
async def test_each_client_takes_the_schema_as_the_manual_gives_it(tool, provider, client, strict):
    named, model = {"name": tool.name, "description": tool.description}, MODELS[client]
    address, messages = {"base_url": provider.url, "api_key": KEY}, [{"role": "user", "content": "Hello"}]
    for_openai = named | {"parameters": tool.strict_schema if strict else tool.schema, "strict": strict}
    provider.script = [Reply(call="schedule", arguments=CALL)]
    if client == "anthropic":
        schema = anthropic.transform_schema(tool.schema) if strict else tool.schema
        tools = [named | {"input_schema": schema, "strict": strict}]
        async with anthropic.AsyncAnthropic(**address) as api:
            answer = await api.messages.create(model=model, max_tokens=99, messages=messages, tools=tools)
        arguments = answer.content[-1].input
    elif (
        client == "gemini"
    ):  # `parameters` is the narrower of its two forms, and the one that the client checks
        declared = named | {"parameters" if strict else "parameters_json_schema": tool.schema}
        config = {"tools": [{"function_declarations": [declared]}]}
        async with genai.Client(api_key=KEY, http_options={"base_url": provider.url}).aio as api:
            answer = await api.models.generate_content(model=model, contents="Hello", config=config)
        arguments = answer.function_calls[0].args
    elif client == "chat":
        tools = [{"type": "function", "function": for_openai}]
        async with openai.AsyncOpenAI(**address) as api:
            answer = await api.chat.completions.create(model=model, messages=messages, tools=tools)
        arguments = answer.choices[0].message.tool_calls[0].function.arguments
    else:
        tools = [{"type": "function", **for_openai}]
        async with openai.AsyncOpenAI(**address) as api:
            answer = await api.responses.create(model=model, input="Hello", tools=tools)
        arguments = answer.output[-1].arguments
    schema, _ = check_limits(provider.requests[0], client)
    assert schema["properties"].keys() == tool.schema["properties"].keys()
    assert (await tool.call(arguments)).series.schedule.prompt == CALL["task"]


@on("pydantic-ai", "langgraph/responses", "langgraph/chat", "langgraph/anthropic")
async def test_a_frameworks_own_strict_mode_leaves_a_way_to_ask_for_no_more_than_is_meant(
    pair, provider, tool, scheduler
):
    unset = {"string": "n/a", "number": 0, "integer": 0, "array": []}
    unset["object"] = {"from": "", "to": "n/a", "redo": False, "code": ""}
    call = {name: unset[each["type"]] for name, each in tool.schema["properties"].items()}
    call |= {"action": "create", "task": "Check my PRs", "cron": "0 9 * * *"}
    provider.script = [Reply(call="schedule", arguments=call), "Will do."]
    if pair.framework == "pydantic-ai":
        mounted = pydantic_ai.schedule_tool(tool)
        mounted.strict = True
        await Agent(pair.model(), tools=[mounted]).run("Hello")
    else:
        model = StrictBinding(pair.model())
        await graph_around(model, [langgraph.schedule_tool(tool)]).ainvoke({"messages": [("user", "Hello")]})
    schema, strict = check_limits(provider.requests[0], pair.client)
    assert strict is (pair.client != "gemini")  # there it is a mode of the whole request
    Draft202012Validator(schema).validate(call)
    [schedule] = (series.schedule for series in await scheduler.list())
    assert (schedule.monitor, schedule.agent, schedule.max_iterations) == (None, None, None)


class StrictBinding:
    def __init__(self, model):
        self.model = model

    def bind_tools(self, tools):
        return self.model.bind_tools(tools, strict=True)


@on("/responses")
async def test_an_adapter_refuses_a_wrong_default_before_any_wake(pair):
    with pytest.raises(InvalidInput, match="Did you mean 'retries'"):
        pair.agent(tool={"defaults": {"retrys": 2}})
