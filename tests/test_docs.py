"""The manual's examples run and print what it says, and its links lead somewhere."""

import os
import re
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

import httpx2
import pytest

ROOT = Path(__file__).parent.parent
INDEX, TUTORIAL = ROOT / "docs" / "README.md", ROOT / "docs" / "tutorial.md"
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```", re.DOTALL | re.MULTILINE)
RUNNER = """
import ast, asyncio, sys
code = compile(sys.stdin.read(), sys.argv[1], "exec", flags=ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
if started := eval(code, globals()):
    asyncio.run(started)
"""


def blocks(page, language):
    return [text for kind, text in BLOCK.findall(page.read_text()) if kind == language]


def pages_with(language):
    pages = [page for page in PAGES if page != TUTORIAL and blocks(page, language)]
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


@pages_with("python")
def test_the_examples_run(page, tmp_path):
    source = "\n".join(blocks(page, "python"))
    command = [sys.executable, "-c", RUNNER, page.name]
    result = subprocess.run(command, input=source, cwd=tmp_path, text=True, capture_output=True, timeout=100)
    assert result.returncode == 0, result.stderr


# Commands that are shown with their output


def commands(block):
    """Each command of a `console` block, with the output that is shown under it."""
    return [each.partition("\n")[::2] for each in re.split(r"^\$ ", block, flags=re.MULTILINE)[1:]]


def is_shown_as(output, shown):
    """Spacing does not count. `...` stands for any text in a line, or as a line of its own for any lines."""
    lines = [re.escape("".join(line.split())).replace(r"\.\.\.", ".*") for line in shown.splitlines()]
    pattern = "".join("(?:.*\n)*" if line == ".*" else line + "\n" for line in lines)
    return re.fullmatch(pattern, "".join("".join(line.split()) + "\n" for line in output.splitlines()))


def terminal(folder):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    env = os.environ | {"PATH": path, "PYTHONUNBUFFERED": "1"}
    return {"cwd": folder, "env": env, "shell": True, "text": True, "stdout": subprocess.PIPE}


def run(command, shown, folder):
    result = subprocess.run(command, **terminal(folder), stderr=subprocess.STDOUT, timeout=100)
    assert result.returncode == 0 and is_shown_as(result.stdout, shown), f"$ {command}\n{result.stdout}"


@contextmanager
def serving(command, shown, folder):
    """Starts the tutorial's server on a free port, and gives its address."""
    command = f"exec env {command.replace('8000', '0')}"
    with subprocess.Popen(command, **terminal(folder), stderr=subprocess.STDOUT) as server:
        try:
            output = ""
            while not is_shown_as(output, shown.replace("8000", "...")):
                line = server.stdout.readline()
                assert line, output
                output += line
            yield re.search(r"http://\S+", output)[0]
        finally:
            server.terminate()
            server.communicate()


@pages_with("console")
def test_commands_print_what_is_shown(page, tmp_path):
    for block in blocks(page, "console"):
        for command, shown in commands(block):
            run(command, shown, tmp_path)


def test_the_tutorial_works_step_by_step(tmp_path):
    with ExitStack() as stack:
        for language, text in BLOCK.findall(TUTORIAL.read_text()):
            if language == "python":
                (tmp_path / re.match(r"# (\w+\.py)\n", text)[1]).write_text(text)
            for command, shown in commands(text) if language == "console" else ():
                if server := re.match(r"WAKEFUL_TOKEN=(\S+) uvicorn ", command):
                    token, address = server[1], stack.enter_context(serving(command, shown, tmp_path))
                else:
                    run(command, shown, tmp_path)

        signed_in = {"Authorization": f"Bearer {token}"}
        listed = httpx2.get(f"{address}/wakeful/api/schedules", headers=signed_in, trust_env=False)
        assert [series["name"] for series in listed.json()["items"]] == ["first", "errors"]


# Links


def links(page):
    for target in re.findall(r"\]\((?!https?:)([^)]+)\)", BLOCK.sub("", page.read_text())):
        path, _, anchor = target.partition("#")
        yield (page.parent / path).resolve() if path else page, anchor


def anchors(page):
    headings = re.findall(r"^#+ (.+)", BLOCK.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_links_lead_to_files_and_headings_that_exist():
    broken = [
        f"{page.name} links to {target.name}#{anchor}"
        for page in PAGES
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert broken == []


def test_the_index_lists_every_page():
    assert {page.resolve() for page in PAGES[1:] if page != INDEX} <= {target for target, _ in links(INDEX)}


def test_the_pages_that_the_source_names_exist():
    sources = [file for folder in ("kernel", "actors", "adapters") for file in (ROOT / folder).rglob("*.py")]
    named = {page for file in sources for page in re.findall(r"docs/[\w-]+\.md", file.read_text())}
    assert named and [page for page in named if not (ROOT / page).exists()] == []
