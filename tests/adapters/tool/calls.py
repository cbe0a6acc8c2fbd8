async def done(tool, **arguments):
    result = await tool.call(arguments)
    assert result.ok, result.text
    return result


async def made(tool, task="check", **arguments):
    return (await done(tool, task=task, **arguments)).series


async def refused(tool, **arguments):
    """The text of a refusal that left every series as it was."""
    before = [(series.id, series.schedule, series.status) for series in await tool.scheduler.list()]
    result = await tool.call(arguments)
    assert not result.ok, result.text
    assert [(series.id, series.schedule, series.status) for series in await tool.scheduler.list()] == before
    return result.text
