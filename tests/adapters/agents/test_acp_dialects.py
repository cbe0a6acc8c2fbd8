"""AcpAgent against agents that keep the protocol loosely."""

import json
import sys
from pathlib import Path

import pytest

from tests.adapters.agents.waking import wake
from wakeful import Budget, open_scheduler
from wakeful.actors.virtual_clock import VirtualClock
from wakeful.adapters.agents.acp import AcpAgent

USAGE = {"totalTokens": 1100, "inputTokens": 1000, "outputTokens": 100}
OPTION = {"type": "select", "id": "llm", "name": "Model", "category": "model", "options": []}


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
async def scheduler(tmp_path):
    command = [sys.executable, "-S", Path(__file__).with_name("acp_stand_in.py"), tmp_path / "script"]
    agent = AcpAgent(command, state=tmp_path / "state")
    async with open_scheduler(":memory:", agent, clock=VirtualClock(patience=60)) as opened:
        yield opened


@pytest.fixture
def play(scheduler, tmp_path):
    async def play(prompt, load=None, new=None, more=(), **options):
        script = {"session/prompt": prompt, "session/load": load or [{"result": {}}], **dict(more)}
        script["session/new"] = [{"result": {"sessionId": "one", **(new or {})}}]
        (tmp_path / "script").write_text(json.dumps(script))
        return await wake(scheduler, "go", **options)

    return play


@pytest.fixture
def asked(tmp_path):
    lines = (tmp_path / "script.asked").read_text
    return lambda: {each["method"]: each["params"] for each in map(json.loads, lines().splitlines())}


def says(text, who="agent"):
    return {"sessionUpdate": f"{who}_message_chunk", "content": {"type": "text", "text": text}}


def calls(**fields):
    return {"sessionUpdate": "tool_call", "toolCallId": "1", "title": "ls", **fields}


def totals(**fields):
    return {"sessionUpdate": "usage_update", "used": 1, "size": 100, **fields}


def ends(**fields):
    return {"result": {"stopReason": "end_turn", **fields}}


def fails(message):
    return {"error": {"code": -32000, "message": message}}


@pytest.mark.parametrize(
    ("model", "updates", "usd"),
    [
        ("gpt-4o", [], 0.0035),
        ("gpt-4o", [totals(cumulativeUsage={"totalTokens": 600})], 0.0035),
        ("gpt-4o", [totals(cost={"amount": 0.25, "currency": "USD"})], 0.25),
        ("gpt-4o", [totals(cost={"amount": 0.25, "currency": "USD"}, cumulativeUsage=USAGE)], 0.25),
        (None, [], None),
    ],
)
async def test_the_usage_in_the_answer_is_booked_once(play, model, updates, usd):
    run = await play([*updates, says("hi"), ends(usage=USAGE)], new={"models": {"currentModelId": model}})
    assert (run.outcome, run.tokens, run.estimated) == ("ok", 1100, usd is None)
    assert run.usd == pytest.approx(usd) if usd else run.usd > 0


@pytest.mark.parametrize("late", ["after the answer", "after the prompt"])
async def test_replayed_history_is_neither_reply_nor_step_nor_log(play, scheduler, late):
    await play([calls(), says("old reply"), ends()])
    history = [says("old prompt", "user"), calls(status="completed", title="old call"), says("old reply")]
    before, during = (history, []) if late == "after the answer" else ([], history)
    run = await play([*during, says("new reply"), ends()], load=[{"result": {}}, *before])
    assert (run.reply, run.steps, run.reason) == ("new reply", 0, None)
    assert await scheduler.logs(run) == []


async def test_tool_calls_their_output_and_cost_are_logged(play, scheduler):
    output = [{"type": "content", "content": {"type": "text", "text": "a.txt"}}]
    done = {"sessionUpdate": "tool_call_update", "toolCallId": "1", "status": "completed", "content": output}
    cost = totals(cost={"amount": 0.25, "currency": "USD"})
    run = await play([calls(rawInput={"path": "."}), done, cost, says("one file"), ends()])
    lines = [line.text for line in await scheduler.logs(run)]
    assert lines == ['tool: ls {"path":"."}', "output: a.txt", "step: $0.25"]


@pytest.mark.parametrize(
    ("offer", "method", "key"),
    [
        ({"configOptions": [OPTION | {"currentValue": "big"}]}, "session/set_config_option", "value"),
        ({"models": {"currentModelId": "big"}}, "session/set_model", "modelId"),
    ],
)
async def test_the_schedules_folder_and_model_are_asked_for(play, asked, tmp_path, offer, method, key):
    run = await play([says("hi"), ends(usage=USAGE)], new=offer, cwd=tmp_path, model="gpt-4o")
    assert (asked()["session/new"]["cwd"], asked()[method][key]) == (str(tmp_path), "gpt-4o")
    assert (run.usd, run.reason) == (pytest.approx(0.0035), None)


async def test_a_model_that_cannot_be_had_is_told(play):
    run = await play([says("hi"), ends()], model="small", target="spawn")
    assert run.outcome == "ok" and "no choice of model" in run.reason
    offer, refusal = {"models": {"currentModelId": "big"}}, {"session/set_model": [fails("unknown")]}
    run = await play([ends()], new=offer, more=refusal, model="small", run_budget=Budget(usd=1))
    assert (run.outcome, run.usd) == ("failed", 0) and "refused the model 'small'" in run.reason


@pytest.mark.parametrize(
    ("message", "outcome", "sign_in"),
    [
        ("Authentication required", "failed", True),
        ("disk full", "failed", False),
        ("Rate limit", "skipped", False),
    ],
)
async def test_the_code_for_signing_in_is_read_with_its_message(play, message, outcome, sign_in):
    run = await play([fails(message)])
    assert (run.outcome, "sign in" in run.reason) == (outcome, sign_in) and message in run.reason


async def test_a_session_that_cannot_be_loaded_starts_afresh_and_says_so(play):
    await play([says("one"), ends()])
    run = await play([says("two"), ends()], load=[fails("no such session")])
    assert (run.outcome, run.reply) == ("ok", "two") and "starts afresh" in run.reason
