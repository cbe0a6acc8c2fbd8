import json
from datetime import UTC, datetime

import anyio
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.adapters.tool.calls import done, made, refused
from wakeful import Every, Once, ScheduleTool, open_scheduler
from wakeful.actors.virtual_clock import VirtualClock
from wakeful.adapters.tool import check_floor
from wakeful.adapters.tool.schema import ACTIONS, ARGUMENTS

TEN_PAST = datetime(2031, 1, 1, 0, 10, tzinfo=UTC)


@pytest.fixture
def anyio_backend():
    return "asyncio"  # reading arguments awaits nothing


@pytest.mark.parametrize("filler", [0, 0.0, "0", "", " ", None, "null", "None", [], [""], {}, False])
async def test_filler_in_every_unused_field_is_ignored(tool, filler):
    blank = dict.fromkeys(ARGUMENTS, filler)
    series = await made(tool, **blank | {"task": "x", "wake_in_minutes": 10})
    assert (series.schedule.trigger, series.schedule.prompt) == (Once(TEN_PAST, tz="Europe/Berlin"), "x")
    assert series.schedule.run_budget is None
    assert series.id in (await done(tool, **blank | {"action": "list"})).text
    await done(tool, **blank | {"action": "cancel", "schedule_id": series.id})


async def test_a_zero_delay_beside_a_repeat_is_filler(tool):
    series = await made(tool, repeat_every_minutes=15, wake_in_minutes=0, wake_at="", cron=None)
    assert series.schedule.trigger == Every("15m", tz="Europe/Berlin")


@pytest.mark.parametrize(
    "when",
    [
        {"wake_in_minutes": " 10 "},
        {"wake_in_minutes": "10.0"},
        {"wake_in_minutes": "10 minutes"},
        {"wake_at": "2031-01-01T01:10"},
        {"wake_at": "2031-01-01 01:10:00"},
        {"wake_at": "2031-01-01T00:10:00Z"},
        {"wake_at": "2030-12-31T19:10", "timezone": "america/new_york"},
        {"Wake-In-Minutes": 10, "action": " Create"},
    ],
)
async def test_the_ways_that_models_write_a_time_mean_the_same(tool, when):
    assert (await made(tool, **when)).next_run_at == TEN_PAST


async def test_arguments_may_be_json_text_even_encoded_twice(tool):
    text = json.dumps({"task": "x", "wake_in_minutes": 10, "relevant_files": '["a.py"]'})
    for sent in (text, text.encode(), json.dumps(text)):
        assert (await tool.call(sent)).series.schedule.prompt == "x\n\nRelevant files:\n- a.py"


@pytest.mark.parametrize(
    "when", [{"wake_at": "2031-01-01T00:55"}, {"wake_in_minutes": -5}, {"wake_in_minutes": "-5"}]
)
async def test_a_past_time_is_refused_with_the_time_and_zone(tool, when):
    text = await refused(tool, task="x", **when)
    assert "past" in text and "2031-01-01 01:00:00 Europe/Berlin" in text


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        ({"cron": "0 9 * * *", "repeat_every_minutes": 5}, "repeat_every_minutes and cron each say when"),
        ({"cron": "0 9 * * *", "wake_in_minutes": 5}, "Keep one"),
        ({"wake_at": "2031-02-01T09:00", "wake_in_minutes": 5}, "Keep one"),
        ({"repeat_every_minutes": 5, "repeat_max_iterations": 0}, "unset for no end"),
        ({"cron": "0 9 * * *", "repeat_max_iterations": "0"}, "unset for no end"),
        ({"wake_in_minutes": 5, "repeat_max_iterations": 3}, "repeat_max_iterations: a one-shot fires once"),
        ({"wake_in_minutes": 0, "repeat_every_minutes": 0}, "no time is given"),
        ({"repeat_every_minutes": -1}, "Give 1 or more"),
        ({"wake_in_minutes": "soon"}, "number of minutes"),
        ({"wake_in_minutes": 1e300}, "within 100 years"),
        ({"wake_at": "07/05/2031 8am"}, "2031-05-07"),
        ({"wake_at": "2031-03-30T02:30"}, "does not exist"),
        ({"cron": "0 9 * * *", "timezone": "Berlin"}, "Did you mean 'Europe/Berlin'"),
        ({"cron": "0 0 9 * * *"}, "6 fields"),
        ({"wake_in_minute": 5}, "Did you mean 'wake_in_minutes'"),
        ({"wake_in_minutes": 5, "session": "other"}, "no such argument"),
        ({"wake_in_minutes": 5, "task": None}, "task: it is missing"),
        ({"wake_in_minutes": 5, "task": "x" * 300_000}, "name the file instead"),
        ({"action": "cancle"}, "Did you mean 'cancel'"),
    ],
)
async def test_a_mistake_is_a_short_result_that_says_how_to_fix_it(tool, arguments, advice):
    text = await refused(tool, **{"task": "x"} | arguments)
    assert advice in text and len(text) < 600


@pytest.mark.parametrize(
    "sent", ["{'task': 1}", "[1]", 7, b"\xff", '"x"', object(), "{" * 2_000_000], ids=range(7)
)
async def test_what_is_not_an_object_is_refused(tool, sent):
    result = await tool.call(sent)
    assert not result.ok and result.text.startswith("Error: arguments:")


_anything = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters(), max_size=8),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=3), inner, max_size=2),
    max_leaves=3,
)
_plausible = st.sampled_from(
    [
        *(
            *ACTIONS,
            "n",
            1,
            5,
            0.5,
            10**7,
            10**30,
            "-1",
            "2h",
            "$0.50",
            "unlimited",
            "inbox",
            "spawn",
            "ambient",
        ),
        *(
            "*/5 * * * *",
            "0 0 29 2 *",
            "0 0 L * *",
            "2031-06-01",
            "9999-12-31T23:59",
            "0001-01-01",
            "in 99999w",
        ),
        *("Asia/Tokyo", "\ud800", "\0", "sched_0123456789", {"usd": 1}, {1: 2}),
    ]
)
_sound = st.sampled_from(
    [
        {"task": "x", "wake_in_minutes": 5},
        {"task": "x", "name": "n", "repeat_every_minutes": 5},
        {"task": "x", "name": "n", "cron": "0 9 * * *"},
        *({"action": action, "schedule_id": "n"} for action in ACTIONS),
    ]
)
_slips = st.dictionaries(st.sampled_from(list(ARGUMENTS)), _plausible | _anything, max_size=2)
_calls = st.builds(dict.__or__, _sound, _slips)


@settings(
    max_examples=80, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
@given(st.lists(st.one_of(_calls, _calls.map(json.dumps), _calls, _anything), min_size=6, max_size=12))
def test_no_call_raises_or_fails_without_a_reason(calls):
    async def play():
        async with open_scheduler(":memory:", clock=VirtualClock()) as scheduler:
            tool = ScheduleTool(scheduler, session="chat")
            for call in calls:
                result = await tool.call(call)
                assert "the tool failed" not in result.text
                assert result.ok != result.text.startswith("Error:")
                assert len(result.text.encode()) < 20_000
            for series in await scheduler.list():
                check_floor(series.schedule)
                assert series.schedule.owner == "chat"

    anyio.run(play)
