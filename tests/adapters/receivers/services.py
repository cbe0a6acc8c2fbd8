"""Stand-ins for the services that apprise sends to, all on loopback."""

import json
import socket
import warnings
from contextlib import contextmanager
from datetime import UTC, datetime
from email import message_from_bytes, policy

import pytest
from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult
from apprise.plugins.base import NotifyBase
from apprise.plugins.discord import NotifyDiscord
from apprise.plugins.ntfy import NotifyNtfy
from apprise.plugins.slack import NotifySlack
from apprise.plugins.telegram import NotifyTelegram

from tests.adapters.endpoint import answer, serving
from wakeful import Entry, EntryKind

TOKEN = "s3cretT0kenOfTheTests"
URLS = {
    "slack": f"slack://T1JJ3T3L2/A1BRTD4JD/{TOKEN}",
    "telegram": f"tgram://123456789:{TOKEN}/-1001234",
    "discord": f"discord://4174216298/{TOKEN}",
    "ntfy": f"ntfy://{TOKEN}",
}
OK = answer(200, "ok")


def entry(text, name="digest", kind=EntryKind.REPORT, cause=None, id="entry_1"):
    now = datetime(2031, 1, 1, tzinfo=UTC)
    return Entry(id, kind, text, now, "recur_1", name, None, None, cause, {}, 1, None, now)


@pytest.fixture(autouse=True)
def loopback_only(monkeypatch):
    """Whatever a URL says, no name is looked up and no proxy is used. Nor does apprise pause between sends."""
    warnings.filterwarnings("ignore", "'imghdr' is deprecated")  # apprise imports it
    look_up = socket.getaddrinfo

    def only_loopback(host, *arguments, **options):
        if host != "127.0.0.1":
            pytest.fail(f"A test tried to reach {host}.")
        return look_up(host, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", only_loopback)
    monkeypatch.setattr(socket, "getfqdn", lambda name="": "tests.invalid")
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setattr(NotifyBase, "throttle", lambda self, **how_long: None)


def point_at(monkeypatch, url):
    for plugin, attribute in (
        (NotifySlack, "webhook_url"),
        (NotifySlack, "workflow_url"),
        (NotifyTelegram, "notify_url"),
        (NotifyDiscord, "notify_url"),
        (NotifyNtfy, "cloud_notify_url"),
    ):
        monkeypatch.setattr(plugin, attribute, url)


@pytest.fixture
def service(monkeypatch):
    """It stands in for all four. Set its `answers`."""
    with serving(OK) as server:
        point_at(monkeypatch, server.url)
        yield server


def bodies(server):
    return [json.loads(request.body) for request in server.requests]


class Mailbox:
    def __init__(self):
        self.letters = []
        self.refused = set()
        self.verdict = "250 OK"

    async def handle_RCPT(self, server, session, envelope, address, options):
        if address in self.refused:
            return "450 Mailbox busy"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        self.letters.append((envelope.rcpt_tos, message_from_bytes(envelope.content, policy=policy.default)))
        return self.verdict

    def url(self, to="ops@example.test", password=TOKEN):
        return f"mailto://robot:{password}@127.0.0.1:{self.port}?from=robot@example.test&to={to}"


@contextmanager
def mail_server():
    def check(server, session, envelope, mechanism, login):
        return AuthResult(success=login.password == TOKEN.encode(), handled=False)

    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    mailbox = Mailbox()
    mailbox.port = port
    controller = Controller(mailbox, "127.0.0.1", port, authenticator=check, auth_require_tls=False)
    controller.start()
    try:
        yield mailbox
    finally:
        controller.stop()
