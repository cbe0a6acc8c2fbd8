"""Requests as real senders sign them. Each is the keywords of a client's `post`."""

import hashlib
import hmac
import json
import uuid
from urllib.parse import urlencode

import standardwebhooks


def as_bytes(payload):
    return payload if isinstance(payload, bytes) else json.dumps(payload).encode()


def standard(hook, at, payload=None, *, id="msg_1", secret=None):
    body = as_bytes(payload)
    headers = {
        "webhook-id": id,
        "webhook-timestamp": str(int(at.timestamp())),
        "webhook-signature": standardwebhooks.Webhook(secret or hook.secret).sign(id, at, body),
    }
    return {"url": hook.path, "content": body, "headers": headers}


def github(hook, payload, *, event="push", form=False, secret=None):
    body = urlencode({"payload": as_bytes(payload)}).encode() if form else as_bytes(payload)
    digest = hmac.new((secret or hook.secret).encode(), body, hashlib.sha256).hexdigest()
    headers = {
        "content-type": "application/x-www-form-urlencoded" if form else "application/json",
        "x-github-event": event,
        "x-github-delivery": str(uuid.uuid4()),
        "x-hub-signature-256": f"sha256={digest}",
    }
    return {"url": hook.path, "content": body, "headers": headers}


def with_headers(request, **headers):
    changed = {name.replace("_", "-"): value for name, value in headers.items()}
    return request | {"headers": request["headers"] | changed}
