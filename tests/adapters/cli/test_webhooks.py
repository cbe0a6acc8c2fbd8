import re
import signal
from datetime import UTC, datetime
from types import SimpleNamespace

import httpx2

from tests.adapters.web.senders import github, standard


def test_create_list_rotate_and_delete(cli):
    assert "name" in cli.refused("webhook create 'two words'") and not cli.store.exists()
    made = cli("webhook create ci --owner user-1 --per-minute 30").stdout
    [listed] = cli.json("webhook list")
    assert (listed["name"], listed["owner"], listed["per_minute"]) == ("ci", "user-1", 30)
    assert listed["path"] in made and "whsec_" in made
    assert re.search(rf"{listed['id']} +ci +user-1 +30 +never", cli("webhook list").stdout)
    assert listed["secret"] is None and cli.json("webhook list --owner user-2") == []
    assert cli.json("webhook rotate", listed["id"])["secret"] not in made
    cli("webhook delete", listed["id"])
    assert "No webhook has that id" in cli.refused("webhook delete", listed["id"])


def test_a_scheduled_run_cannot_use_it(cli):
    hook = cli.json("webhook create ci")
    for line in ("create ci", "list", f"rotate {hook['id']}", f"delete {hook['id']}"):
        assert "cannot manage webhooks" in cli.with_env(WAKEFUL_KEY="recur_1:1").refused(f"webhook {line}")


def test_ports_that_cannot_work_are_refused(cli):
    assert "needs --webhook-port" in cli.refused("serve --webhook-host 127.0.0.1")
    assert "the dashboard's port" in cli.refused("serve --port 9000 --webhook-port 9000")


def test_serve_takes_an_imported_address_on_both_ports_and_a_kill_loses_nothing(cli, start):
    hook = SimpleNamespace(**cli.json("--store first.json webhook create ci"))
    cli("import", input=cli("--store first.json export").stdout_bytes)
    cli("schedule create --on-signal ci --message look")
    cli("hold")
    server = start("serve --exec cat --port 0 --webhook-port 0")
    alone, dashboard = (
        server.wait_until(lambda word=word: re.search(rf"{word}: (http://127.0.0.1:\d+)/", server.output))[1]
        for word in ("Webhooks", "Dashboard")
    )
    requests = {
        alone: github(hook, {"from": "first sender"}),
        dashboard: standard(hook, datetime.now(UTC), {"from": "second sender"}),
    }
    for url, request in requests.items():
        with httpx2.Client(base_url=url, headers={"host": "tunnel.example"}, trust_env=False) as client:
            assert client.post(**request).status_code == 202
            assert client.get("/healthz").status_code == (405 if url == alone else 400)
    server.stop(signal.SIGKILL)

    cli("release")
    restarted = start("serve --exec cat --no-web --webhook-port 0")
    restarted.wait_for(" ok ")
    assert restarted.stop() == 0
    [run] = cli.json("schedule runs")
    assert run["reply"].count("first sender") == run["reply"].count("second sender") == 1
    assert hook.secret not in server.output + restarted.output
