"""A model on loopback that does what the last MOCK{...} in the user's text says. Fields are separated by `;`.

tag=NAME      the reply is "MOCK-REPLY NAME", and its requests have that tag
say=TEXT      another reply
http=KIND     fail with 429, 529, 503, 401, quota or limit (a subscription's usage limit), until `Mock.healed`
after=N       ... but only after N tool calls
loop=N        ask for N shell calls before replying
sh=COMMAND    the shell command (by default a different `echo` each time); implies loop=1
write=PATH    call the agent's tool for writing a file, once
sub=N         start a sub-agent, which makes N shell calls under the tag `sub`
mcp=WHEN      call the `schedule` tool once; WHEN is once or repeat
in=N out=N    tokens of each call (by default 1000 and 100)
delay=S       take this long over each answer
"""

import json
import re
import threading
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import genai_prices

from tests.coding.mock_apis import APIS, error

DIRECTIVE = re.compile(r"MOCK\{([^}]*)\}")
SHELLS = ("Bash", "bash", "exec_command", "shell_command", "shell", "run_shell_command")
# The arguments of each program's tool for starting a sub-agent.
SUB_AGENTS = {
    "invoke_agent": lambda prompt: {"agent_name": "generalist", "prompt": prompt},
    "Agent": lambda prompt: {"description": "a part", "subagent_type": "general-purpose", "prompt": prompt},
    "spawn_agent": lambda prompt: {"task_name": "part", "message": prompt},
    "task": lambda prompt: {"description": "a part", "subagent_type": "general", "prompt": prompt},
}


def read_conversation(api, body):
    """The last directive, and how many tool results have come since."""
    directive, results = {}, 0
    for item in body.get({"responses": "input", "gemini": "contents"}.get(api, "messages")) or []:
        parts = item.get("content") or item.get("parts") or []
        parts = [{"text": parts}] if isinstance(parts, str) else parts
        if item.get("role") == "tool" or str(item.get("type")).endswith("_call_output"):
            results += 1
        elif item.get("role") == "user" or item.get("type") == "agent_message":
            for part in parts:
                if part.get("type") == "tool_result" or "functionResponse" in part:
                    results += 1
                elif found := DIRECTIVE.findall(part.get("text") or part.get("encrypted_content") or ""):
                    directive = dict(pair.split("=", 1) for pair in found[-1].split(";") if "=" in pair)
                    results = 0
    return directive, results


def list_tools(body):
    """(namespace, name) of each tool on offer."""
    offered = list(body.get("tools") or [])
    for item in body.get("input") or []:
        offered += item.get("tools") or [] if isinstance(item, dict) else []
    for tool in offered:
        for inner in tool.get("functionDeclarations") or tool.get("tools") or [tool.get("function") or tool]:
            yield tool.get("name") if "tools" in tool else None, inner.get("name") or inner.get("type", "")


def choose_call(directive, results, tools):
    """(namespace, name, arguments), or None to reply."""

    def find(test):
        return next((tool for tool in tools if test(tool[1])), None)

    if "mcp" in directive and find("ToolSearch".__eq__):  # Claude Code defers MCP tools
        if not results:
            return None, "ToolSearch", {"query": "select:mcp__wakeful__schedule", "max_results": 1}
        results -= 1
    if "mcp" in directive and not results and (tool := find(lambda name: name.endswith("schedule"))):
        when = "wake_in_minutes" if directive["mcp"] == "once" else "repeat_every_minutes"
        task = f"Made by the tool. MOCK{{tag={directive.get('tag')}-child}}"
        return *tool, {"action": "create", "task": task, when: 60}
    if "sub" in directive and not results and (tool := find(SUB_AGENTS.__contains__)):
        shared = "".join(f";{name}={directive[name]}" for name in ("in", "out", "delay") if name in directive)
        prompt = f"MOCK{{tag=sub;loop={directive['sub']}{shared}}}"
        return *tool, SUB_AGENTS[tool[1]](prompt)
    if (
        "write" in directive
        and not results
        and (tool := find(lambda n: n in ("Write", "write", "write_file")))
    ):
        return *tool, {
            "filePath" if tool[1] == "write" else "file_path": directive["write"],
            "content": "x\n",
        }
    if results < int(directive.get("loop", "sh" in directive)) and (tool := find(SHELLS.__contains__)):
        command = directive.get("sh", f"echo step-{results}")
        arguments = {
            "exec_command": {"cmd": command},
            "shell": {"command": ["bash", "-c", command]},
            "shell_command": {"command": command},
        }
        return *tool, arguments.get(tool[1], {"command": command, "description": "a step"})
    if tool := find("complete_task".__eq__):  # how a sub-agent of Gemini's replies
        return *tool, {"result": {"response": "done"}}
    if "sub" in directive and results == 1 and (tool := find("wait_agent".__eq__)):
        return *tool, {"timeout_ms": 60_000}
    if (tool := find("exec".__eq__)) and (script := codex_script(directive, results)):
        return *tool, f"text(await {script})"
    return None


