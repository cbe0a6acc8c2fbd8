"""The command line, from `schedule create` to `serve`, in real processes."""

import anyio
import pytest

from tests.coding.desk import BIG, Lingerer, check_booked, check_stopped_at, working_in
from tests.coding.programs import PROGRAMS


async def test_a_plain_serve_runs_it_and_a_kill_leaves_no_process(name, shell, repo):
    lingerer = Lingerer()
    shell(
        f"schedule create --agent {name} --cwd {repo} --cron '0 2 * * *' --run-budget 0.50 --allow execute "
        f"--name review --message 'MOCK{{sh={lingerer.command}}}'"
    )
    shell("schedule run review")
    shell.serve()
    await lingerer.until(2)
    assert f"&& {name} " in shell("schedule logs review")
    assert len(working_in(repo)) > 2
    shell.server.kill()
    await lingerer.until(0)
    while working_in(repo):
        await anyio.sleep(0.05)


WAYS = [
    pytest.param(name, flag, line, id=f"{flag} {line}")
    for name, program in PROGRAMS.items()
    for flag, line in (("--exec", program.released_exec), ("--acp", program.acp))
    if line
]


@pytest.mark.parametrize(("name", "flag", "line"), WAYS)
async def test_a_command_that_is_one_of_them_goes_on_with_its_session_and_is_bounded(
    name, flag, line, shell, repo, mock
):
    common = "schedule create --session ops --cron '0 9 * * 1-5' --run-budget 0.50"
    shell(f"{common} --name first --message 'MOCK{{tag=first}}'")
    shell(f"{common} --name runaway --message 'MOCK{{tag=runaway;loop=60;{BIG}}}'")
    shell.serve(flag, line, cwd=repo)
    first, runaway = await shell.run("first"), await shell.run("runaway")
    assert (first["outcome"], first["reply"], runaway["outcome"]) == ("ok", "MOCK-REPLY first", "over_budget")
    assert "MOCK-REPLY first" in next(each for each in mock.served("runaway") if each.main).text
    check_stopped_at(mock, 0.50 + first["usd"], PROGRAMS[name].lag)
    check_booked(mock, first["usd"] + runaway["usd"], in_flight=1)
