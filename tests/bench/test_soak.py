import shutil
import subprocess
import sys

import pytest

from bench.entrants import RELEASED
from bench.soak.__main__ import gather, main, parse
from bench.soak.checker import check
from bench.worker import ROOT
from tests.postgres import require


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc and limits other processes")
def test_a_short_real_soak_keeps_every_promise_through_a_migration_kills_and_restarts(tmp_path):
    found = (
        shutil.which("git") and not subprocess.run(["git", "cat-file", "-e", RELEASED], cwd=ROOT).returncode
    )
    require(found, f"The repository's history, with commit {RELEASED},")
    options = parse(["--duration=10s", "--series=200", "--no-mount", "--no-plot", f"--out={tmp_path}"])

    evidence = gather(options)

    assert not any(check(evidence).values()), check(evidence)
    assert {"kill", "rolling restart"} <= {fault.kind for fault in evidence.faults}
    assert {name.split()[0] for name in evidence.before_migration} == {"series", "run", "entry", "ledger"}
    assert evidence.calls and evidence.samples and evidence.edits


@pytest.mark.parametrize("kind", ["sqlite", "json"])
def test_a_short_virtual_soak_passes_and_writes_its_summary(kind, tmp_path):
    arguments = ["--virtual", "--duration=12d", "--series=60", "--no-mount", "--no-plot"]

    assert main([*arguments, f"--store={kind}", f"--out={tmp_path}"]) == 0

    summary = (tmp_path / "summary.md").read_text()
    assert "No occurrence starts twice: held" in summary
    assert " crash" in summary
