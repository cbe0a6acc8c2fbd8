"""An ACP agent that says what a JSON file tells it to. It uses no SDK, so it can say what the SDK would not.

The file maps each method to a list of messages: an update, or the answer as {"result": …} or {"error": …}.
What it is asked is added to the file of that name with `.asked` after it.
"""

import json
import sys
from pathlib import Path

script = {
    "initialize": [{"result": {"protocolVersion": 1, "agentCapabilities": {"loadSession": True}}}],
    "session/new": [{"result": {"sessionId": "one"}}],
} | json.loads(Path(sys.argv[1]).read_text())

for line in sys.stdin:
    request = json.loads(line)
    with open(f"{sys.argv[1]}.asked", "a") as asked:
        asked.write(line)
    for message in script.get(request["method"], [{"result": {}}]):
        update = {"method": "session/update", "params": {"sessionId": "one", "update": message}}
        sent = update if "sessionUpdate" in message else message | {"id": request.get("id")}
        print(json.dumps({"jsonrpc": "2.0"} | sent), flush=True)
