import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import anyio
import pytest

from tests.adapters.children import Logging, a_wake, finished, git, held_open, need_bwrap, run_once, sh
from wakeful import AgentFailed, Every, InvalidInput, Schedule, Shape, open_scheduler
from wakeful.adapters.agents.command import CommandAgent
from wakeful.adapters.process.children import open_child
from wakeful.adapters.sessions.transcripts import Transcripts


@pytest.fixture
def bwrap():
    need_bwrap()


@pytest.fixture
def home(bwrap, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("PATH", os.defpath)
    return files(
        tmp_path / "home", {".ssh/id": "secret", ".local/share/keys": "secret", "app/README": "shown"}
    )


def files(folder, contents):
    """Makes files. A `Path` as content makes a symlink."""
    for name, content in contents.items():
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, Path):
            path.symlink_to(content)
        else:
            path.write_text(content)
            path.chmod(0o700)
    return folder


async def output_of(command, logged=None, **options):
    wake = a_wake(shape=Shape.SCOUT, running=Logging([] if logged is None else logged))
    async with open_child(command, wake, **options) as child:
        output = b"".join([chunk async for chunk in child.stdout])
        assert await child.wait() == 0, child.stderr
    return output.decode().strip()


async def scout(script, *arguments, **options):
    return await output_of(sh(script, *arguments), **options)


async def test_a_scout_cannot_write_outside_its_scratch_while_a_ship_beside_it_can(bwrap, tmp_path):
    agent, runs = CommandAgent(sh('echo hi > "$WAKEFUL_SESSION"'), cwd=tmp_path), {}
    async with open_scheduler(":memory:", agent) as scheduler, anyio.create_task_group() as group:

        async def run(shape):
            series = await scheduler.add(Schedule(Every("1d"), "Write", session=shape, shape=shape))
            runs[shape] = await finished(scheduler, series)

        group.start_soon(run, "scout")
        group.start_soon(run, "ship")
    assert (runs["scout"].outcome, runs["ship"].outcome) == ("failed", "ok")
    assert "Read-only file system" in runs["scout"].reason
    assert os.listdir(tmp_path) == ["ship"]


async def test_the_scratch_folder_is_writable_and_then_removed(bwrap, tmp_path):
    (tmp_path / "kept").write_text("read me")
    (tmp_path / "kept").chmod(0o400)
    script = """set -e; test "$TMPDIR" = "$WAKEFUL_SCRATCH"; cd "$TMPDIR"
        mkdir a; cat "$1/kept" > a/copy; cat a/copy; ln -s "$1" link; chmod 0 a; echo; pwd"""
    read, scratch = (await scout(script, tmp_path, cwd=tmp_path)).splitlines()
    assert read == "read me" and not os.path.exists(scratch)
    assert (tmp_path / "kept").stat().st_mode & 0o777 == 0o400


SECRETS = (".env", "api/.env.local", "api/tls.pem", "secrets/db", "deploy/client_secret.json", "vault/linked")
HARMLESS = (".env.example", "app.log", "main.py", ".venv/lib/site-packages/certifi/cacert.pem")


@pytest.mark.parametrize("in_git", [True, False])
async def test_a_scout_cannot_read_the_secrets_in_its_checkout(home, in_git):
    app = files(home / "app", dict.fromkeys(SECRETS, "secret\n") | dict.fromkeys(HARMLESS, "shown\n"))
    files(app, {"web/.env": Path("../vault/linked"), "named.env": "named\n", ".gitignore": "*"})
    if in_git:
        files(app, {"test.key": "tracked\n"})
        for arguments in (["init"], ["add", "-f", "test.key"], ["commit", "-m", "First"]):
            git(app, *arguments)
    paths, logged = [app / name for name in (*SECRETS, *HARMLESS, "web/.env", "named.env", "test.key")], []
    read = await output_of(
        sh('cat "$@"; git status --short; true', *paths),
        logged,
        cwd=app / "api" if in_git else app,
        readable=[app / "named.env"],
    )
    assert read.split() == ["shown"] * len(HARMLESS) + ["named"] + ["tracked"] * in_git
    assert logged[0].startswith("Hidden from this scout") and "api/.env.local" in logged[0]


