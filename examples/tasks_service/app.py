"""A tasks service for many users: chat, schedules, a monthly allowance, live reports and account deletion."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any

import accounts
from fastapi import Depends, FastAPI, Header, Request
from fastapi.responses import JSONResponse
from model import stand_in
from pydantic import BaseModel, Field
from pydantic_ai import Agent
from sse_starlette import EventSourceResponse, ServerSentEvent

from wakeful import (
    Budget,
    Conflict,
    Cron,
    Entry,
    EntryKind,
    InvalidInput,
    Lane,
    NotFound,
    OverBudget,
    OwnerHandle,
    Schedule,
    Series,
    Target,
    WakefulError,
    open_scheduler,
)
from wakeful.adapters.agents.pricing import Price
from wakeful.adapters.agents.pydantic_ai import PydanticAgent

ALLOWANCE = Budget(usd=5)  # for each user and month, chat included
RUN_BUDGET = Budget(usd=0.25)

assistant = PydanticAgent(
    Agent(stand_in),  # yours goes here
    state="data/sessions",
    tool={"run_budget": RUN_BUDGET},
    prices=Price(input=3, output=15),
)


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[dict[str, Any]]:
    Path("data").mkdir(mode=0o700, exist_ok=True)
    async with open_scheduler(
        os.environ.get("WAKEFUL_STORE", "data/tasks.db"),
        Lane(assistant, limit=50, rate="600/m"),  # what your provider allows, over all workers
        daily_budget=Budget(usd=500),
        monthly_budget=Budget(usd=5000),
        shutdown_grace="5m",
    ) as scheduler:
        await scheduler.budgets.set("owner:*", monthly=ALLOWANCE)
        yield {"scheduler": scheduler}


app = FastAPI(title="Tasks", lifespan=lifespan, max_body_size=64 * 1024)

User = Annotated[str, Depends(accounts.active_user)]


async def own_part(request: Request, user: User) -> OwnerHandle:
    """Sees and changes only this user's things, so an id from a request needs no further check."""
    return request.state.scheduler.for_owner(user, session=user, run_budget=RUN_BUDGET)


Mine = Annotated[OwnerHandle, Depends(own_part)]


@app.exception_handler(WakefulError)
async def refuse(request: Request, error: WakefulError) -> JSONResponse:
    for kind, status in ((OverBudget, 402), (NotFound, 404), (Conflict, 409), (InvalidInput, 422)):
        if isinstance(error, kind):
            return JSONResponse({"detail": str(error)}, status)
    raise error  # the store's errors name hosts and paths, so they are for the log


class Message(BaseModel):
    text: str = Field(min_length=1, max_length=4000)
    tz: str = "UTC"


class NewTask(Message):
    cron: str


class Task(BaseModel):
    id: str
    text: str
    status: str
    next_run_at: datetime | None

    @classmethod
    def of(cls, series: Series) -> "Task":
        text = series.schedule.prompt
        return cls(id=series.id, text=text, status=series.status, next_run_at=series.next_run_at)


class Report(BaseModel):
    id: str
    task: str | None
    text: str

    @classmethod
    def of(cls, entry: Entry) -> "Report":
        return cls(id=entry.id, task=entry.series_id, text=entry.text)


@app.post("/chat")
async def chat(request: Request, user: User, message: Message) -> dict[str, str | None]:
    scheduler = request.state.scheduler
    return {"reply": await assistant.chat(scheduler, user, message.text, owner=user, tz=message.tz)}


@app.get("/allowance")
async def allowance(mine: Mine) -> dict[str, float | None]:
    balance = await mine.budgets.get()
    return {"usd": balance.monthly.usd, "spent": balance.spent_month.usd}


@app.post("/tasks", status_code=201)
async def add_task(mine: Mine, user: User, task: NewTask) -> dict[str, Task | str | None]:
    # Each run starts afresh, and its report joins the user's next chat.
    series = await mine.add(
        Schedule(Cron(task.cron, tz=task.tz), task.text, session=user, target=Target.SPAWN)
    )
    return {"task": Task.of(series), "warning": await mine.budgets.shortage(series)}


@app.get("/tasks")
async def list_tasks(mine: Mine, after: str | None = None) -> list[Task]:
    return [Task.of(series) for series in await mine.list(limit=100, after=after)]


@app.post("/tasks/{task}/run", status_code=202)
async def run_task(mine: Mine, task: str) -> None:
    await mine.run_now(task)


@app.delete("/tasks/{task}", status_code=204)
async def delete_task(mine: Mine, task: str) -> None:
    await mine.destroy(task)


@app.get("/reports")
async def unread_reports(mine: Mine, after: str | None = None) -> list[Report]:
    return [Report.of(entry) for entry in await mine.inbox.list(EntryKind.REPORT, limit=100, after=after)]


@app.delete("/reports/{report}", status_code=204)
async def mark_as_read(mine: Mine, report: str) -> None:
    await mine.inbox.ack(report)


@app.get("/reports/live")
async def live_reports(
    mine: Mine, last_event_id: Annotated[str | None, Header()] = None
) -> EventSourceResponse:
    """Reports from every worker. A client that reconnects with `Last-Event-ID`, to any worker, misses none."""
    events = mine.events(after=last_event_id)

    async def relay() -> AsyncIterator[ServerSentEvent]:
        async with events:
            yield ServerSentEvent("{}", event="ready", id=events.cursor)
            async for event in events:
                if event.kind == "lagged":  # the client was away for too long, and should read /reports
                    yield ServerSentEvent("{}", event="lagged", id=event.cursor)
                elif event.kind == "posted" and event.entry and event.entry.kind is EntryKind.REPORT:
                    report = Report.of(event.entry).model_dump_json()
                    yield ServerSentEvent(report, event="report", id=event.cursor)

    return EventSourceResponse(relay(), send_timeout=30)


@app.delete("/account", status_code=204)
async def delete_account(request: Request, user: Annotated[str, Depends(accounts.known_user)]) -> None:
    accounts.close(user)  # first, so that the user adds nothing behind the purge
    await request.state.scheduler.purge(user)
    accounts.delete(user)
