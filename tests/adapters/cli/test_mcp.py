import anyio
from mcp import Client, StdioServerParameters


def test_the_flags_reach_the_tool(cli, program):
    flags = ["mcp", "--session", "chat", "--tz", "Asia/Tokyo", "--floor", "5m", "--run-budget", "0.25"]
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


def test_a_wrong_flag_is_refused_before_there_is_a_store(cli):
    assert "not a known zone" in cli.refused("mcp --tz Nowhere")
    assert not cli.store.exists()
