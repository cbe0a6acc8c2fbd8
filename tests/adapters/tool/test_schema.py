import re

import pytest
from agents.strict_schema import ensure_strict_json_schema
from jsonschema import Draft202012Validator

from wakeful import ScheduleTool


@pytest.mark.parametrize("monitors", [[], ["inbox"]])
async def test_the_openai_sdk_finds_nothing_to_change_for_strict_mode(scheduler, monitors):
    tool = ScheduleTool(scheduler, session="chat", monitors=monitors)
    assert ensure_strict_json_schema(tool.schema) == tool.schema


async def test_it_is_a_plain_object_of_json_schema_2020_12_as_anthropic_requires(tool):
    Draft202012Validator.check_schema(tool.schema)
    assert tool.schema["type"] == "object" and not {"oneOf", "anyOf", "allOf"} & tool.schema.keys()
    assert all(re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", name) for name in [tool.name, *tool.schema["properties"]])
    assert len(tool.description) <= 1024


async def test_a_call_that_strict_mode_allows_is_carried_out(tool):
    call = dict.fromkeys(tool.schema["required"])
    call |= {"action": "create", "task": "x", "cron": "0 9 * * *", "monitor": "inbox"}
    validator = Draft202012Validator(tool.schema)
    assert validator.is_valid(call) and not validator.is_valid(call | {"monitor": "other"})
    assert (await tool.call(call)).ok


async def test_the_description_names_the_zone_and_floor_and_does_not_change_with_time(scheduler, clock):
    tool = ScheduleTool(scheduler, session="chat", tz="Asia/Tokyo", floor="15m")
    before = tool.description
    await clock.advance("2d")
    assert "Asia/Tokyo" in before and "15m" in before and tool.description == before
