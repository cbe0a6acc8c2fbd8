"""Inside a run, the command line is an agent's."""

import shlex
from datetime import UTC, datetime

import anyio
import pytest

from tests.adapters.cli.history import play
from wakeful import Budget, Every, Schedule, ScheduleTool, open_scheduler
from wakeful.actors.virtual_clock import VirtualClock
from wakeful.adapters.agents.command import CommandAgent

CREATE = "schedule create --message again"


@pytest.fixture
def agent(cli):
    host_made = {"owner": "alice", "max_iterations": 9, "daily_budget": Budget(usd=1)}
    parent, _ = play(
        cli.store,
        [
            Schedule(Every("10m"), "x", name="mine", mode="task", mission="m", **host_made),
            Schedule(Every("10m"), "x", name="theirs", mode="task", mission="m", owner="bob"),
        ],
        minutes=15,
    )
    return cli.with_env(WAKEFUL_KEY=f"{parent.id}:1")


def test_what_it_creates_belongs_to_the_runs_owner(cli, agent):
    made = agent.json(f"{CREATE} --interval 1m")
    assert made["schedule"]["owner"] == "alice"
    assert made["lineage"] == [cli.json("schedule show mine")["id"]]


def test_it_sees_and_changes_only_its_owners(cli, agent):
    assert [each["name"] for each in agent.json("schedule ls")] == ["mine"]
    assert [each["name"] for each in agent.json("schedule runs")] == ["mine"]
    assert [each["scope"] for each in agent.json("budget")] == ["owner:alice"]
    theirs = cli.json("schedule show theirs")
    for line in ("show", "pause", "cancel", "destroy", "runs", "edit --message x"):
        assert "No series" in agent.refused(f"schedule {line}", theirs["id"])
    for line in ("status", "budget"):
        assert "No series" in agent.refused(line, theirs["id"])
    assert [each["name"] for each in agent.json("schedule cancel --mission m")] == ["mine"]
    assert cli.json("schedule show theirs") == theirs


def test_it_takes_only_its_owners_tasks(cli, agent):
    [theirs] = [entry["id"] for entry in cli.json("inbox") if entry["name"] == "theirs"]
    assert [entry["name"] for entry in agent.json("inbox")] == ["mine"]
    assert [entry["name"] for entry in agent.json("inbox claim --limit 5")] == ["mine"]
    for verb in ("show", "claim", "release", "ack"):
        assert "No inbox entry has the id" in agent.refused(f"inbox {verb}", theirs)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"{CREATE} --interval 30s", "the floor here is 1m"),
        (f"{CREATE} --interval 1h --monitor ls", "a command cannot be given"),
        (f"{CREATE} --interval 1h --owner bob", "acts for 'alice' only"),
        (f"{CREATE} --interval 1h --run-budget unlimited", "only the host"),
        (f"{CREATE} --interval 1h --run-budget steps=1000", "only the host"),
        (f"{CREATE} --interval 1h --session bobs-chat", "is not one of your own sessions"),
        (f"{CREATE} --interval 1h --mission other", "mission: this run can name only its own, 'm'"),
        (f"{CREATE} --interval 1h --mode mission --mission m", "which you are not in"),
        (f"{CREATE} --interval 1h --name mine", "The host has a series named"),
        ("schedule edit mine --daily-budget 2", "only the host"),
        ("schedule edit mine --unset daily_budget", "only the host"),
        ("schedule edit mine --unset max_iterations", "only the host"),
        ("schedule edit mine --unset mission", "only the host"),
        ("schedule edit mine --retries 100", "only the host"),
        ("schedule edit mine --interval 1m", "only the host"),
        ("schedule ls --owner bob", "acts for 'alice' only"),
        ("schedule show mine --owner bob", "acts for 'alice' only"),
        ("schedule cancel --mission m --owner bob", "acts for 'alice' only"),
        ("schedule destroy mine", "Cancel it instead"),
        ("schedule runs --owner bob", "acts for 'alice' only"),
        ("status", "A scheduled run cannot"),
        ("hold", "A scheduled run cannot"),
        ("release", "A scheduled run cannot"),
        ("purge bob --yes", "A scheduled run cannot"),
        ("purge alice --yes", "A scheduled run cannot"),
        ("budget owner:alice --charge 1", "A scheduled run cannot"),
        ("budget owner:alice --monthly 100", "A scheduled run cannot"),
        ("budget mine --monthly 100", "A scheduled run cannot"),
        ("budget owner:bob", "sees only"),
        ("budget --daily 100", "A scheduled run cannot"),
        ("schedule run mine", "A scheduled run cannot"),
        ("import", "A scheduled run cannot"),
        ("export", "A scheduled run cannot"),
        ("simulate", "A scheduled run cannot"),
        ("serve", "A scheduled run cannot"),
    ],
)
def test_it_cannot_loosen_what_binds_it(cli, agent, line, message):
    before = cli.json("schedule ls"), cli.json("budget")
    assert message in agent.refused(line)
    assert (cli.json("schedule ls"), cli.json("budget")) == before


def test_it_can_tighten_its_own_but_not_raise_a_budget_by_declaring_again(agent):
    agent(f"{CREATE} --interval 1h --name child --daily-budget 1")
    assert agent.json("schedule edit child --daily-budget 0.5 --interval 5m")["change"] == "updated"
    assert "only the host" in agent.refused(f"{CREATE} --interval 1h --name child --daily-budget 1")


