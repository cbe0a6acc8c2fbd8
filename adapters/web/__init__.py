"""The dashboard, the HTTP API and metrics, as one Starlette app. See docs/dashboard.md and docs/api.md.

app        puts the parts together
inbound    the webhooks' addresses, which are also an app of their own
gate       checks Host, Origin and credentials before anything else runs
routing    what an operation is, and how a request becomes a call to one
routes     makes routes of them, with `idempotency` for a write that has a key
api        the table of operations, from which `openapi` makes its document
server     runs the app under uvicorn
static     the pages
"""

from importlib.util import find_spec

from ..hosting.extras import missing_extra

if not all(map(find_spec, ("starlette", "prometheus_client", "markdown_it"))):
    raise missing_extra("The dashboard", "web")

from .app import Dashboard, create_app
from .auth import NO_AUTH
from .inbound import WebhookApp, create_webhook_app

__all__ = ["NO_AUTH", "Dashboard", "WebhookApp", "create_app", "create_webhook_app"]
