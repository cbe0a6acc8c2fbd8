import anyio

from bench.year import Year


def test_four_weeks_of_a_heartbeat_and_a_digest_keep_every_promise(tmp_path):
    year = Year("openai-agents", tmp_path, days=28, heartbeat="6h", history_age="4d", history_turns=5)

    anyio.run(year.run)

    assert year.faults() == []
    assert year.refused_calls and year.refused_sends and year.heartbeats > 100
