import os

from wakeful.adapters.cli.console import BACKLOG, Console


def test_output_that_nobody_reads_is_dropped_and_counted():
    reader, writer = os.pipe()
    console = Console()
    for _ in range(2 * BACKLOG):  # far more than the pipe holds, so a direct write would never return
        console.say("x" * 99, writer)
    with open(reader) as pipe:
        for _ in range(BACKLOG):
            pipe.readline()
        console.say("last", writer)
        rest = list(iter(pipe.readline, "last\n"))
    console.drain()
    os.close(writer)
    assert any("lines were dropped" in line for line in rest)
