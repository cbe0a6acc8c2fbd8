"""The files of the dashboard, and the content security policy under which they run."""

import base64
import hashlib
import html
from pathlib import Path

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import Scope

from .replies import Refusal, error_reply
from .site import UNATTACHED, Site

STATIC = Path(__file__).parent / "static"

_TYPES = {".js": "text/javascript; charset=utf-8", ".css": "text/css; charset=utf-8", ".svg": "image/svg+xml"}


def _policy(scripts: str, styles: str) -> str:
    return (
        f"default-src 'none'; script-src {scripts}; style-src {styles}; img-src 'self'; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
    )


def _read(name: str) -> str:
    return (STATIC / name).read_text(encoding="utf-8")


def _digest(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


POLICY = _policy("'self'", "'self'")

_INDEX, _SCRIPT, _STYLE = _read("index.html"), _read("session.js"), _read("base.css")
_SIGN_IN = _read("sign-in.html").format(script=_SCRIPT, style=_STYLE)
_SIGN_IN_POLICY = _policy(_digest(_SCRIPT), _digest(_STYLE))
_REFUSED, _REFUSED_POLICY = _read("refused.html"), _policy("'none'", _digest(_STYLE))


def sign_in_page() -> Response:
    """The body of a 401. It carries its own script and style, since no file is open to its reader."""
    headers = {"content-security-policy": _SIGN_IN_POLICY, "www-authenticate": "Bearer"}
    return HTMLResponse(_SIGN_IN, 401, headers)


def refusal_for(request: Request, refusal: HTTPException) -> Response:
    """A page for a browser that came for one, and JSON for any other client."""
    if request.method not in ("GET", "HEAD") or "text/html" not in request.headers.get("accept", ""):
        return error_reply(refusal)
    title = "Not ready" if refusal.status_code == 503 else "Not allowed"
    page = _REFUSED.format(style=_STYLE, title=title, message=html.escape(refusal.detail))
    headers = {**(refusal.headers or {}), "content-security-policy": _REFUSED_POLICY}
    return HTMLResponse(page, refusal.status_code, headers)


class _Files(StaticFiles):
    """Types are not left to `mimetypes`: Windows' registry may call a script text, and no browser then runs it."""

    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        if response.status_code == 200 and (known := _TYPES.get(Path(path).suffix)):
            response.headers["content-type"] = known
        return response


def page_routes(site: Site) -> list[BaseRoute]:
    async def index(request: Request) -> Response:
        return HTMLResponse(_INDEX) if site.attached else refusal_for(request, Refusal(503, UNATTACHED))

    return [Route("/", index), Mount("/static", _Files(directory=STATIC))]