def codex_script(directive, results):
    """Codex's default model calls tools from JavaScript."""
    if "mcp" in directive and not results:
        return (
            "tools.mcp__wakeful__schedule({action: 'create', task: 'Made by the tool.', wake_in_minutes: 60})"
        )
    if "write" in directive and not results:
        patch = f"*** Begin Patch\n*** Add File: {directive['write']}\n+x\n*** End Patch"
        return f"tools.apply_patch({json.dumps(patch)})"
    if results < int(directive.get("loop", "sh" in directive)):
        return f"tools.exec_command({json.dumps({'cmd': directive.get('sh', f'echo step-{results}')})})"
    return None


@dataclass
class Request:
    tag: str
    model: str
    main: bool  # it offers tools, unlike a call for a title or a route
    failed: bool
    used: tuple[int, int]  # tokens in and out
    text: str  # the whole body

    @property
    def usd(self):
        usage = genai_prices.Usage(input_tokens=self.used[0], output_tokens=self.used[1])
        return float(genai_prices.calc_price(usage, self.model).total_price)


class Mock(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = []
        self.healed = False

    def served(self, tag=None):
        return [each for each in self.requests if not each.failed and tag in (None, each.tag)]

    def usd(self):
        """What all that it has served would cost at list prices."""
        return sum(each.usd for each in self.served())


@contextmanager
def serving():
    with Mock() as mock:
        threading.Thread(target=mock.serve_forever, args=(0.01,), daemon=True).start()
        yield mock
        mock.shutdown()


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def do_GET(self):
        self.send(404, {}, {"error": {"message": "not mocked"}})

    do_HEAD = do_GET

    def do_POST(self):
        length = int(self.headers.get("content-length", 0))
        if len(data := self.rfile.read(length)) < length:  # its sender has been ended
            return None
        body, path = json.loads(data or "{}"), self.path.split("?")[0]
        make = next((make for end, make in APIS.items() if path.endswith(end)), None)
        if make is None:
            return self.send(200, {}, {"input_tokens": 1000, "totalTokens": 1000})
        api = make.__name__
        if api == "gemini":
            body |= {"model": path.split("/")[-1].split(":")[0], "stream": "stream" in path}
        directive, results = read_conversation(api, body)
        tools, tag = list(list_tools(body)), directive.get("tag", "untagged")
        failing = results >= int(directive.get("after", 0)) and not self.server.healed
        failure = directive.get("http") if failing else None
        used = (int(directive.get("in", 1000)), int(directive.get("out", 100))) if tools else (10, 1)
        self.server.requests.append(
            Request(tag, body.get("model"), bool(tools), bool(failure), used, data.decode())
        )
        time.sleep(float(directive.get("delay", 0)) if tools else 0)
        if failure:
            return self.send(*error(api, failure))
        call = choose_call(directive, results, tools)
        return self.send(200, {}, make(body, directive.get("say", f"MOCK-REPLY {tag}"), call, *used))

    def send(self, status, headers, answer):
        def event(data):
            name = f"event: {data['type']}\n" if isinstance(data, dict) and "type" in data else ""
            return f"{name}data: {data if isinstance(data, str) else json.dumps(data)}\n\n"

        stream = isinstance(answer, list)
        data = ("".join(map(event, answer)) if stream else json.dumps(answer)).encode()
        kind = "text/event-stream" if stream else "application/json"
        self.send_response(status)
        for name, value in (headers | {"content-type": kind, "content-length": len(data)}).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)
