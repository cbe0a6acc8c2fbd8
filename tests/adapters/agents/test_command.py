import json
import os
from datetime import UTC, datetime

import pytest

from tests.adapters.children import a_wake, finished, need_bwrap, run_once, sh
from wakeful import AgentFailed, Budget, Every, InvalidInput, RetryLater, Schedule, Signal, open_scheduler
from wakeful.adapters.agents.command import CommandAgent
from wakeful.adapters.agents.output import MAX_OUTPUT, Format, Reading

USAGE = {"input_tokens": 10, "output_tokens": 20, "cache_read_input_tokens": 70}
INIT = {"type": "system", "subtype": "init", "session_id": "s1"}


def result(text="All green.", cost=0.25, **fields):
    event = {"type": "result", "subtype": "success", "is_error": False, "session_id": "s1", "usage": USAGE}
    return event | {"result": text, "total_cost_usd": cost} | fields


def message(name, tokens):
    return {"type": "assistant", "message": {"id": name, "usage": {"input_tokens": tokens}}}


def printing(*lines, then="", **options):
    lines = [line if isinstance(line, str) else json.dumps(line) for line in lines]
    return CommandAgent(sh(f"printf '%s\\n' \"$@\"; {then}", *lines), **options)


async def test_the_prompt_goes_in_and_stdout_is_the_reply():
    wake = a_wake("Prüfe 🚀 " * 20_000 + "end")
    assert await CommandAgent(["cat"])(wake) == wake.prompt


@pytest.mark.parametrize("shape", ["ship", "scout"])
async def test_signals_of_any_size_are_in_a_file_that_ends_with_the_command(shape):
    if shape == "scout":
        need_bwrap()
    payloads = ["$(false) " * 20_000, {"build": 812}]
    wake = a_wake(
        shape=shape, signals=tuple(Signal("ci", each, datetime(2031, 1, 1, tzinfo=UTC)) for each in payloads)
    )
    reply = await CommandAgent(sh('echo "$WAKEFUL_SIGNALS_FILE"; cat "$WAKEFUL_SIGNALS_FILE"'))(wake)
    path, signals = reply.split("\n")
    assert [each["payload"] for each in json.loads(signals)] == payloads
    assert not os.path.exists(os.path.dirname(path))


async def test_a_backfill_has_its_own_due_time_and_nothing_of_an_outer_run(monkeypatch):
    monkeypatch.setenv("WAKEFUL_SIGNALS_FILE", "outer")
    agent = CommandAgent(sh("echo $WAKEFUL_DUE_AT $WAKEFUL_BACKFILL $WAKEFUL_SIGNALS_FILE"))
    wake = a_wake(backfill=True)
    assert await agent(wake) == f"{wake.due_at.isoformat()} 1"


async def test_a_command_that_reports_nothing_has_an_unknown_cost():
    run = await run_once(CommandAgent(["true"]))
    assert (run.outcome, run.reply, run.usd) == ("ok", None, None)


@pytest.mark.parametrize(
    "lines",
    [
        [result()],
        [json.dumps(result(), indent=2)],
        [json.dumps([INIT, result()])],
        ["\ufeff" + json.dumps(result()) + "\r"],
        ["Now using node v22", result()],
        [{"result": "All green.", "total_cost_usd": 0.25, "usage": USAGE}],
        [INIT, message("a", 30), message("a", 30), {"type": "user"}, message("b", 40), result()],
    ],
    ids=["json", "indented", "verbose", "bom-crlf", "banner", "bare", "stream"],
)
async def test_claude_codes_output_is_recognised(lines):
    run = await run_once(printing(*lines))
    assert (run.outcome, run.reply, run.usd, run.tokens) == ("ok", "All green.", 0.25, 100)


@pytest.mark.parametrize(
    "reply",
    [
        '{"result": "42"}',
        '{"type": "result", "result": "pass"}',
        '{"service": "billing", "total_cost_usd": 1200}',
        "[1, 2]",
        f"The log has:\n{json.dumps(result())}\nwhich looks fine.",
    ],
)
async def test_a_reply_that_happens_to_be_json_is_left_alone(reply):
    run = await run_once(printing(reply))
    assert (run.reply, run.usd) == (reply, None)


async def test_text_output_is_never_read_as_json():
    run = await run_once(printing(result(), output="text"))
    assert (json.loads(run.reply), run.usd) == (result(), None)


@pytest.mark.parametrize(
    ("event", "then", "reason"),
    [
        (result("Credit is too low", is_error=True), "", "Credit is too low"),
        (result(None, subtype="error_max_turns"), "exit 1", "error_max_turns"),
        (result(), "echo 'push failed' >&2; exit 2", "status 2: push failed"),
    ],
)
async def test_cost_is_booked_when_the_command_fails(event, then, reason):
    run = await run_once(printing(event, then=then))
    assert (run.outcome, run.usd) == ("failed", 0.25) and reason in run.reason


