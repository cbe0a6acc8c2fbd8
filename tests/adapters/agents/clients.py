"""Each adapter on each real provider client that its framework can use, pointed at the mock provider."""

import functools
import ssl
from dataclasses import dataclass

import agents
import anthropic
import openai
import pydantic_ai
import pytest
from google import genai
from langchain_anthropic import ChatAnthropic
from langchain_core.tools import tool as langchain_tool
from langchain_google_genai import ChatGoogleGenerativeAI
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.models.google import GoogleModel
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
from pydantic_ai.providers.anthropic import AnthropicProvider
from pydantic_ai.providers.google import GoogleProvider
from pydantic_ai.providers.openai import OpenAIProvider

from tests.adapters.agents.mock_provider import MockProvider, providing
from wakeful.adapters.agents.langgraph import LangGraphAgent
from wakeful.adapters.agents.openai_agents import OpenAIAgent
from wakeful.adapters.agents.pydantic_ai import PydanticAgent

KEY = "made-up"
MODELS = {
    "responses": "gpt-4o",
    "chat": "gpt-4o",
    "anthropic": "claude-sonnet-4-6",
    "gemini": "gemini-3.5-flash-lite",
}
PAIRS = [f"{each}/{client}" for each in ("pydantic-ai", "openai-agents", "langgraph") for client in MODELS]


def on(*parts):
    """Runs a test only on the pairs whose name has one of `parts`, such as "langgraph" or "/anthropic"."""
    return pytest.mark.parametrize("pair", [p for p in PAIRS if any(x in p for x in parts)], indirect=True)


@pytest.fixture
def provider(monkeypatch):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.setattr(ssl, "create_default_context", _unused_tls)
    with providing() as provider:
        yield provider


@functools.cache
def _unused_tls(*_, **__):
    """Every client loads the root certificates, which takes longer than a test."""
    return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


@pytest.fixture(params=PAIRS)
def pair(request, provider, tmp_path):
    return Pair(*request.param.split("/"), provider, tmp_path / "sessions")


@dataclass
class Pair:
    framework: str
    client: str
    provider: MockProvider
    state: object
    sdk_retries: int = 0
    stream: bool = False  # the OpenAI Agents SDK does not stream in a wake

    @property
    def api(self):
        """The Agents SDK reaches Anthropic and Gemini through their endpoints for chat completions."""
        return "chat" if self.framework == "openai-agents" and self.client != "responses" else self.client

    def agent(self, *tools, model=None, checkpointer=None, **settings):
        """The adapter, around an agent with these functions as tools. `model` is a name or a model."""
        if model is None or isinstance(model, str):
            model = self.model(model)
        if checkpointer is None and "history" not in settings:
            settings.setdefault("state", self.state)
        if self.framework == "pydantic-ai":
            if self.stream:
                settings.setdefault("options", {"event_stream_handler": _read_events})
            return PydanticAgent(pydantic_ai.Agent(model, tools=tools), **settings)
        if self.framework == "openai-agents":
            own = agents.Agent("test", model=model, tools=[agents.function_tool(tool) for tool in tools])
            return OpenAIAgent(own, **settings)
        own = [langchain_tool(tool) for tool in tools]
        return LangGraphAgent(lambda more: graph_around(model, [*own, *more], checkpointer), **settings)

    def model(self, name=None):
        """The framework's own model object."""
        name, url, retries = name or MODELS[self.client], self.provider.url, self.sdk_retries
        common = {"base_url": url, "api_key": KEY, "max_retries": retries}
        if self.framework == "langgraph":
            common |= {"model": name, "streaming": self.stream}
            if self.client == "anthropic":
                return ChatAnthropic(max_tokens=1024, **common)
            if self.client == "gemini":
                return ChatGoogleGenerativeAI(**common | {"max_retries": retries + 1})  # it counts attempts
            return ChatOpenAI(use_responses_api=self.client == "responses", stream_usage=True, **common)
        if self.framework == "openai-agents":
            kind = (
                agents.OpenAIResponsesModel if self.api == "responses" else agents.OpenAIChatCompletionsModel
            )
            return kind(name, openai.AsyncOpenAI(**common))
        if self.client == "anthropic":
            client = anthropic.AsyncAnthropic(**common)
            return AnthropicModel(name, provider=AnthropicProvider(anthropic_client=client))
        if self.client == "gemini":
            options = {"base_url": url, "retry_options": {"attempts": retries + 1}}
            client = genai.Client(api_key=KEY, http_options=options)
            return GoogleModel(name, provider=GoogleProvider(client=client))
        kind = OpenAIResponsesModel if self.client == "responses" else OpenAIChatModel
        return kind(name, provider=OpenAIProvider(openai_client=openai.AsyncOpenAI(**common)))


async def _read_events(context, events):
    async for _ in events:
        pass


def graph_around(model, tools, checkpointer=None):
    bound = model.bind_tools(tools) if tools else model

    async def think(state):
        return {"messages": [await bound.ainvoke(state["messages"])]}

    graph = StateGraph(MessagesState).add_node("model", think).add_node("tools", ToolNode(tools))
    graph.add_edge(START, "model").add_edge("tools", "model")
    return graph.add_conditional_edges("model", tools_condition).compile(checkpointer)
