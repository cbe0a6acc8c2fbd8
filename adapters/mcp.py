"""The `schedule` tool over the Model Context Protocol: on stdio, or mounted in a host's web app."""

import inspect
from collections.abc import Awaitable, Callable, Sequence
from importlib.metadata import version
from typing import Any

from attrs import frozen

from .hosting.extras import missing_extra
from .tool import ScheduleTool

try:
    from mcp import types
    from mcp.server.context import ServerRequestContext
    from mcp.server.lowlevel import Server
    from mcp.server.stdio import stdio_server
    from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
    from mcp.server.transport_security import TransportSecuritySettings
    from starlette.requests import Request
    from starlette.responses import PlainTextResponse
    from starlette.types import Receive, Scope, Send
except ImportError as error:
    raise missing_extra("MCP", "mcp") from error

ToolFor = Callable[[Request], Awaitable[ScheduleTool | None] | ScheduleTool | None]

LOOPBACK = ("127.0.0.1", "localhost", "[::1]")


def mcp_server(tool: ScheduleTool) -> Server[Any]:
    """The SDK's low-level server, which leaves the schema and the reading of arguments to the tool."""

    async def list_tools(context: ServerRequestContext[Any], params: object) -> types.ListToolsResult:
        listed = types.Tool(name=tool.name, description=tool.description, input_schema=tool.schema)
        return types.ListToolsResult(tools=[listed])

    async def call_tool(
        context: ServerRequestContext[Any], params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        ok, text = False, f"Error: the only tool here is {tool.name!r}."
        if params.name == tool.name:
            result = await tool.call(params.arguments)
            ok, text = result.ok, result.text
        return types.CallToolResult(content=[types.TextContent(type="text", text=text)], is_error=not ok)

    return Server("wakeful", version=version("wakeful"), on_list_tools=list_tools, on_call_tool=call_tool)


async def serve_stdio(tool: ScheduleTool) -> None:
    """Serves one client on standard input and output, until it closes the input."""
    server = mcp_server(tool)
    async with stdio_server() as (reader, writer):
        await server.run(reader, writer, server.create_initialization_options())


@frozen
class McpApp:
    """An ASGI app that serves streamable HTTP at whatever path it is given.

    `tool_for` authenticates each request, and returns the tool for that caller or None to refuse it.
    Nothing is kept between requests, so any worker can take any of them and no lifespan is needed.
    `hosts` are the names by which it is reached; any other Host or Origin is refused.
    """

    tool_for: ToolFor
    hosts: Sequence[str] = LOOPBACK

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return
        tool = self.tool_for(Request(scope))
        if inspect.isawaitable(tool):
            tool = await tool
        if tool is None:
            refusal = PlainTextResponse("Not signed in.", 401, {"WWW-Authenticate": "Bearer"})
            return await refusal(scope, receive, send)
        manager = StreamableHTTPSessionManager(
            mcp_server(tool), json_response=True, stateless=True, security_settings=self._security()
        )
        async with manager.run():
            await manager.handle_request(scope, receive, send)

    def _security(self) -> TransportSecuritySettings:
        names = [self.hosts] if isinstance(self.hosts, str) else self.hosts
        hosts = [name + port for name in names for port in ("", ":*")]
        origins = [f"{scheme}://{host}" for scheme in ("http", "https") for host in hosts]
        return TransportSecuritySettings(allowed_hosts=hosts, allowed_origins=origins)
