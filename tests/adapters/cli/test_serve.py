import json
import os
import re
import shlex
import signal
import socket
import sys
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from standardwebhooks import Webhook

from tests.adapters.children import need_bwrap
from tests.adapters.sessions import jcode_home

EXAMPLE = Path(__file__).parents[3] / "examples" / "routines.toml"
NOW = "schedule create --name job --heartbeat 1h --message hello"


def script(path, source):
    Path(path).write_text(source)
    return shlex.join([sys.executable, path])


def test_the_example_fires_with_no_agent_and_a_standby_takes_over(cli, start, tmp_path):
    first = start("serve --no-web --load", EXAMPLE)
    first.wait_until(lambda: re.search(r"heartbeat +ok .*\$0\.00", first.output))
    assert "5 added" in first.output
    assert "written to transcripts in the store" in first.output and not list(tmp_path.glob("*.transcripts"))
    woken = cli.json("schedule runs heartbeat")[0]["session"]
    assert "Look over the open work" in cli("session show", woken).stdout
    assert [node["pid"] for node in cli.json("status")["nodes"]] == [first.child.pid]
    assert cli("schedule create --interval 1h --message x").stderr == ""

    second = start("serve --no-web --load", EXAMPLE)
    second.wait_for("Standby")
    assert first.stop(signal.SIGINT) == 0
    second.wait_for("Firing the schedules")
    assert second.stop() == 0
    assert "5 unchanged" in second.output
    assert "Traceback" not in first.output + second.output and "no cost" not in first.output


def test_children_get_the_store_and_no_secret(cli, start):
    lists = "import os; print(*sorted(name for name in os.environ if 'WAKEFUL' in name))"
    agent = script("agent.py", f"import sys; print(sys.stdin.read()); {lists}")
    cli(NOW + " --monitor-name env")
    secrets = dict.fromkeys(("WAKEFUL_TOKEN", "WAKEFUL_AGENT_SECRET", "WAKEFUL_WEBHOOK_SECRET"), "s" * 32)
    server = start(
        "serve --no-web --max-unmetered-calls 7 --daily-budget 3",
        *("--exec", agent, "--monitor", f"env={script('monitor.py', lists)}"),
        *("--notify-exec", script("notify.py", "import sys; open('sent', 'w').write(sys.stdin.read())")),
        **secrets,
    )
    server.wait_for("held to 7 such calls a day")
    [run] = cli.json("schedule runs")
    assert "hello" in run["reply"] and run["reply"].count("WAKEFUL_STORE") == 2
    assert not any(name in run["reply"] for name in secrets)
    server.wait_until(lambda: Path("sent").exists() and "hello" in Path("sent").read_text())
    assert cli.json("budget store")["daily"] == {"usd": 3}

    key = cli.json("schedule run job --context 'build 812'")["key"]
    server.wait_until(lambda: server.output.count(" ok ") == 2)
    run = cli.json("schedule runs")[0]
    assert run["key"] == key and "build 812" in run["reply"]


def test_a_run_in_progress_finishes_before_it_exits(cli, start):
    Path("bot.py").write_text(
        "import anyio, os\n"
        "async def agent(wake):\n"
        "    print('started', flush=True)\n"
        "    while not os.path.exists('go'):\n"
        "        await anyio.sleep(0.02)\n"
        "    await wake.spend(usd=0.25)\n"
        "    return 'done \\x1b[2J'\n"
    )
    cli(NOW)
    server = start("serve --no-web --agent bot:agent --shutdown-grace 1m")
    server.wait_for("started")
    server.child.terminate()
    server.wait_for("Stopping")
    Path("go").touch()
    assert server.child.wait(60) == 0
    assert re.search(r"job +ok .*\$0\.25 +done \\x1b", server.output)


@pytest.mark.parametrize(
    "resists",
    [
        "with anyio.CancelScope(shield=True): await anyio.sleep(999)",
        "await asyncio.to_thread(time.sleep, 999)",
    ],
)
def test_it_exits_regardless_of_a_run_that_resists(cli, start, resists):
    Path("bot.py").write_text(
        f"import anyio, asyncio, time\nasync def agent(wake):\n    print('started', flush=True)\n    {resists}\n"
    )
    cli(NOW)
    server = start("serve --no-web --agent bot:agent --shutdown-grace 0 --interrupt-grace 0.1")
    server.wait_for("started")
    assert server.stop() == 0
    assert [run["outcome"] for run in cli.json("schedule runs")] == ["cancelled"]


