"""Where a reminder's answer goes, what the model is told of that, and what happens when it fails."""

from contextlib import asynccontextmanager

import pytest
from mcp import Client

from tests.adapters.tool.calls import done, made
from wakeful import AgentFailed, Budget, Every, Result, RetryLater, Schedule, ScheduleTool, open_scheduler
from wakeful.adapters.mcp import mcp_server

REMINDER = {"task": "Remind me to call the dentist", "wake_in_minutes": 20}


class Phone(list):
    async def __call__(self, entry):
        self.append(entry)

    def reports(self):
        return [(entry.cause, entry.text) for entry in self if entry.kind == "report"]


@pytest.fixture
def phone():
    return Phone()


@pytest.fixture
async def scheduler(agent, clock, phone):
    async with open_scheduler(":memory:", agent, clock=clock, notify=phone) as scheduler:
        yield scheduler


def answering(*answers):
    """Each wake gets the next answer, and the last is repeated. An exception is raised."""
    left = list(answers)

    async def act(wake):
        answer = left.pop(0) if len(left) > 1 else left[0]
        if isinstance(answer, Exception):
            raise answer
        return answer

    return act


@pytest.fixture
def agent():
    """Unlike the usual one, it books nothing unless its `act` does."""

    async def agent(wake):
        agent.wakes.append(wake)
        return await agent.act(wake)

    agent.wakes, agent.act = [], answering("Call the dentist.")
    return agent


@pytest.fixture(params=["directly", "over MCP"])
def connect(request, tool):
    @asynccontextmanager
    async def connect():
        if request.param == "directly":

            async def call(**arguments):
                return (await done(tool, **arguments)).text

            yield call
            return
        async with Client(mcp_server(tool)) as client:

            async def call_over_mcp(**arguments):
                return (await client.call_tool("schedule", arguments)).content[0].text

            yield call_over_mcp

    return connect


async def next_turn(scheduler):
    async with scheduler.turn("chat") as turn:
        return turn.message("Thanks", history_has_wakes=False)


@pytest.mark.parametrize("target", [None, "spawn"])
async def test_a_reminder_is_sent_and_joins_the_next_turn_once(connect, scheduler, clock, phone, target):
    async with connect() as call:
        confirmation = await call(**REMINDER, target=target)
    assert 'notifications by the receiver "default", and session "chat" gets them too' in confirmation
    await clock.advance("21m")
    assert [(each.text, each.session, each.owner) for each in phone] == [
        ("Call the dentist.", "chat", "chat")
    ]
    assert "Call the dentist." in await next_turn(scheduler)
    assert await next_turn(scheduler) == "Thanks"


@pytest.mark.parametrize("error", [AgentFailed("refused", spent_nothing=True), RetryLater("1m")])
async def test_a_reminder_outlasts_a_passing_error_with_no_retries_set(tool, agent, clock, phone, error):
    agent.act = answering(error, error, "Call the dentist.")
    await made(tool, **REMINDER)
    await clock.advance("1h")
    assert phone.reports() == [(None, "Call the dentist.")]
    assert "dentist" not in (await done(tool, action="list")).text


@pytest.mark.parametrize(
    ("error", "attempts"),
    [(AgentFailed("the key is revoked", spent_nothing=True), 4), (RuntimeError("the key is revoked"), 1)],
    ids=["known to have done nothing", "may have acted"],
)
async def test_a_reminder_that_fails_for_good_is_told_of_in_every_place(
    connect, scheduler, agent, clock, phone, error, attempts
):
    agent.act = answering(error)
    async with connect() as call:
        await call(**REMINDER)
        await clock.advance("1d")
        listing = await call(action="list")
    [(cause, text)] = phone.reports()
    assert (len(agent.wakes), cause) == (attempts, "failed")
    for told in (text, listing, await next_turn(scheduler)):
        assert "the key is revoked" in told and REMINDER["task"] in told


