"""An agent on the ACP SDK that obeys the last line of its prompt. Usage: acp_peer.py FOLDER [TRAIT...]"""

import asyncio
import json
import os
import signal
import sys
from pathlib import Path

import acp
from acp import schema

folder, traits = Path(sys.argv[1]), sys.argv[2:]


def note(event):
    with open(folder / "events", "a") as file:
        print(event, file=file)


class Peer:
    def on_connect(self, client):
        self.client, self.cancelled = client, asyncio.Event()

    async def initialize(self, protocol_version, **_):
        offers = {name: {} for name in ("resume", "delete") if name in traits}
        capabilities = schema.AgentCapabilities(load_session="load" in traits, session_capabilities=offers)
        return acp.InitializeResponse(protocol_version=protocol_version, agent_capabilities=capabilities)

    async def new_session(self, mcp_servers=(), **_):
        if "signed-out" in traits:
            raise acp.RequestError.auth_required()
        self.id, self.state, self.servers = os.urandom(4).hex(), {"heard": [], "cost": 0}, mcp_servers
        self.save()
        return acp.NewSessionResponse(session_id=self.id)

    async def resume_session(self, session_id, **_):
        if not (path := folder / f"{session_id}.session").exists():
            raise acp.RequestError.session_not_found(session_id)
        self.id, self.state = session_id, json.loads(path.read_text())
        if "recounts" in traits:
            self.state["cost"] = 0
        return schema.ResumeSessionResponse()

    async def load_session(self, session_id, **_):
        await self.resume_session(session_id)
        await self.say("an old reply")
        await self.charge(0)
        return acp.LoadSessionResponse()

    async def delete_session(self, session_id, **_):
        (folder / f"{session_id}.session").unlink()

    async def cancel(self, session_id, **_):
        note("cancel")
        self.cancelled.set()

    async def prompt(self, prompt, **_):
        order = prompt[0].text.splitlines()[-1]
        verb, _, rest = order.partition(" ")
        self.state["heard"].append(order)
        self.save()
        if verb == "busy":
            raise acp.RequestError.overloaded()
        if verb == "die":
            print("out of memory", file=sys.stderr, flush=True)
            os._exit(3)
        if verb == "resist":
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            note(f"pid {os.getpid()}")
            await asyncio.Event().wait()
        while verb == "loop":
            await self.client.session_update(
                self.id, schema.ToolCallStart(tool_call_id="call", title="work", kind="read")
            )
            await self.charge(float(rest))
            if await self.ask("read") != "yes":
                await self.cancelled.wait()
                return acp.PromptResponse(stop_reason="cancelled")
            note("worked")
        if verb == "ask":
            await self.say("Let me see.")
            await self.client.session_update(
                self.id, schema.ToolCallStart(tool_call_id="call", title="work", kind="edit")
            )
            await self.say(" ".join([await self.ask(kind) for kind in ("read", "execute", None)]))
        elif verb == "count":  # tokens first, and their cost at the end
            for tokens, cost in ((1000, None), (3000, schema.Cost(amount=0.25, currency="USD"))):
                counted = {"totalTokens": tokens, "inputTokens": tokens, "outputTokens": 0}
                update = schema.UsageUpdate(
                    session_update="usage_update", used=1, size=100, cost=cost, cumulative_usage=counted
                )
                await self.client.session_update(self.id, update)
        elif verb == "schedule":
            await self.say(await self.call_mcp(json.loads(rest)))
        else:
            await self.say("Heard: ")
            await self.say(", ".join(self.state["heard"]))
            await self.charge(0.25, used=99 if verb == "fill" else 10)
        return acp.PromptResponse(stop_reason="end_turn")

    def save(self):
        (folder / f"{self.id}.session").write_text(json.dumps(self.state))

    async def say(self, text):
        await self.client.session_update(
            self.id, schema.AgentMessageChunk(content=schema.TextContentBlock(text=text))
        )

    async def charge(self, amount, used=10):
        self.state["cost"] += amount
        self.save()
        cost = schema.Cost(amount=self.state["cost"], currency="EUR" if "euros" in traits else "USD")
        update = schema.UsageUpdate(session_update="usage_update", used=used, size=100, cost=cost)
        await self.client.session_update(self.id, update)

    async def ask(self, kind):
        kinds = {"always": "allow_always", "yes": "allow_once", "no": "reject_once"}
        options = [schema.PermissionOption(option_id=name, name=name, kind=k) for name, k in kinds.items()]
        call = schema.ToolCallUpdate(tool_call_id="call", kind=kind)
        answer = await self.client.request_permission(session_id=self.id, tool_call=call, options=options)
        return getattr(answer.outcome, "option_id", "cancelled")

    async def call_mcp(self, arguments):
        import mcp

        [server] = self.servers
        env = {variable.name: variable.value for variable in server.env}
        async with mcp.Client(
            mcp.StdioServerParameters(command=server.command, args=server.args, env=env)
        ) as client:
            return (await client.call_tool("schedule", arguments)).content[0].text


print("Welcome! This line is not JSON.", flush=True)
asyncio.run(acp.run_agent(Peer(), use_unstable_protocol=True))