def test_a_second_signal_kills_even_with_the_event_loop_blocked(cli, start):
    Path("bot.py").write_text(
        "import time\nasync def agent(wake):\n    print('started', flush=True); time.sleep(999)"
    )
    cli(NOW)
    server = start("serve --no-web --agent bot:agent")
    server.wait_for("started")
    server.wait_until(lambda: server.child.terminate() or server.child.poll())
    assert server.child.returncode == -signal.SIGTERM


def test_an_http_agent_and_a_webhook_are_signed_with_their_own_secrets(cli, start):
    secrets = {"/wake": "whsec_" + "A" * 32, "/hook": "whsec_" + "B" * 32}
    received = {}

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            received[self.path] = Webhook(secrets[self.path]).verify(body, dict(self.headers))
            self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Type: text/plain\r\n\r\nall green")

    cli(NOW)
    with HTTPServer(("127.0.0.1", 0), Handler) as http:
        http.timeout, base = 0.05, f"http://127.0.0.1:{http.server_port}"
        server = start(
            f"serve --no-web --url {base}/wake --notify-url {base}/hook",
            WAKEFUL_AGENT_SECRET=secrets["/wake"],
            WAKEFUL_WEBHOOK_SECRET=secrets["/hook"],
        )
        server.wait_until(lambda: http.handle_request() or "/hook" in received)
    assert "hello" in received["/wake"]["prompt"] and received["/hook"]["text"] == "all green"


def test_without_the_web_extra_it_says_so_and_fires(cli, start, tmp_path):
    Path("sitecustomize.py").write_text("import sys; sys.modules['starlette'] = None")
    cli(NOW)
    server = start("serve --port 0", PYTHONPATH=str(tmp_path))
    server.wait_until(lambda: re.search("job +ok", server.output))
    assert 'No dashboard: it needs the extra "web"' in server.output


def test_the_dashboard_needs_the_token_in_the_link(cli, start):
    cli(NOW)
    server = start("serve --port 0")
    link = server.wait_until(lambda: re.search(r"http://127.0.0.1:(\d+)/#token=(\S+)\n", server.output))

    def get(**headers):
        connection = HTTPConnection("127.0.0.1", int(link[1]), timeout=60)
        connection.request("GET", "/api/schedules", headers=headers)
        response = connection.getresponse()
        answer = response.status, response.read()
        connection.close()
        return answer

    assert get()[0] == 401
    status, body = get(Authorization=f"Bearer {link[2]}")
    assert status == 200 and '"job"' in json.dumps(json.loads(body))
    assert server.stop() == 0


def test_json_lines_are_metered_and_a_lasting_token_is_not_printed(cli, start):
    cli(NOW)
    agent = script("agent.py", """print('{"usd": 0.1}'); print('{"usd": 0.3, "text": "hi"}')""")
    flags = "serve --port 0 --reply-field text --cost-field usd --cumulative --exec"
    server = start(flags, agent, WAKEFUL_TOKEN="t" * 32)
    server.wait_until(lambda: re.search(r"job +ok .*\$0\.30 +hi", server.output))
    server.wait_for("Dashboard: http://127.0.0.1:")
    assert "t" * 32 not in server.output


def test_an_acp_agent_is_woken_with_the_permissions_given(cli, start, tmp_path):
    cli("schedule create --name job --heartbeat 1h --message ask")
    peer = shlex.join(
        [sys.executable, str(Path(__file__).parents[1] / "agents" / "acp_peer.py"), str(tmp_path)]
    )
    server = start("serve --no-web --allow read --acp", peer)
    server.wait_until(lambda: re.search("job +ok .*yes no no", server.output))


def test_a_wake_waits_while_jcode_streams_in_its_session(cli, start, tmp_path):
    jcode_home.save(tmp_path, "fox")
    streaming = jcode_home.stream(tmp_path, "fox", os.getpid())
    cli(NOW + " --session fox")
    server = start("serve --no-web --exec cat --jcode-home", tmp_path)
    server.wait_until(lambda: "another turn" in cli("status job").stdout)
    assert "ok" not in [run["outcome"] for run in cli.json("schedule runs")]
    streaming.unlink()
    server.wait_until(lambda: re.search("job +ok", server.output))
    assert not list(tmp_path.glob("*.transcripts"))


