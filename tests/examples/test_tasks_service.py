"""examples/tasks_service, as two worker processes on one store."""

import runpy
from contextlib import ExitStack, closing
from pathlib import Path
from types import SimpleNamespace

import httpx2
import pytest

from tests.adapters.cli.conftest import Cli
from tests.examples.workers import SERVICE, User, Worker, until


@pytest.fixture(params=["sqlite", "postgres"])
def service(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    store = "data/tasks.db" if request.param == "sqlite" else request.getfixturevalue("postgres_url")
    accounts, workers = runpy.run_path(str(SERVICE / "accounts.py")), []

    def start():
        workers.append(Worker(store, tmp_path / f"worker-{len(workers)}.log"))
        return workers[-1]

    def sign_up(worker):
        token = accounts["create"]()
        return users.enter_context(closing(User(token, accounts["user_of"](token), worker)))

    with ExitStack() as users:
        yield SimpleNamespace(start=start, sign_up=sign_up, operator=Cli(store))
        for worker in workers:
            worker.process.kill()
            worker.process.wait()
    assert [log for each in workers if "Traceback" in (log := each.log.read_text())] == []


def test_two_workers_serve_their_users_through_a_rolling_restart(service):
    """One story, since each worker takes seconds to start."""
    workers = [service.start(), service.start()]
    users = [service.sign_up(worker) for worker in workers]
    until(lambda: all(user.streaming_from for user in users))
    asked = {user: {user.start_task(f"a secret of {user.name}")} for user in users}

    def reported():
        return all(asked[user] <= {report["task"] for report in user.reports} for user in users)

    until(reported)
    for turn in range(2):
        restart_the_busy_worker(service, workers, users, asked, gate=f"gate{turn}")
        until(reported)
    for user in users:
        assert sorted(report["task"] for report in user.reports) == sorted(asked[user])
        assert user.reports == user("GET", "/reports").json() and set(user.others) == {"ready"}
    outcomes = [run["outcome"] for run in service.operator.json("schedule runs")]
    assert outcomes == ["ok"] * sum(map(len, asked.values()))
    assert service.operator.json("inbox --kind alert") == []

    check_that_users_cannot_reach_each_other(*users)
    check_that_the_allowance_refuses(service, *users)
    check_that_deletion_erases(service, workers, *reversed(users))


def restart_the_busy_worker(service, workers, users, asked, gate):
    """Its run ends, and the next ones start elsewhere, while its users are between streams."""
    asked[users[0]].add(users[0].start_task(f"wait for {gate}"))
    busy = until(
        lambda: next((each for each in workers if Path(f"{gate}.{each.process.pid}").exists()), None)
    )
    moved = [user for user in users if user.worker is busy]
    assert moved
    workers.remove(busy)
    for user in moved:
        user.may_connect.clear()
        user.worker = workers[0]
    busy.process.terminate()
    workers.append(service.start())
    until(lambda: any(node["draining"] for node in service.operator.json("status")["nodes"]))

    for user in users:
        asked[user].add(task := user.start_task("during the restart"))
        until(lambda: task in user("GET", "/reports").text)  # noqa: B023
    assert busy.process.poll() is None and not any(user.streaming_from for user in moved)
    Path(gate).touch()
    busy.process.wait(90)
    for user in moved:
        user.worker = workers[-1]
        user.may_connect.set()
    until(lambda: all(user.streaming_from for user in users))


def check_that_users_cannot_reach_each_other(user, other):
    tasks, report = other("GET", "/tasks").json(), other.reports[0]
    for method, path in (
        ("POST", f"/tasks/{report['task']}/run"),
        ("DELETE", f"/tasks/{report['task']}"),
        ("DELETE", f"/reports/{report['id']}"),
    ):
        assert user(method, path).status_code == 404
    assert other.name not in user("GET", "/tasks").text + user("GET", "/reports").text
    assert (other("GET", "/tasks").json(), other("GET", "/reports").json()) == (tasks, other.reports)
    for headers in ({}, {"authorization": f"Bearer {other.name}"}):
        assert httpx2.get(f"{user.worker.url}/tasks", headers=headers, trust_env=False).status_code == 401
    assert user("POST", "/tasks", text="x", cron="* * * * * *").status_code == 422


def check_that_the_allowance_refuses(service, user, other):
    before = user("GET", "/allowance").json()["spent"]
    assert user("POST", "/chat", text="In 0.001 minutes, stretch").status_code == 200
    until(lambda: any("stretch" in report["text"] for report in user.reports))
    assert 0 < before < user("GET", "/allowance").json()["spent"]

    service.operator(f"budget owner:{user.name} --charge 5")
    spent = user("GET", "/allowance").json()
    refused = user("POST", "/chat", other.worker, text="hello")
    assert refused.status_code == 402 and "monthly" in refused.json()["detail"]
    assert "monthly" in user("POST", "/tasks", text="x", cron="* * * * *").json()["warning"]
    user.start_task("one too many")
    until(lambda: any("monthly" in report["text"] for report in user.reports))
    assert user("GET", "/allowance").json() == spent
    assert other("POST", "/chat", text=f"a secret of {other.name}").status_code == 200


def check_that_deletion_erases(service, workers, user, other):
    def holders():
        files = [path for path in Path("data").rglob("*") if path.is_file()]
        exported = [] if user.name not in service.operator("export").stdout else ["the export"]
        return exported + [path for path in files if user.name.encode() in bytes(path) + path.read_bytes()]

    user.start_task("wait for never")
    until(lambda: any(Path(f"never.{each.process.pid}").exists() for each in workers))
    tasks, total = other("GET", "/tasks").json(), service.operator.json("budget store")["spent_total"]["usd"]
    assert any("sessions" in str(each) for each in holders())

    assert user("DELETE", "/account").status_code == 204
    assert holders() == [] and service.operator.json("status")["runs_in_progress"] == 0
    assert [user("GET", "/tasks", worker).status_code for worker in workers] == [401, 401]
    assert other("GET", "/tasks").json() == tasks
    assert service.operator.json("budget store")["spent_total"]["usd"] >= total
