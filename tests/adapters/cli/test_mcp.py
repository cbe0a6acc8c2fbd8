import anyio
import pytest
from mcp import Client, StdioServerParameters


def test_the_flags_reach_the_tool(cli, program):
    flags = ["mcp", "--session", "chat", "--tz", "Asia/Tokyo", "--floor", "5m", "--run-budget", "0.25"]
    flags += ["--default", "allow=read,edit", "--default", 'metadata={"a": "b=c"}', "--default", "report=ops"]
    server = StdioServerParameters(command=program[0], args=program[1:] + flags, env=cli.env)

    async def ask():
        async with Client(server) as client:
            return [
                await client.call_tool("schedule", {"task": "look", "cron": cron})
                for cron in ("* * * * *", "@daily")
            ]

    assert [result.is_error for result in anyio.run(ask)] == [True, False]
    [schedule] = (each["schedule"] for each in cli.json("schedule ls"))
    assert (schedule["owner"], schedule["tz"], schedule["run_budget"]) == (
        "chat",
        "Asia/Tokyo",
        {"usd": 0.25},
    )
    assert (schedule["allow"], schedule["metadata"]["a"], schedule["report"]) == (
        ["read", "edit"],
        "b=c",
        ["ops"],
    )


def test_a_wrong_flag_is_refused_before_there_is_a_store(cli):
    assert "not a known zone" in cli.refused("mcp --tz Nowhere")
    assert not cli.store.exists()


@pytest.mark.parametrize(
    ("flags", "told"),
    [
        ("--default retries", "NAME=VALUE"),
        ("--default retries=many", "not a plain number"),
        ("--default allow=read --default allow=edit", "given twice"),
        ("--default cwd=no-such-folder", "no-such-folder"),
    ],
)
def test_a_wrong_default_is_refused_before_there_is_a_store(cli, flags, told):
    assert told in cli.refused(f"mcp {flags}")
    assert not cli.store.exists()


def test_inside_a_run_a_default_gives_nothing_that_only_the_host_may_set(cli, program):
    parent = cli.json("schedule create --every 1h --prompt x --owner ada")["id"]
    flags = ["mcp", *(f"--default={each}" for each in ("retries=2", "allow=all", "report=no", "agent=root"))]
    env = cli.env | {"WAKEFUL_KEY": f"{parent}:1"}

    async def ask():
        server = StdioServerParameters(
            command=program[0], args=[*program[1:], *flags, "--agent=root"], env=env
        )
        async with Client(server) as client:
            other = await client.call_tool("schedule", {"task": "look", "cron": "@daily", "agent": "root"})
            assert other.is_error
            await client.call_tool("schedule", {"task": "look", "cron": "@daily"})

    anyio.run(ask)
    child = cli.json("schedule ls")[1]["schedule"]
    assert child["retries"] == 2 and not child.keys() & {"allow", "report", "agent"}
