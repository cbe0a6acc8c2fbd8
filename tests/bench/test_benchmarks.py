import json
import sys

import pytest

from bench import tables
from bench.__main__ import main
from bench.lab import Lab
from bench.results import Results
from bench.rows import Rows
from bench.trials import PRECISION, highest


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_rows_are_measured_once_and_kept_for_the_next_run(tmp_path):
    arguments = ["burst-10k", "kill", "--only=ours", "--scale=0.01", "--repeats=1", "--no-plot"]
    arguments += [f"--out={tmp_path}", f"--cache={tmp_path / 'cache'}"]

    assert main(arguments) == 0
    first = (tmp_path / "results.json").read_text()
    assert main(arguments) == 0

    assert (tmp_path / "results.json").read_text() == first
    on_asyncio, on_trio, killed, idempotent = (trial["takes"][0] for trial in json.loads(first)["trials"])
    assert on_asyncio["fired"] == on_trio["fired"] == 100
    assert killed["recorded"] > killed["lost"] == killed["repeated"] == 0
    assert idempotent == {"repeated": 0, "lost": 0, "recorded": 0}
    assert "not measured" in (tmp_path / "results.md").read_text()


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_real_runs_are_measured_through_the_serve_command(tmp_path):
    with Lab(tmp_path) as lab:
        figures = Rows(0.001).real_run().trials[0].take(lab, [])

    assert figures["fired"] == 60 and figures["rate"] > 0


@pytest.mark.parametrize("limit", [40, 950, 1000, 7000])
def test_the_search_ends_just_below_the_highest_rate_that_passes(limit):
    assert limit / PRECISION <= highest(lambda rate: rate <= limit, 1000, 1.22, 20_000) <= limit


def test_the_search_claims_no_rate_that_it_did_not_see_pass():
    assert highest(lambda rate: False, 1000, 1.22, 20_000) == 0
    assert highest(lambda rate: True, 1000, 1.22, 20_000) == 20_000


def test_a_missed_target_and_a_faster_peer_are_shown(tmp_path):
    row, results = Rows(1).burst_10k(), Results(tmp_path / "results.json")
    for trial, rate in zip(row.trials, [200, 200, 100, 900], strict=True):
        for noise in (-10, 0, 50):
            results.add(trial, {"rate": rate + noise})

    text = tables.markdown({"burst": row}, Results(tmp_path / "results.json"))

    assert "| ≥ 3× | 2.00× (200 against 100 for APScheduler 3, SQLite) | **missed** |" in text
    assert "APScheduler 3, no store has 900, against 200" in text
    assert "200 (190–250)" in text
