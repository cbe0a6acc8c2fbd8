"""Receivers on the command line. Every URL here leads to a server on loopback."""

import json
from pathlib import Path

import pytest

from tests.adapters.endpoint import SECRET, answer, serving
from tests.adapters.receivers.services import TOKEN, loopback_only  # noqa: F401


def ntfy(server, topic):
    return f"ntfy://me:{TOKEN}@127.0.0.1:{server.server_port}/{topic}?mode=private"


def received(server):
    return sorted(
        (body["topic"], body["title"]) for body in (json.loads(each.body) for each in server.requests)
    )


def test_flags_environment_and_file_name_receivers_and_no_child_gets_a_url(cli, start):
    with serving(answer()) as phone, serving(answer()) as hook:
        Path("routines.toml").write_text(
            f"""
            [defaults]
            mode = "monitor"
            monitor = ["env"]
            [routines.plain]
            heartbeat = "1h"
            [routines.quiet]
            heartbeat = "1h"
            report = false
            [routines.routed]
            heartbeat = "1h"
            report = ["ops", "team", "on-call", "hook", "log"]
            [routines.broken]
            heartbeat = "1h"
            report = false
            monitor = ["false"]
            [receivers.on-call]
            url_env = "PAGER_URL"
            alerts = true
            [receivers.hook]
            webhook = "{hook.url}"
            secret_env = "HOOK_KEY"
            [receivers.log]
            exec = ["sh", "-c", "env > logged"]
            """
        )
        server = start(
            "serve --no-web --load routines.toml",
            *("--notify", f"ops={ntfy(phone, 'ops')}"),
            WAKEFUL_NOTIFY=f"{ntfy(phone, 'one')} {ntfy(phone, 'two')}",
            WAKEFUL_NOTIFY_OPS=ntfy(phone, "replaced"),
            WAKEFUL_NOTIFY_TEAM=ntfy(phone, "team"),
            PAGER_URL=ntfy(phone, "pager"),
            HOOK_KEY=SECRET.removeprefix("whsec_"),
        )
        server.wait_until(lambda: len(phone.requests) >= 6 and not cli.json("inbox"))
        assert received(phone) == [
            ("one", "plain: report"),
            ("ops", "routed: report"),
            ("pager", "broken: alert (failing)"),
            ("pager", "routed: report"),
            ("team", "routed: report"),
            ("two", "plain: report"),
        ]
        [report] = [request.verified() for request in hook.requests]
    for seen in (report["text"], Path("logged").read_text(), server.output, cli("status").stdout):
        assert TOKEN not in seen and "HOOK_KEY" not in seen
    assert "PATH=" in report["text"] and "alerts go to on-call" in server.output
    created = cli("schedule create --interval 1h --message x --report ops --report taem")
    assert "go to ops, taem" in created.stdout and "Did you mean 'team'?" in created.stderr


def test_a_failing_receiver_shows_with_its_error_and_the_trial_says_when_it_works(cli, start):
    with serving(answer(401, {"error": "unauthorized"})) as phone:
        cli("schedule create --name job --owner ann --heartbeat 1h --mode monitor --monitor 'echo hi'")
        server = start("serve --no-web --notify", ntfy(phone, "topic"))
        [entry] = server.wait_until(lambda: [each for each in cli.json("inbox") if each["error"]])
        shown = [cli(line).stdout for line in ("status", "status job", f"inbox show {entry['id']}")]
        shown += [cli.refused("inbox test"), server.output]
        assert all("unauthorized" in each and TOKEN not in each for each in shown), shown
        assert "Nothing is reaching default" in shown[0] and "1 entry waits" in shown[0]
        assert (entry["owner"], entry["receivers"]) == ("ann", ["default"]) and "ann" in shown[2]
        assert "Name one of default" in cli.refused("inbox test ops")
        phone.answers = [answer()]
        assert "running scheduler sent it" in cli("inbox test").stdout
        assert ("topic", "wakeful: test") in received(phone)


def test_without_a_scheduler_the_trial_goes_to_a_url_or_the_environments(cli):
    with serving(answer(), answer(), answer(403, {"error": "forbidden"})) as phone:
        cli("inbox test", ntfy(phone, "given"))
        cli.with_env(WAKEFUL_NOTIFY_OPS=ntfy(phone, "ops"))("inbox test ops")
        assert [topic for topic, _ in received(phone)] == ["given", "ops"]
        assert "forbidden" in cli.refused("inbox test", ntfy(phone, "given"))
    assert "set WAKEFUL_NOTIFY" in cli.refused("inbox test")
    assert "A scheduled run cannot" in cli.with_env(WAKEFUL_KEY="k").refused("inbox test")
    assert not cli.store.exists()


def test_the_confirmation_says_where_reports_go_and_an_edit_changes_it(cli):
    assert "wait in `wakeful inbox`" in cli("schedule create --name a --interval 1h --message x").stdout
    assert "are off" in cli("schedule edit a --no-report").stdout
    assert (
        "no running scheduler has a receiver named 'ops'" in cli("schedule edit a --report ops,team").stderr
    )
    assert cli.json("schedule show a")["schedule"]["report"] == ["ops", "team"]
    assert "report" not in cli.json("schedule edit a --unset report")["schedule"]
    assert "Keep one" in cli.refused("schedule edit a --report ops --no-report")


URL = f"ntfy://127.0.0.1:1/{TOKEN}?mode=private"  # nothing is sent to it


@pytest.mark.parametrize(
    ("flags", "file", "problem"),
    [
        (f"--notify slak://{TOKEN}", "", "--notify, url: it does not start with a service"),
        (f"--notify ={URL}", "", "notify: '' is not allowed"),
        (f"--notify {URL} {URL}", "", "unexpected extra argument"),
        (f"--notfy={URL}", "", "--notfy"),
        (f"--notify-url {URL}", "", "--notify-url"),
        (f"--notify ops={URL} --alerts-to op", "", "Did you mean 'ops'?"),
        (f"--alerts-to {URL}", "", "not a URL"),
        ("", '[routines.a]\ninterval = "1h"\nprompt = "x"\nreport = "ops"', "no receiver named 'ops'"),
        ("", f'[routines.a]\ninterval = "1h"\nprompt = "x"\nreport = "{URL}"', "URL"),
        ("", f"[receivers.ops]\nurl = {URL}", "not valid TOML"),
        ("", f'[receivers]\nops = "{URL}"', "'ops' is outside any receiver"),
        ("", f'[receivers.ops]\nurl_env = "{URL}"', "the name of a variable"),
        ("", '[receivers.ops]\nurl_env = "NOT_SET_HERE"', "NOT_SET_HERE is not set"),
        ("", '[receivers.ops]\nurl = "$SLACK"', "use url_env"),
        ("", f'[receivers.ops]\nulr = "{URL}"', "Did you mean 'url'?"),
        ("", f'[receivers.ops]\nurl = "{URL}"\nexec = "true"', "url and exec are given together"),
        ("", f'[receivers.ops]\nurl = "{URL}"\nenv = {{}}', "it goes with exec"),
    ],
)
def test_a_wrong_receiver_stops_serve_and_its_url_is_not_shown(cli, flags, file, problem):
    Path("routines.toml").write_text(file)
    said = cli.refused(f"serve --no-web {flags or '--load routines.toml'}")
    assert problem in said and TOKEN not in said