async def test_a_path_that_the_host_names_is_writable(bwrap, tmp_path):
    (out := tmp_path / "out").mkdir()
    await scout('echo hi > "$1/note"', out, writable=[out], store=tmp_path / "schedules.db")
    assert (out / "note").read_text() == "hi\n"


@pytest.mark.parametrize("path", [".", "data", "link", "data/schedules.db", "data/schedules.db-wal"])
def test_a_writable_path_may_not_expose_the_store(tmp_path, path):
    (tmp_path / "data").mkdir()
    (tmp_path / "link").symlink_to(tmp_path / "data")
    for name in ("schedules.db", "schedules.db-wal"):
        (tmp_path / "data" / name).touch()
    with pytest.raises(InvalidInput, match="would let a scout write the store"):
        CommandAgent(["true"], writable=[tmp_path / path], store=tmp_path / "data/schedules.db")


async def test_the_store_is_guarded_even_if_the_agent_was_not_told_of_it(bwrap, tmp_path):
    run = await run_once(CommandAgent(["true"], writable=[tmp_path]), store=tmp_path / "s.db", shape="scout")
    assert run.outcome == "failed" and "would let a scout write the store" in run.reason


async def test_a_scout_cannot_reach_the_store_and_has_no_rights_or_view_of_the_host(bwrap, tmp_path):
    script = """ls -A; mkdir -p "$WAKEFUL_STORE" && echo makes a store
        test -e "/proc/$1" && echo sees the scheduler
        grep -E '^(CapEff|NoNewPrivs)' /proc/self/status | tr -d '\t'
        awk '$2 == "/proc" { mode = substr($4, 1, 2) } END { print mode }' /proc/self/mounts"""
    run = await run_once(
        CommandAgent(sh(script, os.getpid())), store=tmp_path / "s.db", shape="scout", cwd=tmp_path
    )
    assert run.reply.splitlines() == ["CapEff:0000000000000000", "NoNewPrivs:1", "ro"]


async def test_a_scout_gets_no_way_into_a_database_store(bwrap, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "passwords").write_text("hunter2")
    url = f"postgresql://wakeful:hunter2@/wakeful?host={tmp_path}"
    monkeypatch.setenv("DATABASE_URL", url)
    monkeypatch.setenv("PGPASSWORD", "hunter2")
    monkeypatch.setenv("PGPASSFILE", str(tmp_path / "passwords"))
    script = "env; cat passwords; test -S .s.PGSQL.5432 && echo a-socket; true"
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(".s.PGSQL.5432")
        fenced = await scout(script, store=url, keep_env=["*"])
        unfenced = await CommandAgent(sh(script), store=url)(a_wake())
    assert "WAKEFUL_KEY" in fenced and "hunter2" not in fenced and "a-socket" not in fenced
    assert f"WAKEFUL_STORE={url}" in unfenced and unfenced.endswith("hunter2a-socket")


async def test_even_a_daemon_ends_with_its_scout(bwrap, tmp_path):
    with held_open(tmp_path / "held") as held:
        script = """mkfifo "$TMPDIR/up"; setsid sh -c 'echo > "$TMPDIR/up"; exec sleep 100' 3> "$1/held" &
            cat "$TMPDIR/up"; echo started"""
        assert await scout(script, tmp_path, writable=[tmp_path]) == "started"
        assert held.read(1) == b""


async def test_a_scouts_monitor_is_fenced_too(bwrap, tmp_path):
    monitor = ["touch", str(tmp_path / "mark")]
    run = await run_once(CommandAgent(["true"]), monitor=monitor, shape="scout", cwd=tmp_path)
    assert run.outcome == "failed" and "Read-only" in run.reason and not os.listdir(tmp_path)


async def test_a_scouts_monitor_sees_what_the_host_named_for_its_agent(bwrap, monkeypatch):
    monkeypatch.setenv("GH_TOKEN", "named")
    monkeypatch.setenv("DEPLOY_KEY", "unnamed")
    run = await run_once(CommandAgent(["cat"], keep_env=["GH_*"]), monitor=["env"], shape="scout")
    assert "GH_TOKEN=named" in run.reply and "unnamed" not in run.reply


