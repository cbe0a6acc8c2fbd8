"""Ways for reports and alerts to reach someone. Pass one as `open_scheduler(notify=...)` or `board=`."""

from collections.abc import Mapping, Sequence

from ..kernel import codec
from ..kernel.errors import AgentFailed
from ..kernel.model.snapshots import Entry
from ..kernel.model.wake import RetryLater
from .display.views import view
from .http.signing import Endpoint
from .process.children import STDERR_KEPT, argument_list, open_child
from .process.fence import StrPath


class CommandReceiver:
    """Runs `command` with the entry on stdin, as one line of JSON. Exit status 0 acknowledges it."""

    def __init__(self, command: Sequence[StrPath], *, env: Mapping[str, str] | None = None) -> None:
        self.command = argument_list(command)
        self._env = dict(env or {})

    async def __call__(self, entry: Entry) -> None:
        said = b""
        async with open_child(self.command, env=self._env) as child:
            child.feed(f"{codec.dumps(view(entry))}\n".encode())
            async for chunk in child.stdout:
                said = (said + chunk)[-STDERR_KEPT:]
            if await child.wait():
                raise child.failure(said.decode(errors="replace"))


class Webhook:
    """POSTs the entry as signed JSON, with its id as `webhook-id`. Any 2xx answer acknowledges it."""

    def __init__(self, url: str, *, secret: str | bytes) -> None:
        self._endpoint = Endpoint(url, secret)

    def __repr__(self) -> str:
        return f"<Webhook at {self._endpoint.name}>"

    async def __call__(self, entry: Entry) -> None:
        try:
            response = await self._endpoint.post(entry.id, view(entry), limit=64 * 1024)
        except RetryLater as unreachable:
            raise RetryLater(0, str(unreachable)) from None  # the scheduler's own back-off decides
        if response.busy:
            raise RetryLater(response.retry_after(0), self._endpoint.refusal(response))
        if not response.ok:
            raise AgentFailed(self._endpoint.refusal(response))
