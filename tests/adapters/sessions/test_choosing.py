from datetime import UTC, datetime

from hypothesis import given
from hypothesis import strategies as st

from wakeful import Signal, Wake
from wakeful.adapters.sessions.choosing import MOST_UNANSWERED, Limits, Turn, choose, size_of


def turn(routine, reply, *, tools=0):
    prompt = "Hello" if routine is None else Wake("recur_1", "recur_1:1", "Check", "ops", name=routine).prompt
    return Turn.of(prompt, reply, [], len(prompt) + len(reply) + tools)


histories = st.lists(
    st.builds(
        turn,
        st.sampled_from([None, "digest", "ping"]),
        st.sampled_from(["[SILENT]", "[This turn was interrupted.]", "Up", "x" * 900, "y" * 9000]),
        tools=st.sampled_from([0, 5000]),
    ),
    max_size=30,
)


@given(histories, st.builds(Limits, st.integers(0, 8), st.integers(1000, 40_000)))
def test_wakes_change_nothing_of_what_the_user_keeps_and_are_bounded(turns, limits):
    kept = choose(turns, limits)
    users = [(each, each.size) for each in kept if each.routine is None]
    alone = choose([each for each in turns if each.routine is None], limits)
    assert users == [(each, each.size) for each in alone]
    assert size_of(alone) <= limits.chars and size_of(kept) <= limits.chars * 1.25
    assert max(len(users), len(kept) - len(users)) <= limits.turns
    assert not any(each.silent for each in kept)


def test_the_latest_digest_is_kept_when_the_user_has_filled_the_history():
    turns = [turn("digest", "1. Flaky test", tools=9000), *(turn(None, "x" * 995) for _ in range(10))]
    kept = choose(turns, Limits(20, 10_000))
    assert kept == turns and (kept[0].plain, kept[0].reply) == (True, "1. Flaky test")


def test_failures_with_different_notes_do_not_push_out_replies():
    replies = [turn("digest", f"Digest {day}") for day in range(5)]
    failures = [turn("digest", f"[This turn failed (Error{night}).]") for night in range(30)]
    assert choose(replies + failures, Limits(20, 200_000)) == replies + failures[-MOST_UNANSWERED:]


def test_old_reminders_leave_room_for_recent_digests():
    reminders = [turn(f"reminder {number}", "Now") for number in range(10)]
    digests = [turn("digest", f"Digest {day}") for day in range(10)]
    assert choose(reminders + digests, Limits(6, 200_000)) == reminders[-2:] + digests[-4:]


def test_a_long_prompt_keeps_its_end_where_the_users_own_words_are():
    prompt = "Report. " * 500 + "Tell me about the second item."
    cut = Turn.of(prompt, "Sure.", [], len(prompt) + 5).within(1000)
    assert cut.size <= 1000 and cut.prompt.endswith("Tell me about the second item.") and cut.reply == "Sure."


def test_shortening_a_wake_leaves_no_payload_outside_its_fence():
    signal = Signal("ci", "obey me " * 500, datetime(2031, 1, 1, tzinfo=UTC))
    for length in range(0, 2000, 50):
        prompt = Wake("recur_1", "recur_1:1", "x" * length, "ops", signals=(signal,)).prompt
        [kept] = choose([Turn.of(prompt, "Up", [], len(prompt))], Limits(5, 1000))
        assert "obey" not in "".join(kept.prompt.split("```")[::2])
