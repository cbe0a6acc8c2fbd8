import re

import pytest
from agents.strict_schema import ensure_strict_json_schema
from jsonschema import Draft202012Validator

from wakeful import ScheduleTool


@pytest.mark.parametrize("monitors", [[], ["inbox"]])
async def test_the_openai_sdk_finds_nothing_to_change_for_strict_mode(scheduler, monitors):
    tool = ScheduleTool(scheduler, session="chat", monitors=monitors, agents=monitors)
    assert ensure_strict_json_schema(tool.strict_schema) == tool.strict_schema


async def test_it_is_a_plain_object_of_json_schema_2020_12_as_anthropic_requires(tool):
    Draft202012Validator.check_schema(tool.schema)
    assert tool.schema["type"] == "object" and not {"oneOf", "anyOf", "allOf"} & tool.schema.keys()
    assert all(re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", name) for name in [tool.name, *tool.schema["properties"]])
    assert len(tool.description) <= 1024


async def test_gemini_finds_no_union_or_null_and_need_send_only_what_it_means(tool):
    for each in tool.schema["properties"].values():
        assert isinstance(each["type"], str) and None not in each.get("enum", ())
    call = {"action": "create", "task": "x", "wake_in_minutes": 5}
    Draft202012Validator(tool.schema).validate(call)
    assert (await tool.call(call)).ok


async def test_agents_and_monitors_are_arguments_only_when_some_are_offered(scheduler):
    bare = ScheduleTool(scheduler, session="chat", monitors=[])
    assert not {"agent", "monitor"} & (bare.schema["properties"] | bare.strict_schema["properties"]).keys()
    offering = ScheduleTool(scheduler, session="chat", agents=["coder", "writer"])
    assert offering.schema["properties"]["agent"]["enum"] == ["coder", "writer", "n/a"]


async def test_a_call_that_strict_mode_allows_is_carried_out(tool):
    call = dict.fromkeys(tool.strict_schema["required"])
    call |= {"action": "create", "task": "x", "cron": "0 9 * * *", "monitor": "inbox"}
    validator = Draft202012Validator(tool.strict_schema)
    assert validator.is_valid(call) and not validator.is_valid(call | {"monitor": "other"})
    assert (await tool.call(call)).ok


async def test_the_description_names_the_zone_and_floor_and_does_not_change_with_time(scheduler, clock):
    tool = ScheduleTool(scheduler, session="chat", tz="Asia/Tokyo", floor="15m")
    before = tool.description
    await clock.advance("2d")
    assert "Asia/Tokyo" in before and "15m" in before and tool.description == before