async def test_a_scouts_missing_program_is_named(bwrap):
    with pytest.raises(AgentFailed, match="'no-such-program' could not be started: it was not found"):
        await CommandAgent(["no-such-program"])(a_wake(shape=Shape.SCOUT))


@pytest.mark.parametrize(
    ("stand_in", "reason"),
    [(None, "bwrap is not on PATH"), ("echo 'no user namespaces' >&2; exit 1", "no user namespaces")],
)
async def test_without_a_working_bwrap_a_scout_is_refused(tmp_path, monkeypatch, stand_in, reason):
    agent = CommandAgent([shutil.which("touch"), tmp_path / "ran"])
    if stand_in:
        (tmp_path / "bwrap").write_text(f"#!/bin/sh\n{stand_in}\n")
        (tmp_path / "bwrap").chmod(0o700)
    monkeypatch.setenv("PATH", str(tmp_path))
    run = await run_once(agent, shape="scout")
    assert (
        (run.outcome, run.usd) == ("failed", 0) and run.reason.startswith("refused") and reason in run.reason
    )
    assert not (tmp_path / "ran").exists()


async def test_a_scout_has_an_empty_home_and_tmp_of_its_own_and_sees_only_its_cwd(home, tmp_path):
    files(tmp_path, {"other": "secret"})
    script = 'set -e; grep -rh "" "$1"; mkdir ~/.cache "/tmp/$2"; ! touch new'
    assert await scout(script, tmp_path, tmp_path.name, cwd=home / "app") == "shown"
    assert not (home / ".cache").exists() and not Path("/tmp", tmp_path.name).exists()


async def test_a_cwd_that_is_home_or_holds_it_does_not_show_it(home, tmp_path):
    git(home, "init")
    logged = []
    assert await scout("ls -A", cwd=home, logged=logged) == ""
    assert f"sees {home} as empty" in logged[0]
    assert await scout("ls -A home", cwd=tmp_path) == ""
    assert await scout("ls -A ..", cwd=home / "app") == "app"


async def test_a_store_in_the_cwd_stays_hidden_when_its_files_are_made_or_replaced(home):
    beside = {
        "q.json": "secret",
        "q.json.transcripts/ops": "secret",
        "state/a": "secret",
        "link": Path("README"),
    }
    app = files(home / "app", beside)
    wake, options = (
        a_wake(shape=Shape.SCOUT),
        {"cwd": app, "store": app / "q.json", "hidden": [app / "state"]},
    )
    async with open_child(sh("echo; read go; grep -Rh '' .; touch new"), wake, **options) as child:
        await child.stdout.receive()
        files(app, {"q.json.tmp": "secret", "q.json-wal": "secret"})
        (app / "q.json.tmp").replace(app / "q.json")
        child.feed(b"\n")
        assert b"".join([chunk async for chunk in child.stdout]) == b"shown\nshown\n"
        assert await child.wait() and "Read-only" in child.stderr


async def test_transcripts_are_hidden_wherever_they_are(home):
    sessions = Transcripts(files(home / "app/talks", {"old": "secret"}))
    async with open_scheduler(":memory:", CommandAgent(sh("grep -rh '' .")), sessions=sessions) as scheduler:
        series = await scheduler.add(Schedule(Every("1d"), "Look", shape="scout", cwd=home / "app"))
        assert (await finished(scheduler, series)).reply == "shown"


async def test_a_scout_gets_only_the_variables_that_any_program_needs_or_the_host_names(home, monkeypatch):
    for name in ("AWS_SECRET_ACCESS_KEY", "SSH_AUTH_SOCK", "DISPLAY", "MODEL_KEY", "https_proxy", "LC_TIME"):
        monkeypatch.setenv(name, "C")
    listed = await output_of(["env"], keep_env=["MODEL_*"], env={"GIVEN": "C"})
    names = {line[:-2] for line in listed.splitlines() if line.endswith("=C")} - {"LANG", "LC_ALL"}
    assert names == {"MODEL_KEY", "https_proxy", "LC_TIME", "GIVEN"}


