"""What a real run is, in every row that has one. `wakeful serve` imports its agent from here."""

import anyio

from wakeful import Budget, Schedule, Wake

from .contenders import Plan

SERIES_AN_OWNER = 10
SPENDS = 3
PROMPT = ("Go through what came in since the last look, and say what needs an answer today. " * 7)[:500]
REPLY = ("Two invoices are overdue, the build is green again, and nobody waits for a review. " * 10)[:800]
BUDGET = Budget(usd=0.0002)  # 100,000 runs fit in the store's default $20


def schedule(trigger, plan: Plan, target: str = "resume", series_an_owner: int = SERIES_AN_OWNER) -> Schedule:
    return Schedule(
        trigger,
        PROMPT,
        name=plan.name,
        owner=f"user-{plan.index // series_an_owner}",
        session=f"chat-{plan.index}",
        target=target,
        run_budget=BUDGET,
    )


async def agent(wake: Wake, waits: float = 0) -> str:
    """`waits` is the time that each model call takes."""
    if PROMPT not in wake.prompt:
        raise ValueError(f"the wake has lost its prompt: {wake.prompt!r}")
    for _ in range(SPENDS):
        if waits:
            await anyio.sleep(waits)
        await wake.spend(usd=0.00005, tokens=100)
    return REPLY
