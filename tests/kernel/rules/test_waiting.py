from types import SimpleNamespace

import pytest

from tests.kernel.rules.making import DUE, series_of
from wakeful.kernel.rules import waiting
from wakeful.kernel.rules.waiting import LONG_WAIT, MAX_WIDTH, Line, Wait
from wakeful.kernel.state.rows import LineRow


def line(owner, rank, served, dues, *, whole=True):
    series = [SimpleNamespace(n=object(), wake_at=due, name=f"{owner}{rank}") for due in dues]
    return Line(LineRow("", owner, rank, dues[0], served), series, whole)


def order(*lines, turns=0, passed_over_by=None):
    series, favoured = waiting.in_turn(lines, 99, turns, passed_over_by)
    return " ".join(row.name + "!" * (row.n in favoured) for row in series)


def test_owners_go_in_turn_from_the_least_recently_served():
    assert (
        order(line("a", 2, 9, [1, 1, 1]), line("b", 2, 3, [5]), line("c", 2, 7, [2, 2]))
        == "b2 c2 a2 c2 a2 a2"
    )


def test_an_agents_priority_counts_within_an_owner_and_the_hosts_between_them():
    assert order(line("a", 1, 9, [5]), line("a", 2, 9, [1]), line("b", 3, 1, [9, 9])) == "b3 a1 b3 a2"
    assert order(line("a", 0, 9, [5, 5]), line("b", 2, 1, [1]), line("c", 4, 0, [0])) == "a0 a0 b2 c4"


def test_the_order_ends_where_the_next_would_be_one_that_was_not_read():
    assert order(line("a", 0, 0, [1], whole=False), line("b", 0, 1, [1]), line("c", 2, 0, [1])) == "a0 b0"


@pytest.mark.parametrize(
    ("passed_over_by", "expected"), [(5, "a0 a4! a0 a0"), (0, "a0 a0 a0 a4"), (None, "a0 a0 a0 a4")]
)
def test_every_tenth_turn_goes_to_one_that_priority_has_long_held_back(passed_over_by, expected):
    assert (
        order(line("a", 0, 0, [7, 8, 9]), line("a", 4, 0, [1]), turns=8, passed_over_by=passed_over_by)
        == expected
    )


def test_a_queue_is_closed_until_an_event_or_its_time_opens_it():
    queue, _ = waiting.join(series_of(), Wait("hours:x", "why", until=DUE + 9), None, DUE)
    assert [waiting.take_opening(queue, now) for now in (DUE, DUE + 9, DUE + 9)] == [0, MAX_WIDTH, 0]
    queue.width = 1
    waiting.open_queue(queue, widen=True)
    assert waiting.take_opening(queue, DUE) == 2


def test_a_series_keeps_its_turn_in_earlier_queues_and_gives_it_up_in_later_ones():
    series = series_of()
    series.called_for = ["session:s", "reserved:store"]
    waiting.join(series, Wait("reserved:owner:a", "why", later=["reserved:store"]), None, DUE)
    assert (series.called_for, series.opens) == (["session:s"], ["reserved:store"])
    waiting.leave(series)
    assert (series.waits_for, series.opens) == ("", ["reserved:store", "session:s", "reserved:owner:a"])


def test_a_queue_alerts_once_someone_has_waited_long_in_it():
    queue, _ = waiting.join(series_of(), Wait("session:s", "it is busy"), None, DUE)
    assert waiting.long_wait_alert(queue, DUE + 5, DUE + LONG_WAIT) is None
    assert "it is busy" in waiting.long_wait_alert(queue, DUE + 5, queue.alert_at).text
    assert queue.look_at() is None