async def test_an_agent_socket_is_closed_to_a_scout_even_in_its_cwd(home, monkeypatch):
    monkeypatch.chdir(home / "app")
    monkeypatch.setenv("SSH_AUTH_SOCK", str(home / "app/agent"))
    with socket.socket(socket.AF_UNIX) as agent, socket.socket(socket.AF_UNIX) as other:
        agent.bind("agent")
        other.bind("other")
        assert await scout("find . -type s -exec test -S {} ';' -print") == "./other"


async def test_the_longest_named_path_decides_what_is_writable(home):
    state = files(home / "state", {"deep/settings": "kept", "shelf/open/note": ""})
    files(home, {".agent": Path("state")})
    script = """cd ~/.agent; cat deep/settings; echo >> shelf/open/note; touch new
        echo hook > deep/settings; rm deep/settings; mv deep aside; touch shelf/new; true"""
    readable = [state / "deep/settings", state / "shelf", home / "absent"]
    assert await scout(script, writable=[state / "shelf/open", "~/.agent"], readable=readable) == "kept"
    found = {str(path.relative_to(state)): path.read_text() for path in state.rglob("*") if path.is_file()}
    assert found == {"deep/settings": "kept", "shelf/open/note": "\n", "new": ""}


async def test_a_named_path_that_a_scout_could_redirect_is_refused(home):
    state = files(home / "state", {"settings": home / ".ssh/id"})
    with pytest.raises(AgentFailed, match=r"refused: .*could redirect the symlink"):
        await scout("true", writable=[state], readable=[state / "settings"])


NVM = ".nvm/versions/node/v22"
LOOK = "#!/bin/sh\necho started; cat ~/.ssh/id ~/.local/share/keys ~/app/README; true"


@pytest.mark.parametrize(
    ("program", "layout"),
    [
        (".local/bin/agent", {".local/bin/agent": Path("../share/agent/1"), ".local/share/agent/1": LOOK}),
        (
            f"{NVM}/bin/agent",
            {
                f"{NVM}/bin/agent": Path("../lib/node_modules/agent/cli.js"),
                f"{NVM}/lib/node_modules/agent/cli.js": "#!/usr/bin/env -S node --flag\n",
                f"{NVM}/bin/node": f"#!/bin/sh\n. ~/{NVM}/lib/node_modules/dependency/index.js",
                f"{NVM}/lib/node_modules/dependency/index.js": LOOK,
            },
        ),
        (
            ".pyenv/shims/agent",
            {".pyenv/shims/agent": "#!/bin/sh\n. ~/.pyenv/versions/3", ".pyenv/versions/3": LOOK},
        ),
        ("agent", {"agent": LOOK}),
    ],
    ids=["linked", "nvm", "pyenv", "loose"],
)
async def test_a_program_in_the_home_folder_starts_and_sees_no_secret_beside_it(home, program, layout):
    files(home, layout)
    env = {"PATH": f"{(home / program).parent}:{os.defpath}"}
    assert await output_of(["agent"], env=env) == "started"


async def test_a_script_in_a_venv_finds_its_python_and_packages(home):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", home / "venv"], check=True)
    files(next(home.glob("venv/lib/*/site-packages")), {"package.py": "print('started')"})
    files(home, {"scripts/agent": f"#!{home}/venv/bin/python\nimport package"})
    assert await output_of([f"{home}/scripts/agent"]) == "started"
    assert await output_of([f"{home}/venv/bin/python", "-u", f"{home}/scripts/agent"]) == "started"


async def test_a_scout_in_a_worktree_reads_its_history_but_follows_no_planted_link(home):
    for arguments in (["init"], ["add", "."], ["commit", "-m", "First"], ["worktree", "add", "../tree"]):
        git(home / "app", *arguments)
    assert await scout("git log --format=%s; git status -s; ls ../app", cwd=home / "tree") == "First"
    (home / "tree/.git").write_text(f"gitdir: {home}/.ssh")
    assert await scout("ls -A ..", cwd=home / "tree") == "tree"
