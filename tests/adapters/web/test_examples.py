import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import httpx2
import pytest

EXAMPLES = Path(__file__).parents[3] / "examples"


@pytest.mark.parametrize("name", ["fastapi_lifespan.py", "trio_host.py"])
def test_the_example_fires_serves_its_dashboard_and_stops_on_an_interrupt(name, tmp_path, free_tcp_port):
    command = [sys.executable, EXAMPLES / name, str(free_tcp_port)]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as process:
        try:
            url, _, token = process.stdout.readline().split()[-1].partition("#token=")
            headers, runs, deadline = {"authorization": f"Bearer {token}"}, [], time.monotonic() + 60
            with httpx2.Client(base_url=url, headers=headers, trust_env=False, timeout=30) as client:
                while not any(run["outcome"] == "ok" for run in runs):
                    assert time.monotonic() < deadline and process.poll() is None
                    time.sleep(0.1)
                    with suppress(httpx2.ConnectError):
                        runs = client.get("api/schedules/queue/runs").json()["items"]
                assert "Nothing is stuck" in runs[-1]["reply"]
                assert client.get("static/main.js").status_code == 200
            process.send_signal(signal.SIGINT)
            assert process.wait(30) == 0
        finally:
            process.kill()