def test_a_scout_writes_only_where_it_is_allowed(cli, start):
    need_bwrap()
    Path("notes").mkdir()
    cli(NOW + " --shape scout")
    server = start("serve --no-web --writable notes --exec", "sh -c 'touch notes/kept; touch stray'")
    server.wait_until(lambda: re.search("job +failed .*Read-only", server.output))
    assert Path("notes/kept").exists() and not Path("stray").exists()


def test_transcripts_keep_as_many_runs_as_history_does(cli, start):
    cli("schedule create --name job --interval 1h --message hello")
    for n in range(3):
        cli("schedule run job --context", n)
    server = start("serve --no-web --history-runs 1 --transcripts kept")
    server.wait_until(lambda: server.output.count(" ok ") == 3)
    assert len(list(Path("kept").rglob("*.jsonl"))) == 1


def test_a_file_describes_a_whole_set_up_and_a_restart_undoes_nothing(cli, start):
    (team := Path("team")).mkdir()
    (team / "app").mkdir()
    (team / "bot.py").write_text("async def agent(wake):\n    return f'python with {wake.model}'")
    routines = {
        "shell": 'agent = "shell"\ncwd = "app"',
        "python": 'agent = "bot"\nmodel = "small"',
        "default": "",
    }

    def write(*names):
        (team / "r.toml").write_text(
            '[agents.shell]\nexec = ["sh", "-c", "echo $WORD in $(pwd -P)"]\nenv = { WORD = "working" }\n'
            '[agents.bot]\npython = "bot:agent"\n'
            + "".join(
                f'[routines.{name}]\nheartbeat = "1h"\nprompt = "x"\n{routines[name]}\n' for name in names
            )
        )

    write(*routines)
    server = start("serve --no-web --load team/r.toml --agent bot")
    server.wait_until(lambda: server.output.count(" ok ") == 3)
    assert {run["name"]: run["reply"] for run in cli.json("schedule runs")} == {
        "shell": f"working in {(team / 'app').resolve()}",
        "python": "python with small",
        "default": "python with None",
    }
    assert server.stop() == 0

    cli("schedule cancel python")
    write("shell", "python")
    server = start("serve --no-web --load team/r.toml")
    server.wait_for("the file no longer has them: default")
    assert [each["name"] for each in cli.json("schedule ls --status active")] == ["shell"]


@pytest.fixture
def only_claude(tmp_path):
    """A PATH with one coding agent on it, which leaves its arguments in a file if it is run."""
    (folder := tmp_path / "bin").mkdir()
    (folder / "claude").write_text(f'#!/bin/sh\necho "$@" > {shlex.quote(str(tmp_path / "ran"))}\n')
    (folder / "claude").chmod(0o755)
    return str(folder)


def test_a_plain_serve_offers_the_installed_agents_and_runs_none_unasked(cli, start, only_claude):
    cli(NOW)
    server = start("serve --no-web", PATH=only_claude)
    server.wait_until(lambda: re.search("job +ok", server.output))
    assert re.search("Named agents: claude. Not on PATH: .*gemini.*Restart serve", server.output)
    assert "written to transcripts" in server.output and not Path("ran").exists()

    cli("schedule create --heartbeat 1h --message hello --agent claude --model haiku")
    server.wait_until(lambda: Path("ran").exists() and "haiku" in Path("ran").read_text())


def test_flags_add_to_the_files_description_of_the_default_agent(cli, start, only_claude):
    Path("r.toml").write_text('[agents.coder]\nprogram = "claude"\nmodel = "haiku"\nargs = ["--bare"]')
    cli(NOW)
    server = start("serve --no-web --load r.toml --agent coder --model opus", PATH=only_claude)
    ran = server.wait_until(lambda: Path("ran").exists() and Path("ran").read_text())
    assert "--bare" in ran and "opus" in ran and "haiku" not in ran


@pytest.mark.parametrize("flags", ["--agent gemini", "--load named.toml", "--load declared.toml"])
def test_an_agent_that_is_not_installed_is_refused_with_the_way_to_get_it(cli, only_claude, flags):
    Path("named.toml").write_text('[routines.a]\ninterval = 60\nprompt = "x"\nagent = "gemini"')
    Path("declared.toml").write_text('[agents.a]\nprogram = "gemini"')
    assert "npm install -g @google/gemini-cli" in cli.with_env(PATH=only_claude).refused(
        f"serve --no-web {flags}"
    )