async def test_a_stream_that_ends_without_its_result_is_a_failure():
    run = await run_once(printing(INIT, message("a", 30)))
    assert (run.outcome, run.tokens, run.usd, run.estimated) == ("failed", 30, 0.00015, True)


async def test_cached_tokens_do_not_stop_a_stream_far_below_its_dollar_ceiling():
    usage = {"input_tokens": 100, "cache_read_input_tokens": 50_000}
    calls = [{"type": "assistant", "message": {"id": n, "usage": usage}} for n in range(10)]
    total = result(cost=0.15, usage={name: 10 * count for name, count in usage.items()})
    run = await run_once(printing(INIT, *calls, total), run_budget=Budget(usd=0.5))
    assert (run.outcome, run.usd, run.tokens, run.estimated) == ("ok", 0.15, 501_000, False)


@pytest.mark.parametrize(
    ("lines", "cumulative", "usd", "estimated"),
    [
        ([{"n": 1000}, {"n": 3000, "usd": 0.1}], True, 0.1, False),
        ([{"n": 1000, "usd": 0.1}, {"n": 3000, "usd": 0.1}], True, 0.1, False),
        ([{"usd": 0.1}, {"n": 1000}, {"usd": 0.1}], True, 0.1, False),
        ([{"n": 1000}, {"usd": 0.1}], False, 0.1, False),
        ([{"n": 1000}, {"n": 3000, "usd": 0.1}], False, 0.105, True),
    ],
)
async def test_dollars_that_come_later_replace_the_estimate_that_they_cover(
    lines, cumulative, usd, estimated
):
    run = await run_once(
        printing(*lines, output="jsonl", cost_field="usd", tokens_field="n", cumulative=cumulative)
    )
    assert (run.usd, run.estimated) == (usd, estimated)


@pytest.mark.parametrize(("command", "usd"), [(["no-such-program"], 0), (["false"], 1)])
async def test_only_a_command_that_never_started_is_spared_its_reservation(command, usd):
    run = await run_once(CommandAgent(command), run_budget=Budget(usd=1))
    assert (run.outcome, run.usd) == ("failed", usd)


async def test_a_token_ceiling_stops_a_claude_stream_before_its_result():
    agent = printing(INIT, message("a", 600), message("b", 600), then="sleep 100")
    run = await run_once(agent, run_budget=Budget(tokens=1000))
    assert (run.outcome, run.tokens) == ("over_budget", 1200)


async def test_two_claude_calls_in_one_script_are_both_paid_for():
    run = await run_once(printing(result("first", 0.25), result("second", 0.5, session_id="s2")))
    assert (run.reply, run.usd, run.tokens) == ("second", 0.75, 200)


@pytest.mark.parametrize(
    ("field", "cumulative", "amounts", "usd", "steps"),
    [
        ("total_cost_usd", None, [0.1, 0.2, 0.2, 0.3], 0.3, 3),
        ("total_cost_usd", None, [0.2, 0.5, 0.1], 0.6, 3),
        ("total_cost_usd", False, [0.1, 0.1, 0.1], 0.3, 3),
        ("cost", None, [0.1, "0.1", None, 0.1], 0.3, 3),
        ("cost", True, [0.1, 0.2, 0.3], 0.3, 3),
        ("total_cost_usd", None, [0], 0, 1),
    ],
)
async def test_totals_and_steps_are_charged_exactly(field, cumulative, amounts, usd, steps):
    lines = [*({field: amount} for amount in amounts), "a stray log line", {"result": "Done."}]
    run = await run_once(printing(*lines, output="jsonl", cost_field=field, cumulative=cumulative))
    assert (run.reply, run.usd, run.steps) == ("Done.", usd, steps)


async def test_fields_can_be_nested():
    lines = [{"use": {"usd": 0.5, "n": 7}}, {"use": {"n": 3}, "out": {"text": {"stuck": 2}}}]
    agent = printing(
        *lines, output="jsonl", reply_field="out.text", cost_field="use.usd", tokens_field="use.n"
    )
    run = await run_once(agent)
    assert (run.reply, run.usd, run.tokens) == ('{"stuck":2}', 0.500015, 10)


@pytest.mark.parametrize("cost", ["-1", "NaN", '"NaN"', '"cheap"', "true", "1e999"])
async def test_a_cost_that_is_not_an_amount_stops_the_run(cost):
    run = await run_once(printing(f'{{"total_cost_usd": {cost}}}', then="sleep 100", output="jsonl"))
    assert run.outcome == "failed" and "cannot be booked" in run.reason


async def test_jsonl_with_no_json_in_it_is_a_failure():
    with pytest.raises(AgentFailed, match="printed no JSON lines, but: 'Please log in'"):
        await printing("Please log in", output="jsonl")(a_wake())


