"""An ACP agent that counts the turns of its session. It uses no SDK, so that it starts in moments."""

import json
import os
import sys
from pathlib import Path

folder = Path(sys.argv[1])


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def update(session, kind, **fields):
    send(method="session/update", params={"sessionId": session, "update": {"sessionUpdate": kind, **fields}})


for line in sys.stdin:
    request, result = json.loads(line), {}
    if request["method"] == "initialize":
        result = {"protocolVersion": 1, "agentCapabilities": {"loadSession": True}}
    elif request["method"] == "session/new":
        result = {"sessionId": os.urandom(4).hex()}
        (folder / result["sessionId"]).write_text("0")
    else:
        session = request["params"]["sessionId"]
        turns = int((folder / session).read_text())
        if request["method"] == "session/prompt":
            turns, result = turns + 1, {"stopReason": "end_turn"}
            (folder / session).write_text(str(turns))
        for turn in [turns] if result else range(1, turns + 1):  # loading replays them all
            update(session, "agent_message_chunk", content={"type": "text", "text": f"turn {turn}"})
            update(
                session, "usage_update", used=turn, size=100, cost={"amount": turn / 100, "currency": "USD"}
            )
    send(id=request["id"], result=result)