def test_scouts_see_what_the_flags_name(cli, start, tmp_path):
    need_bwrap()
    (home := tmp_path / "home").mkdir()
    for name in ("shown", "hidden"):
        (home / name).write_text(f"{name}-file ")
    Path("app").mkdir()
    look = f"sh -c 'cat {home}/* ; echo $SHOWN_KEY $HIDDEN_KEY'"
    cli(NOW + " --shape scout --cwd app")
    cli("schedule create --heartbeat 1h --mode monitor --monitor-name look --shape scout --cwd app")
    server = start(
        "serve --no-web --keep-env 'SHOWN_*' --readable home/shown",
        *("--exec", look, "--monitor", f"look={look}"),
        HOME=str(home),
        SHOWN_KEY="shown-key",
        HIDDEN_KEY="hidden-key",
    )
    server.wait_until(lambda: server.output.count(" ok ") == 2)
    assert [run["reply"].strip() for run in cli.json("schedule runs")] == ["shown-file shown-key"] * 2


def test_a_token_that_cannot_be_used_is_an_error_before_there_is_a_store(cli):
    assert "WAKEFUL_TOKEN" in cli.with_env(WAKEFUL_TOKEN="two words").refused("serve --port 0")
    assert not cli.store.exists()


def test_a_port_in_use_is_an_error_before_anything_fires(cli, start):
    cli(NOW)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        server = start("serve --port", taken.getsockname()[1])
        assert server.child.wait(90) == 1
    assert "is in use" in server.output and "Traceback" not in server.output
    assert cli.json("schedule runs") == []


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--exec cat --agent a:b", "--exec and --agent are given together"),
        ("--exec no-such-program", "is not a program"),
        ("--exec 'cat | wc'", "needs a shell"),
        ("--allow read", "--allow goes with --agent NAME or --exec or --acp"),
        ("--agent json:dumps --model opus", "--model goes with --agent NAME or --exec"),
        ("--agent claud", "Did you mean 'claude'"),
        ("--load typo.toml", "routine 'a', agent: this serve has no agent named 'codr'"),
        ("--load typo.toml", "Did you mean 'coder'"),
        ("--readable missing", "does not exist"),
        ("--acp cat --allow everything", "is not a kind of tool"),
        ("--agent no_such_module:agent", "No module named 'no_such_module'"),
        ("--agent bot.py", "is not MODULE:ATTRIBUTE"),
        ("--agent json:JSONDecoder", "cannot be woken"),
        ("--url http://127.0.0.1/wake", "WAKEFUL_AGENT_SECRET"),
        ("--notify-url http://127.0.0.1/hook", "WAKEFUL_WEBHOOK_SECRET"),
        ("--monitor date", "has no name"),
        ("--port 9000", "does not go with"),
        ("--load named.toml", "'prs' is not registered"),
        ("--load dear.toml", "run_budget"),
        ("--transcripts named.toml/x", "is not a folder that you can write to"),
        ("--exec cat --writable .", "writable: "),
        ("--jcode-home .", "it needs an agent"),
        ("--exec cat --jcode-home missing", "is not a folder"),
        ("--daily-budget lots", "daily_budget"),
        ("--monthly-budget lots", "monthly_budget"),
        ("--max-runs-per-owner 0", "max_runs_per_owner"),
        ("--lane-limit 2", "no default agent is given"),
        ("--exec cat --lane-limit 0", "limit: "),
        ("--exec cat --lane-rate fast", "rate: "),
        ("--load typo.toml --lane-rate codr=5/m", "Did you mean 'coder'"),
        ("--max-concurrent-runs 0", "max_concurrent_runs"),
    ],
)
def test_a_wrong_flag_is_refused_before_there_is_a_store(cli, monkeypatch, flags, message):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    Path("named.toml").write_text('[routines.a]\ninterval = 60\nprompt = "x"\nmonitor = "prs"')
    Path("typo.toml").write_text(
        '[agents.coder]\nexec = "cat"\n[routines.a]\ninterval = 60\nprompt = "x"\nagent = "codr"'
    )
    Path("dear.toml").write_text('[routines.a]\ninterval = 60\nprompt = "x"\nrun_budget = 500')
    assert message in cli.refused(f"serve --no-web {flags}")
    assert not cli.store.exists()