@pytest.mark.parametrize("extra", [{}, {"result": "working"}])
async def test_a_ceiling_stops_a_command_as_it_streams(extra):
    agent = printing(*[{"cost": 0.1} | extra] * 10, then="sleep 100", output="jsonl", cost_field="cost")
    run = await run_once(agent, run_budget=Budget(usd=1))
    assert (run.outcome, run.usd, run.steps) == ("over_budget", 1.0, 10)


async def test_what_a_command_reports_as_it_is_stopped_is_booked():
    script = """trap 'echo "$1"; exit 1' TERM; sleep 100 & echo "$1"; wait"""
    agent = CommandAgent(sh(script, '{"cost": 1}'), output="jsonl", cost_field="cost")
    run = await run_once(agent, run_budget=Budget(usd=1))
    assert (run.outcome, run.usd) == ("over_budget", 2.0)


@pytest.mark.parametrize("output", ["auto", "jsonl"])
@pytest.mark.parametrize("then", ["", "sleep 100"])
async def test_a_reply_is_kept_when_its_own_charge_reaches_the_ceiling(output, then):
    run = await run_once(printing(result(cost=1.5), then=then, output=output), run_budget=Budget(usd=1))
    assert (run.outcome, run.reply, run.usd) == ("ok", "All green.", 1.5)


@pytest.mark.parametrize("output", ["auto", "jsonl"])
@pytest.mark.parametrize(
    ("word", "outcome", "status", "reports"),
    [
        ("report", "ok", "active", ["Why."]),
        ("silent", "silent", "active", []),
        ("failed", "failed", "active", ["failed"]),
        ("done", "ok", "completed", ["Why."]),
        ("dome", "failed", "active", ["failed"]),
    ],
)
async def test_a_command_can_return_a_structured_result(output, word, outcome, status, reports):
    agent = printing({"wakeful": word, "result": "Why."}, output=output)
    async with open_scheduler(":memory:", agent) as scheduler:
        series = await scheduler.add(Schedule(Every("1d"), "Poll CI", session="ops"))
        assert (await finished(scheduler, series)).outcome == outcome
        assert (await scheduler.get(series)).status == status
        assert [entry.cause or entry.text for entry in await scheduler.inbox.list("report")] == reports


async def test_claudes_reply_can_be_a_structured_result():
    answer = await printing(result('{"wakeful": "done", "result": "Green."}'))(a_wake())
    assert (answer.completes, answer.text) == (True, "Green.")


async def test_retry_later_needs_its_exit_status_and_nothing_spent():
    retry = {"wakeful": "retry", "after": "10m", "result": "rate limited"}
    with pytest.raises(RetryLater, match="rate limited") as later:
        await printing(retry, then="exit 75")(a_wake())
    assert later.value.after == 600
    with pytest.raises(AgentFailed, match="needs exit status 75"):
        await printing(retry)(a_wake())
    with pytest.raises(AgentFailed, match="had already spent"):
        await printing({"total_cost_usd": 1}, retry, then="exit 75", output="jsonl")(a_wake())
    with pytest.raises(AgentFailed, match="exited with status 75"):
        await printing("busy", then="exit 75")(a_wake())


async def test_endless_output_is_cut_or_refused():
    command = ["head", "-c", str(2 * MAX_OUTPUT), "/dev/zero"]
    reply = await CommandAgent(command)(a_wake())
    assert reply.startswith("[cut from 16,777,216 bytes]") and len(reply) < MAX_OUTPUT + 100
    with pytest.raises(AgentFailed, match="a line of over 8 MiB"):
        await CommandAgent(command, output="jsonl")(a_wake())


def test_output_reads_the_same_in_pieces_of_any_size():
    data = "\n".join(
        json.dumps(e, ensure_ascii=False) for e in [INIT, message("a", 30), result("Grün")]
    ).encode()
    for size in (1, 7, len(data)):
        reading = Reading(Format("auto", "result", "total_cost_usd", None, True))
        charges = [
            charge for at in range(0, len(data), size) for charge in reading.feed(data[at : at + size])
        ]
        assert [*charges, *reading.close()] == [(None, 30, True), (250_000_000, 70, True)]
        assert reading.reply == "Grün"


@pytest.mark.parametrize(
    ("command", "options", "field"),
    [
        ("claude -p", {}, "command"),
        ([], {}, "command"),
        (["sleep", 5], {}, "command"),
        (["cat"], {"output": "json"}, "output"),
        (["cat"], {"cost_field": "cost"}, "output"),
        (["cat"], {"env": {"DEBUG": 1}}, "env"),
        (["cat"], {"writable": "out"}, "writable"),
        (["cat"], {"writable": ["no/such/folder"]}, "writable"),
    ],
)
def test_bad_options_are_refused_at_once(command, options, field):
    with pytest.raises(InvalidInput) as refused:
        CommandAgent(command, **options)
    assert refused.value.field == field
