import html
import json
import logging
import re
import traceback

import anyio
import pytest
from apprise.plugins.macosx import NotifyMacOSX

from tests.adapters.endpoint import HANG, answer, refusing
from tests.adapters.receivers.services import OK, TOKEN, URLS, bodies, entry, point_at
from wakeful import (
    AgentFailed,
    EntryKind,
    Every,
    InvalidInput,
    RetryLater,
    Schedule,
    Undeliverable,
    open_scheduler,
)
from wakeful.actors.virtual_clock import VirtualClock
from wakeful.adapters.receivers import Apprise
from wakeful.adapters.receivers.messages import MAX_PARTS
from wakeful.adapters.receivers.together import Together

HOSTILE = (
    "@everyone x@here <!channel> <@U123> <@&456> @alice :tada: \\n\n\n"
    '# Big <a href="http://x.test">bank</a> <b>b</b> &amp; [bank](http://x.test) *b* _i_ `c` ||s||\n'
    "    indented, me@example.test, https://x.test/a_b_c/@bob?x=1&y=2"
)
FORMATS = ["", "?format=markdown&emojis=yes", "?format=html&overflow=truncate"]
LONG = "\n".join(f"{n}. Zoë's 🎉 <PR> & *its* [tests] wait on_someone" for n in range(1100))
one_backend = pytest.mark.parametrize("anyio_backend", ["asyncio"])


def visible(text):
    return text.replace("\u200b", "")


def text_of(letter):
    return "\n".join(letter.get_content().splitlines())


def as_read(name, body):
    """The title and the text that the service would show, and how long it takes the message to be."""
    if name == "slack":
        [sent] = body["attachments"]
        return sent["title"], html.unescape(sent["text"]), len(sent["text"])
    if name == "ntfy":
        return body["title"], body["message"], len(body["message"].encode())
    if name == "telegram":
        title, text = re.fullmatch(r"<b>([^<]*)</b>\s*?\n([^<]*)", body["text"]).groups()
        return (
            html.unescape(title),
            html.unescape(text).replace("\r\n", "\n"),
            len(body["text"].encode("utf-16-le")) // 2,
        )
    title, text = re.sub(r"\\(.)", r"\1", body["content"]).split("\r\n", 1)
    return title, text, len(body["content"].encode("utf-16-le")) // 2


@one_backend
@pytest.mark.parametrize("options", FORMATS)
@pytest.mark.parametrize("name", URLS)
async def test_the_reader_sees_the_text_as_it_was_written(service, name, options):
    await Apprise(URLS[name] + options)(entry(HOSTILE))
    [body] = bodies(service)
    title, text, _ = as_read(name, body)
    assert (title, visible(text)) == ("digest: report", HOSTILE)
    assert "me@example.test, https://x.test/a_b_c/@bob?x=1&y=2" in text
    assert "x-markdown" not in service.requests[0].headers and not body.get("mrkdwn")


@one_backend
@pytest.mark.parametrize(
    "url",
    [
        *(URLS[name] + options for name in ("slack", "telegram", "discord") for options in FORMATS[:2]),
        URLS["slack"] + "?blocks=yes",
        f"slack://T1JJ3T3L2/A1BRTD4JD/12345/{TOKEN}?mode=workflow",
        "mmost://127.0.0.1:{port}/" + TOKEN,
    ],
)
async def test_neither_text_nor_name_pings_or_makes_a_link(service, url):
    await Apprise(url.format(port=service.server_port))(entry(HOSTILE, name="<!channel> @everyone [a](b)"))
    sent = json.dumps(bodies(service), ensure_ascii=False)
    assert "bank" in sent and "mentions" not in sent
    assert re.findall(r"@(?:everyone|here|alice)|<[!@a]|<b>b", sent.replace("\\\\<", "")) == []
    if not url.startswith(("slack", "tgram")):  # which have no such links in the form that they are sent
        assert re.findall(r"(?<!\\)\]\(", sent) == []


@one_backend
@pytest.mark.parametrize(
    ("name", "limit"), [("slack", 35_000), ("telegram", 4096), ("discord", 2000), ("ntfy", 4096)]
)
async def test_a_long_report_is_split_between_lines_and_loses_nothing(service, name, limit):
    await Apprise(URLS[name] + "?overflow=truncate")(entry(LONG))
    titles, texts, sizes = zip(*(as_read(name, body) for body in bodies(service)), strict=True)
    assert "\n".join(texts) == LONG
    assert limit * 0.9 < max(sizes) <= limit
    assert list(titles) == [f"digest: report ({n}/{len(titles)})" for n in range(1, len(titles) + 1)]


