"""A LangGraph agent sets itself a reminder, and is woken by it. Needs the langgraph extra, and no key."""

from tempfile import TemporaryDirectory

import anyio
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

from wakeful import open_scheduler
from wakeful.adapters.agents.langgraph import LangGraphAgent
from wakeful.adapters.agents.pricing import Price

REMINDER = {"action": "create", "task": "Tell the user to stretch.", "wake_in_minutes": 0.02}
USAGE = {"input_tokens": 500, "output_tokens": 20, "total_tokens": 520}
ANSWERS = [
    AIMessage("", tool_calls=[{"name": "schedule", "args": REMINDER, "id": "1"}]),
    AIMessage("I will."),
    AIMessage("Time to stretch.", usage_metadata=USAGE),
]
offline = GenericFakeChatModel(messages=iter(ANSWERS))


def build(tools):
    """Yours goes here. A real model needs `model.bind_tools(tools)`."""

    async def think(state: MessagesState):
        return {"messages": [await offline.ainvoke(state["messages"])]}

    graph = StateGraph(MessagesState).add_node(think).add_node("tools", ToolNode(tools))
    graph.add_edge(START, "think").add_conditional_edges("think", tools_condition).add_edge("tools", "think")
    return graph.compile()


async def main(folder: str) -> None:
    agent = LangGraphAgent(build, state=f"{folder}/sessions", tool=True, prices=Price(3, 15))
    async with open_scheduler(f"{folder}/schedules.db", agent) as scheduler, scheduler.events() as events:
        print(await agent.chat(scheduler, "ada", "Remind me in a second to stretch."))
        async for event in events:
            if event.kind == "ended" and event.run:
                print(f"{event.run.outcome}: {event.run.reply} (${event.run.usd})")
                return


if __name__ == "__main__":
    with TemporaryDirectory() as temporary:
        anyio.run(main, temporary)