@pytest.mark.parametrize(
    ("running", "own"), [({"session": "ops"}, "ops"), ({"mode": "mission", "mission": "m"}, "mission:m")]
)
def test_it_can_name_no_session_but_its_runs_and_its_owners(cli, running, own):
    [parent] = play(cli.store, [Schedule(Every("10m"), "x", **running)])
    agent = cli.with_env(WAKEFUL_KEY=f"{parent.id}:1")
    agent(f"{CREATE} --interval 1h --name child --session {own}")
    for line in (f"{CREATE} --interval 1h", "schedule edit child"):
        assert f"not one of your own sessions. Use '{own}'" in agent.refused(f"{line} --session bobs-chat")

    cli(f"schedule edit child --owner {running.get('session', parent.id)} --session chosen-by-the-host")
    assert agent.json("schedule edit child --message new")["schedule"]["session"] == "chosen-by-the-host"


def test_its_routines_file_is_held_to_the_same_rules(agent, tmp_path):
    for body, message in [("interval = 5", "floor"), ('interval = 60\nmonitor = ["ls"]', "a command cannot")]:
        (tmp_path / "r.toml").write_text(f'[routines.a]\nprompt = "x"\n{body}')
        assert message in agent.refused("apply r.toml")


def test_its_routines_file_sets_no_ceiling(cli, agent, tmp_path):
    (tmp_path / "r.toml").write_text('[budgets."owner:alice"]\ndaily = 100')
    before = cli.json("budget")
    assert "budgets" in agent.refused("apply r.toml")
    assert cli.json("budget") == before


def test_the_terms_of_the_tool_that_made_its_series_hold_it_and_what_it_makes(cli, tmp_path):
    async def make():
        async with open_scheduler(cli.store) as scheduler:
            terms = {"floor": "10m", "run_budget": Budget(usd=0.5), "agents": ["writer"]}
            tool = ScheduleTool(scheduler, session="chat", defaults={"retries": 2, "timeout": "5m"}, **terms)
            return (await tool.call({"task": "x", "cron": "@daily"})).series

    (tmp_path / "r.toml").write_text('[routines.applied]\nprompt = "x"\ninterval = "1h"')
    inside = cli.with_env(WAKEFUL_KEY=f"{anyio.run(make).id}:1")
    inside("apply r.toml")
    inside(f"{CREATE} --interval 1h --name created --agent writer")
    for name in ("applied", "created"):
        child = inside.json(f"schedule show {name}")
        options = [child["schedule"][option] for option in ("retries", "timeout", "run_budget")]
        assert options == [2, "5m", {"usd": 0.5}]
        below = cli.with_env(WAKEFUL_KEY=f"{child['id']}:1")
        assert "floor here is 10m" in below.refused(f"{CREATE} --interval 5m")
        for flags in ("--retries 9", "--run-budget 1", "--agent coder", "--monitor-name any"):
            assert "host" in below.refused(f"{CREATE} --interval 1h {flags}")


def test_it_cannot_read_the_log_of_a_series_with_other_permissions(cli):
    async def logging(wake):
        wake.log(f"what {wake.name} saw")

    own = {"owner": "alice", "max_iterations": 1}
    schedules = [Schedule(Every("10m"), "x", name="plain", **own)]
    schedules += [Schedule(Every("10m"), "x", name="wider", allow="all", **own)]
    plain, wider = play(cli.store, schedules, minutes=15, agent=logging)
    inside = cli.with_env(WAKEFUL_KEY=f"{plain.id}:1")
    assert "what plain saw" in inside("schedule logs plain").stdout
    for what in ("wider", f"{wider.id}:1", "wider --follow", "wider --json"):
        assert "only the host can read its log" in inside.refused(f"schedule logs {what}")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--session bobs-chat --owner alice", "not one of your own sessions"),
        ("--session bobs-chat --owner ' alice'", "not one of your own sessions"),
        ("--run-budget steps=1000", "only the host"),
    ],
)
def test_the_flags_of_its_own_mcp_server_are_not_the_hosts_word(agent, flags, message):
    assert message in agent.refused(f"mcp {flags}")


def test_declaring_again_cannot_shed_a_fence_that_the_host_added(cli, agent):
    agent(f"{CREATE} --interval 1h --name child")
    cli("schedule edit child --owner alice --shape scout")
    assert "shape: only the host" in agent.refused(f"{CREATE} --interval 1h --name child")


@pytest.mark.parametrize("which", ['"$WAKEFUL_SERIES"', "--mission m"])
@pytest.mark.parametrize("anyio_backend", ["asyncio"])
async def test_a_run_that_cancels_its_own_series_finishes_and_reports(cli, program, which, anyio_backend):
    command = CommandAgent(["sh", "-c", f"{shlex.join(program)} schedule cancel {which}"])

    async def agent(wake):
        said = await command(wake)
        await wake.spend(usd=0)  # its tick finds any request to stop
        await anyio.lowlevel.checkpoint()
        await wake.spend(usd=0)
        return said

    clock = VirtualClock(datetime.now(UTC), patience=60)
    async with open_scheduler(cli.store, agent, clock=clock) as scheduler:
        series = await scheduler.add(Schedule(Every("1h"), "x", owner="alice", mission="m"))
        await clock.advance("3h")
        assert [run.outcome for run in await scheduler.runs(series)] == ["ok"]
        [report] = await scheduler.inbox.list("report")
        assert report.text.startswith("Cancelled") and (await scheduler.get(series)).status == "archived"
