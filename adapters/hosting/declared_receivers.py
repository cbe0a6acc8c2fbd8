"""Receivers that are described and not built in code: by `serve`'s flags, the environment or a routines file.

Each becomes a `ReceiverDescription`, and then `build_receivers` makes it. No error here quotes a value, since any
of them may be a URL with a secret in it.
"""

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from attrs import field, frozen

from ...kernel.checks import label
from ...kernel.errors import InvalidInput
from .declared import canonical_keys, command_in, installed, kind_of, signing_secret, variables_in

if TYPE_CHECKING:
    from ..receivers.together import AsyncReceiver

WEBHOOK_SECRET = "WAKEFUL_WEBHOOK_SECRET"

_BETWEEN_URLS = re.compile(r"[,\s]+(?=\w+://)")
_KINDS = ("url", "url_env", "exec", "webhook")
# The other keys, and the kinds that each goes with.
_DETAILS = {"env": ("exec",), "secret_env": ("webhook",), "alerts": _KINDS}


@frozen
class ReceiverDescription:
    kind: str
    target: Any = field(repr=False)  # a URL, the variable that holds one, or a command
    env: Mapping[str, str] = field(factory=dict, repr=False)
    secret_env: str = WEBHOOK_SECRET
    alerts: bool = False  # it takes the operator's alerts

    @property
    def variable(self) -> str | None:
        """The one that holds its secret."""
        return {"url_env": self.target, "webhook": self.secret_env}.get(self.kind)


def receiver_name(name: str, field: str = "name") -> str:
    if "://" in name:
        raise InvalidInput(field, "it takes a receiver's name, such as ops, and not a URL.")
    return label(field, name) or ""


def describe_receiver(table: Mapping[str, Any], folder: str) -> ReceiverDescription:
    """Checks one of the kinds and its details. A command's path is relative to `folder`."""
    given = canonical_keys(table, (*_KINDS, *_DETAILS))
    kind = kind_of(given, _KINDS, "where to send", 'url_env = "SLACK_URL"')
    for name, goes_with in _DETAILS.items():
        if name in given and kind not in goes_with:
            raise InvalidInput(name, f"it goes with {' or '.join(goes_with)}.")
    if not isinstance(alerts := given.get("alerts", False), bool):
        raise InvalidInput("alerts", "it is not true or false. Write it without quotes.")
    read = {"exec": command_in, "url_env": _variable_name}.get(kind, _url)
    return ReceiverDescription(
        kind,
        read(folder, given[kind], kind),
        variables_in(folder, given.get("env", {}), "env"),
        _variable_name(folder, given.get("secret_env", WEBHOOK_SECRET), "secret_env"),
        alerts,
    )


def _url(folder: str, value: object, name: str) -> str:
    if not isinstance(value, str) or "://" not in value:
        fix = " For a variable that holds one, use url_env." * (name == "url")
        raise InvalidInput(name, f"it is not a URL.{fix}")
    return value.strip()


def _variable_name(folder: str, value: object, name: str) -> str:
    found = isinstance(value, str) and re.fullmatch(r"\$?(?!whsec_)([A-Za-z_]\w*)", value.strip())
    if not found:
        raise InvalidInput(name, 'it takes the name of a variable, such as "MY_SECRET", and not its value.')
    return found[1]


def build_receivers(given: ReceiverDescription, secrets: Mapping[str, str]) -> list["AsyncReceiver"]:
    """One for each URL that it has. `secrets` has the value of its `variable`. Nothing is sent or run."""
    from ..receivers import Apprise, CommandReceiver, Webhook

    if given.kind == "exec":
        return [CommandReceiver(installed(given.target, "exec", given.env.get("PATH")), env=given.env)]
    if given.kind == "webhook":
        return [Webhook(given.target, secret=signing_secret(secrets, given.secret_env, "a webhook"))]
    if given.kind == "url_env" and not secrets[given.target]:
        raise InvalidInput("url_env", f"{given.target} is not set. Set it to the URL, where `serve` starts.")
    urls = secrets[given.target] if given.kind == "url_env" else given.target
    return [Apprise(url) for url in _BETWEEN_URLS.split(urls.strip())]