async def test_list_shows_only_this_owners_latest_failures_and_only_for_a_week(tool, agent, clock):
    agent.act = answering(RuntimeError("no\n- forged line"))
    await made(tool.bound("other"), "secret", wake_in_minutes=1)
    for number in range(1, 13):
        await made(tool, f"job {number:02}", wake_in_minutes=13 - number)
    await clock.advance("6d")
    _, heading, *lines, more = (await done(tool, action="list")).text.splitlines()
    assert "will not run again" in heading and "latest 10 of 12" in more
    assert [line[-7:-1] for line in lines] == [f"job {number:02}" for number in range(1, 11)]
    assert (await done(tool, action="list", name="job 12")).text.count("failed on") == 1
    await clock.advance("2d")
    assert "job" not in (await done(tool, action="list")).text


async def test_list_shows_a_reminder_that_was_too_late_to_run(agent, clock, tmp_path):
    async with open_scheduler(tmp_path / "db", clock=clock) as manager:
        await made(ScheduleTool(manager, session="chat", defaults={"max_lateness": "5m"}), **REMINDER)
    await clock.advance("1h")
    async with open_scheduler(tmp_path / "db", agent, clock=clock) as scheduler:
        await clock.advance("1s")
        assert "skipped on" in (await done(ScheduleTool(scheduler, session="chat"), action="list")).text
        assert "gave no answer" in await next_turn(scheduler)


async def test_list_says_why_a_series_is_failing_until_it_works_again(tool, agent, clock):
    agent.act = answering("fine", *[RuntimeError("disk full")] * 2, Result.silent())
    await made(tool, repeat_every_minutes=60)
    await clock.advance("3h")
    listing = (await done(tool, action="list")).text
    assert "FAILING (2 in a row): failed on" in listing and "disk full" in listing
    await clock.advance("1h")
    assert "FAILING" not in (await done(tool, action="list")).text


async def test_list_says_why_runs_are_skipped(scheduler, clock):
    tool = ScheduleTool(scheduler, session="chat", daily_budget=Budget(runs=1))
    await made(tool, repeat_every_minutes=60)
    await clock.advance("3h")
    listing = (await done(tool, action="list")).text
    assert "skipped on" in listing and "daily ceiling" in listing and "FAILING" not in listing


@pytest.mark.parametrize(
    ("receivers", "report", "told", "sent_to"),
    [
        ([], True, "to send them as notifications, so promise none", []),
        (["ops"], True, 'No running scheduler has the receiver "default"', []),
        (["default", "ops"], ["ops"], 'by the receiver "ops", and', ["ops"]),
        (["default"], False, "the host has turned its reports off", []),
    ],
)
async def test_the_confirmation_says_where_the_answer_does_go(agent, clock, receivers, report, told, sent_to):
    phones = {name: Phone() for name in receivers}
    async with open_scheduler(":memory:", agent, clock=clock, notify=phones or None) as scheduler:
        tool = ScheduleTool(scheduler, session="chat", defaults={"report": report})
        assert told in (await done(tool, **REMINDER, name="n")).text
        assert told in (await done(tool, task="Replaced", wake_in_minutes=5, name="n")).text
        await clock.advance("1h")
    assert [name for name, phone in phones.items() if phone.reports()] == sent_to


async def test_the_confirmation_warns_of_a_failing_receiver_without_its_error(agent, clock):
    async def down(entry):
        raise RetryLater("10m", "/etc/secret is unreadable")

    async with open_scheduler(":memory:", agent, clock=clock, notify=down) as scheduler:
        await scheduler.add(Schedule(Every("1h"), "x"))
        await clock.advance("65m")
        text = (await done(ScheduleTool(scheduler, session="chat"), **REMINDER)).text
    assert "failing at present" in text and "secret" not in text


async def test_a_tool_on_a_manager_knows_the_receivers_of_the_scheduler_that_fires(
    agent, clock, phone, tmp_path
):
    async with (
        open_scheduler(tmp_path / "db", agent, clock=clock, notify=phone),
        open_scheduler(tmp_path / "db", clock=clock) as manager,
    ):
        await clock.advance("1s")
        confirmation = await done(ScheduleTool(manager, session="chat"), **REMINDER)
        await clock.advance("21m")
    assert 'by the receiver "default"' in confirmation.text
    assert phone.reports() == [(None, "Call the dentist.")]