@one_backend
async def test_text_without_spaces_is_split_too_and_the_parts_are_bounded(service):
    discord = Apprise(URLS["discord"])
    await discord(entry("*🎉" * 1500))
    assert "".join(as_read("discord", body)[1] for body in bodies(service)) == "*🎉" * 1500
    service.requests.clear()
    await discord(entry("*" * 65_000))
    assert len(service.requests) == MAX_PARTS + 1 and "too long to send" in bodies(service)[-1]["content"]


@one_backend
async def test_a_series_with_no_name_is_known_by_its_id_and_controls_are_marked(service):
    await Apprise(URLS["ntfy"])(entry("a\x1b[2J\ud800\r\nb", name=None, cause="failed"))
    assert as_read("ntfy", *bodies(service))[:2] == ("wakeful: failed, from recur_1", "a\ufffd[2J\ufffd\nb")


async def test_a_retry_goes_on_from_the_part_and_the_chat_that_failed(service):
    service.answers = [OK, OK, OK, answer(500), OK]
    telegram, report = Apprise(URLS["telegram"] + "/-1005678"), entry("word " * 2000)
    with pytest.raises(AgentFailed, match="500"):
        await telegram(report)
    await telegram(report)
    sent = [(body["chat_id"], body["text"][19]) for body in bodies(service)]
    assert sent.pop(3) == sent[3]
    assert sorted(sent) == [(chat, part) for chat in (-1005678, -1001234) for part in "123"]


@one_backend
@pytest.mark.parametrize(
    ("name", "refusal", "raised", "cause"),
    [
        ("slack", answer(404, f"no_service {TOKEN}"), RetryLater, "no_service"),
        ("telegram", answer(400, {"description": "chat not found"}), AgentFailed, "chat not found"),
        ("discord", answer(401, {"message": "Invalid Webhook Token"}), RetryLater, "Invalid Webhook Token"),
        ("ntfy", answer(413, {"code": 41301, "error": "too large"}), Undeliverable, "too large"),
    ],
)
async def test_a_refusal_has_its_cause_and_no_secret(service, caplog, name, refusal, raised, cause):
    caplog.set_level(1)
    service.answers = [refusal]
    receiver = Apprise(URLS[name])
    with pytest.raises(raised, match=cause) as caught:
        await receiver(entry("x"))
    assert TOKEN in service.requests[0].path + service.requests[0].body.decode()
    assert TOKEN not in "".join([*traceback.format_exception(caught.value), caplog.text, repr(receiver)])


@one_backend
async def test_the_wait_that_a_service_asks_for_is_passed_on(service):
    service.answers = [answer(429, {"description": "Too Many Requests", "parameters": {"retry_after": 35}})]
    with pytest.raises(RetryLater) as caught:
        await Apprise(URLS["telegram"])(entry("x"))
    assert caught.value.after == 35


async def test_a_service_that_cannot_be_reached_is_down_and_the_hosts_own_logging_is_untouched(
    monkeypatch, caplog
):
    with refusing() as url:
        point_at(monkeypatch, url)
        with pytest.raises(RetryLater, match=r"^Slack: it cannot be reached \(Connection refused\)$"):
            await Apprise(URLS["slack"])(entry("x"))
    logging.getLogger("apprise").debug("too low")
    logging.getLogger("apprise").warning("the host's own")
    assert caplog.messages == ["the host's own"]


async def test_a_send_that_hangs_can_be_cancelled_and_holds_up_no_other(service):
    service.answers = [HANG, OK]
    ntfy = Apprise(URLS["ntfy"] + "?rto=100")
    async with anyio.create_task_group() as group:
        group.start_soon(ntfy, entry("first"))
        while not service.requests:
            await anyio.sleep(0.01)
        await ntfy(entry("second", id="entry_2"))
        group.cancel_scope.cancel()
    assert [body["message"] for body in bodies(service)] == ["first", "second"]
    assert not service.hung_up.is_set()
    service.requests[0].connection.shutdown(2)


