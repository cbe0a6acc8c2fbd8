"""Chat, e-mail, push and desktop notifications, through the apprise library."""

import re
import threading
from typing import Any

import anyio
from attrs import Factory, define

from ...kernel.errors import InvalidInput, suggestion
from ...kernel.model.snapshots import Entry, EntryKind
from ..hosting.extras import missing_extra
from .apprise_log import Secrets, overhearing
from .escaping import escape_for
from .messages import Message, messages
from .progress import Progress

READ_TIMEOUT = 20  # apprise's 4 s would have a slow service's messages sent twice

# Options of a URL that would have the text read as markup, cut short, or lost without an error.
_IGNORED = ("format", "overflow", "emojis", "optional")
_EXAMPLES = "Write it like slack://TOKEN_A/TOKEN_B/TOKEN_C, tgram://BOT_TOKEN/CHAT_ID or ntfys://HOST/TOPIC."
_TITLE_MARKUP = 16  # characters that apprise may put around a title that it joins to the text


@define
class _Sending:
    lock: threading.Lock = Factory(threading.Lock)  # held by a send, even after it was given up on
    parts_sent: int = 0
    done: set[str] = Factory(set)  # the targets that have the next part


class Apprise:
    """Sends each entry, as plain text under a title, to the service that an apprise URL names."""

    at_once = 1  # chat services take about a message a second; a slow send does not count

    def __init__(self, url: str) -> None:
        try:
            import apprise  # noqa: F401
        except ImportError:
            raise missing_extra("Sending to chat, e-mail or the desktop", "apprise") from None
        if not isinstance(url, str) or not url.strip():
            raise InvalidInput("url", f"it is empty, or not text. {_EXAMPLES}")
        self._url = url.strip()
        self._secrets = Secrets(self._url)
        self._idle = [self._new_plugin()]  # one serves one thread at a time, and keeps to its service's pace
        self._progress = Progress(_Sending)
        self.service = str(self._idle[0].service_name)

    def __repr__(self) -> str:
        return f"<Apprise to {self.service}>"

    async def __call__(self, entry: Entry) -> None:
        given_up = threading.Event()
        with self._progress.of(entry.id) as sending:
            try:
                # Its own limiter, so that sends that hang take no thread from the store or the host.
                await anyio.to_thread.run_sync(
                    self._send,
                    entry,
                    sending,
                    given_up,
                    abandon_on_cancel=True,
                    limiter=anyio.CapacityLimiter(1),
                )
            finally:
                given_up.set()

    def _send(self, entry: Entry, sending: _Sending, given_up: threading.Event) -> None:
        with sending.lock:
            try:
                plugin = self._idle.pop()
            except IndexError:
                plugin = self._new_plugin()
            try:
                for message in messages(entry, lambda each: _fits(plugin, each))[sending.parts_sent :]:
                    if given_up.is_set():
                        return
                    self._send_part(plugin, entry, message, sending.done)
                    sending.parts_sent += 1
                    sending.done.clear()
            finally:
                self._idle.append(plugin)

    def _send_part(self, plugin: Any, entry: Entry, message: Message, done: set[str]) -> None:
        # A plugin asks these of each chat or address, so those that have the part are not sent it again.
        plugin.is_delivered = lambda key, per_message=False: repr(key) in done
        plugin.mark_delivered = lambda key, per_message=False: done.add(repr(key))
        title, text = _escaped(plugin, message)
        with overhearing() as heard:
            try:
                sent = plugin.notify(
                    title=title,
                    body=text,
                    notify_type=_tone(entry),
                    body_format=plugin.resolve_format("text"),
                    body_passthrough=False,  # it is in that format already
                    overflow="upstream",  # it is split already
                )
            except Exception as error:  # its message may quote the URL
                sent, heard.error = False, error
        if not sent:
            raise heard.failure(self.service, self._secrets)

    def _new_plugin(self) -> Any:
        import apprise

        asset = apprise.AppriseAsset(
            app_id="wakeful", app_desc="wakeful", image_url_mask="", image_url_logo=""
        )
        with overhearing() as heard:
            try:
                fields = apprise.plugins.url_to_dict(self._url) or {}  # type: ignore[no-untyped-call]
                kept = {name: value for name, value in fields.items() if name not in _IGNORED}
                plugin = fields and apprise.Apprise.instantiate({"rto": READ_TIMEOUT} | kept, asset=asset)
            except Exception:
                plugin = None
        # apprise drops a chat or an address that it cannot read with only a warning.
        if not plugin or any("dropp" in warning.lower() for warning in heard.warnings):
            raise InvalidInput("url", _why_unreadable(self._url, heard.warnings, self._secrets))
        return plugin


def _tone(entry: Entry) -> str:
    """It chooses the message's colour."""
    if entry.kind is EntryKind.ALERT:
        return "warning"
    return "failure" if entry.cause == "failed" else "info"


def _why_unreadable(url: str, warnings: list[str], secrets: Secrets) -> str:
    import apprise

    known: Any = apprise.plugins.N_MGR
    scheme = found[0].lower() if (found := re.match(r"\w+(?=://)", url)) else ""
    if scheme in ("http", "https"):
        return (
            f"apprise knows no service at this address. For a server of your own, use a webhook. {_EXAMPLES}"
        )
    if scheme not in known:
        return f"it does not start with a service that apprise knows.{suggestion(scheme, known.schemas())} {_EXAMPLES}"
    service = known[scheme]
    if not service.enabled:
        needs = "a program or Python package that it needs is missing, or it is for another system"
        return f"{scheme}:// does not work here: {needs}. See {service.setup_url}"
    # Only its first words, since the rest quotes the URL in forms that could not all be found and hidden.
    said = secrets.hidden_in(re.split(r"[(:'\"]| URL\b", warnings[0])[0]).rstrip(".") if warnings else ""
    detail = f" ({said})" if said and not said.startswith(("Unparseable", "Could not load")) else ""
    return f"apprise cannot read it as a URL for {service.service_name}{detail}. See {service.setup_url}"


def _escaped(plugin: Any, message: Message) -> Message:
    """In the format that the plugin takes: plain text if it can, and otherwise HTML or Markdown."""
    import apprise

    convert: Any = apprise.conversion.convert_between
    markup = plugin.resolve_format("text")
    title, text = map(escape_for(type(plugin)), message)
    joined = plugin.title_maxlen <= 0  # the service has no titles, so it becomes the text's first line
    return Message(convert("text", markup, title) if joined else title, convert("text", markup, text))


def _fits(plugin: Any, message: Message) -> bool:
    """Whether it is within the service's limits, as it will be sent."""
    if plugin.title_maxlen <= 0 or plugin.overflow_amalgamate_title:
        message = Message("", f"{message.title}\n{message.text}")
    if 0 < plugin.body_max_line_count <= message.text.count("\n"):
        return False
    sent = plugin.dialect_convert(_escaped(plugin, message).text, plugin.resolve_format("text"))
    size = len(sent.encode()) if plugin.maxlen_in_bytes else len(sent.encode("utf-16-le")) // 2
    return bool(plugin.body_maxlen <= 0 or size + _TITLE_MARKUP <= plugin.body_maxlen)
