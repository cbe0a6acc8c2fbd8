"""Comparing with what the released code recorded. Each difference that is meant is stated here."""

import re

from tests.released.cases import expected
from tests.released.observing import go_on, read_store


def without_the_present(text):
    """A wake's frame now also tells the time at which it starts."""
    return re.sub(r"It is now [^.]*\. ", "", text)


def comparable(kind, record):
    if kind == "wakes":
        return record | {"prompt": without_the_present(record["prompt"])}
    if kind == "series":
        # `waiting` has new words, and now also shows that runs are queued behind the one in progress.
        return record | {"waiting": bool(record["waiting"]) and record["last_outcome"] != "running"}
    if kind == "balances" and record["scope"] != "store":
        # Only the store's past days are promised. Other scopes now show their previous day too.
        return record | {"days": record["days"][max(record["days"])]}
    if kind == "inbox" and record["name"] == "when-raised" and record["cause"] == "ceiling":
        # A wait for a lifetime ceiling no longer ends at midnight, so its daily alert comes later that day.
        return record | {name: record[name].partition("T")[0] for name in ("created_at", "available_at")}
    return record


def assert_same(found, recorded):
    for kind in found:
        ours, theirs = ([comparable(kind, each) for each in side[kind]] for side in (found, recorded))
        extra, missing = (
            [each for each in ours if each not in theirs],
            [each for each in theirs if each not in ours],
        )
        assert extra == missing, kind
        assert ours == theirs, f"the order of {kind}"


async def assert_reads_as_recorded(store, kind):
    assert_same(await read_store(store), expected(kind, "reads"))


def under_the_present_rules(went_on):
    """Users are now told of failures too. Alerts are for no session, and close, so they are not counted."""
    new_alert = {"id": None, "kind": "alert"}.items()
    inbox = [
        entry | ({"session": None, "metadata": {}} if new_alert <= entry.items() else {})
        for entry in went_on["inbox"]
        if entry["cause"] != "failed"
    ]
    return went_on | {"inbox": inbox, "counts": [each | {"inbox": None} for each in went_on["counts"]]}


async def assert_goes_on_as_recorded(store, kind):
    found = await go_on(store, mend=kind == "queue")
    assert_same(under_the_present_rules(found), under_the_present_rules(expected(kind, "goes on")))