@pytest.mark.parametrize(
    ("url", "problem"),
    [
        (f"slak://{TOKEN}/b/c", "Did you mean 'slack'"),
        (TOKEN, "does not start with a service"),
        (f"slack://{TOKEN}", "as a URL for Slack"),
        (f"tgram://{TOKEN}/1", "as a URL for Telegram"),
        (f"tgram://123456789:{TOKEN}/not a chat!", "as a URL for Telegram"),
        (f"mailto://me:{TOKEN}@127.0.0.1?to=nobody", "as a URL for E-Mail"),
        (f"http://127.0.0.1/{TOKEN}", "use a webhook"),
        (f"windows://{TOKEN}", "does not work here"),
        (" ", "it is empty"),
    ],
)
def test_a_url_that_cannot_be_used_is_refused_and_not_shown(url, problem, caplog):
    caplog.set_level(1)
    with pytest.raises(InvalidInput, match=problem) as caught:
        Apprise(url)
    assert TOKEN.lower() not in "".join([*traceback.format_exception(caught.value), caplog.text]).lower()


async def test_a_report_and_a_failure_arrive_by_mail(mailbox):
    async def agent(wake):
        if wake.name == "backup":
            raise AgentFailed("the disk is full")
        return "Two PRs are stuck."

    clock = VirtualClock(patience=30)
    async with open_scheduler(":memory:", agent, notify=Apprise(mailbox.url()), clock=clock) as scheduler:
        await scheduler.add_many(Schedule(Every("1h"), "Check", name=name) for name in ("prs", "backup"))
        await clock.advance("61m")
    letters = {letter["subject"]: text_of(letter) for _, letter in mailbox.letters}
    assert letters.pop("prs: report") == "Two PRs are stuck."
    assert letters and all(
        each.startswith("backup: ") and "disk is full" in letters[each] for each in letters
    )


@one_backend
async def test_mail_is_plain_text_and_takes_no_header_from_a_name_or_a_reply(mailbox):
    name, text = "=?utf-8?q?=0D=0ABcc:_x@y.test?=", f"Bcc: x@y.test\n\n.\nRCPT TO:<x@y.test>\n{HOSTILE}"
    await Apprise(mailbox.url() + "&format=html")(entry(text, name, EntryKind.ALERT, "failing"))
    [(recipients, letter)] = mailbox.letters
    assert (recipients, letter["bcc"], letter.get_content_type()) == (
        ["ops@example.test"],
        None,
        "text/plain",
    )
    assert (visible(letter["subject"]), text_of(letter)) == (f"{name}: alert (failing)", text)


@one_backend
async def test_mail_failures_have_the_servers_words_and_a_retry_spares_who_has_it(mailbox):
    with pytest.raises(RetryLater, match=r"535 .*credentials invalid"):
        await Apprise(mailbox.url(password="wrong"))(entry("x"))
    mail, mailbox.refused = Apprise(mailbox.url("a@example.test,b@example.test")), {"b@example.test"}
    with pytest.raises(RetryLater, match="450 Mailbox busy"):
        await mail(entry("x"))
    mailbox.refused = set()
    await mail(entry("x"))
    assert [recipients for recipients, _ in mailbox.letters] == [["a@example.test"], ["b@example.test"]]
    mailbox.verdict = "552 Message too big"
    with pytest.raises(Undeliverable, match="552 Message too big"):
        await mail(entry("x"))


@one_backend
async def test_the_desktop_gets_every_line_in_notices_of_ten(tmp_path, monkeypatch):
    notifier = tmp_path / "terminal-notifier"
    notifier.write_text(
        f'#!/bin/sh\n[ "$1" = -message ] && printf "%s\\f" "$2" >> {tmp_path}/shown\nexit 0\n'
    )
    notifier.chmod(0o755)
    monkeypatch.setattr(NotifyMacOSX, "enabled", True)
    monkeypatch.setattr(NotifyMacOSX, "notify_paths", (str(notifier),))
    lines = [f"line{number}" for number in range(25)]
    await Apprise("macosx://")(entry("\n".join(lines)))
    notices = [re.findall(r"line\d+", each) for each in (tmp_path / "shown").read_text().split("\f")[:-1]]
    assert notices == [lines[:10], lines[10:20], lines[20:]]


async def test_of_several_receivers_only_the_one_that_failed_is_tried_again(service, mailbox):
    service.answers = [answer(503), OK]
    both = Together([Apprise(URLS["ntfy"]), Apprise(mailbox.url())])
    with pytest.raises(RetryLater, match="ntfy"):
        await both(entry("x"))
    await both(entry("x"))
    assert (len(service.requests), len(mailbox.letters)) == (2, 1)
