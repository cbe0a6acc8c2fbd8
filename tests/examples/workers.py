"""Real worker processes of the example service, and its users as clients of them."""

import json
import os
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import httpx2

SERVICE = Path(__file__).parents[2] / "examples" / "tasks_service"


def until(condition):
    deadline = time.monotonic() + 90
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.03)
    return found


class Worker:
    """One uvicorn process. It is handed a listening socket, so a request to it waits until it is up."""

    def __init__(self, store, log):
        self.log = log
        env = {"WAKEFUL_STORE": store, "PYTHONPATH": f"{SERVICE}{os.pathsep}{Path(__file__).parent}"}
        with socket.create_server(("127.0.0.1", 0)) as listener, log.open("wb") as out:
            self.url, fd = f"http://127.0.0.1:{listener.getsockname()[1]}", listener.fileno()
            command = [
                sys.executable,
                "-m",
                "uvicorn",
                "gated_service:app",
                "--fd",
                str(fd),
                "--no-access-log",
            ]
            self.process = subprocess.Popen(
                command, env=os.environ | env, pass_fds=[fd], stdout=out, stderr=out
            )


class User:
    """Follows its reports as a browser does: when its stream ends, it goes on from the last id, at `worker`."""

    def __init__(self, token, name, worker):
        self.name, self.worker = name, worker
        self.reports, self.others = [], []  # the data of `report` events, and the names of the rest
        self.may_connect = threading.Event()
        self.may_connect.set()
        self.streaming_from = None
        self._last_id = None
        self._client = httpx2.Client(
            headers={"authorization": f"Bearer {token}"}, trust_env=False, timeout=90
        )
        self._closed = False
        self._follower = threading.Thread(target=self._follow)
        self._follower.start()

    def __call__(self, method, path, worker=None, **body):
        return self._client.request(method, (worker or self.worker).url + path, json=body or None)

    def start_task(self, text):
        task = self("POST", "/tasks", text=text, cron="0 0 29 2 *").raise_for_status().json()["task"]["id"]
        self("POST", f"/tasks/{task}/run").raise_for_status()
        return task

    def close(self):
        """Call it once the workers have gone."""
        self._closed = True
        self.may_connect.set()
        self._follower.join()
        self._client.close()

    def _follow(self):
        while self.may_connect.wait() and not self._closed:
            worker, resume = self.worker, {"last-event-id": self._last_id} if self._last_id else {}
            with (
                suppress(httpx2.TransportError),
                self._client.stream("GET", f"{worker.url}/reports/live", headers=resume) as response,
            ):
                self._read(response.iter_lines(), worker)
            self.streaming_from = None
            time.sleep(0.05)

    def _read(self, lines, worker):
        event = {}
        for line in lines:
            if line:
                name, _, value = line.partition(": ")
                event[name] = value
            elif "event" in event:
                self._last_id, self.streaming_from = event["id"], worker
                if event["event"] == "report":
                    self.reports.append(json.loads(event["data"]))
                else:
                    self.others.append(event["event"])
                event = {}
