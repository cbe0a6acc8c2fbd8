"""Gives each run of a schedule with `worktree` a git worktree of its own, whatever the agent."""

from collections.abc import Awaitable

from ...kernel.model.wake import Agent, Result, Wake


def in_worktrees(agent: Agent) -> Agent:
    """`agent`, with `wake.cwd` in the worktree for a run that has one. Other runs go straight to it."""

    async def in_worktree(wake: Wake) -> str | Result | None:
        from ..process.workplaces import open_worktree

        given = wake.cwd
        async with open_worktree(wake) as folder:
            wake.cwd = str(folder)
            try:
                return await agent(wake)
            finally:
                wake.cwd = given

    def run(wake: Wake) -> Awaitable[str | Result | None]:
        return in_worktree(wake) if wake.worktree else agent(wake)

    return run
