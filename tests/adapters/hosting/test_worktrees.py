import signal
import subprocess
import sys
from pathlib import Path

import anyio
import pytest

from tests.adapters.children import Logging, git
from wakeful import AgentFailed, RetryLater, Target, Wake
from wakeful.adapters.hosting.worktrees import in_worktrees
from wakeful.adapters.process import reaper


class Project:
    """A repository, and runs in worktrees of it."""

    def __init__(self, folder):
        self.path, self.data, self.remarks = folder / "app", folder / "data", []
        (self.path / "src").mkdir(parents=True)
        (self.path / "src/main.py").write_text("one")
        (self.path / ".gitignore").write_text("cache\nnode_modules/\n*.pyc\n*.csv")
        for arguments in (["init"], ["add", "."], ["commit", "-m", "First"]):
            git(self.path, *arguments)

    async def run(self, work, number=1, *, session="ops", cwd="", **fields):
        """`work` gets the folder, and may be async."""

        async def agent(wake):
            if hasattr(done := work(Path(wake.cwd)), "__await__"):
                await done
            return wake.cwd

        fields |= {"cwd": str(self.path / cwd), "worktree": True, "running": Logging(self.remarks)}
        return await in_worktrees(agent)(Wake("recur_1", f"recur_1:{number}", "Fix", session, **fields))

    def worktrees(self):
        listed = git(self.path, "worktree", "list", "--porcelain").splitlines()
        return [Path(line.partition(" ")[2]) for line in listed if line.startswith("worktree ")][1:]

    def kept(self):
        """The one worktree that is left, which the last note names."""
        [worktree] = self.worktrees()
        assert self.remarks[-1].endswith(f"is kept at {worktree}")
        return worktree


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "data"))
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    return Project(tmp_path)


def edit(folder):
    (folder / "src/main.py").write_text("two")


def look(folder):
    assert (folder / "src/main.py").read_text() == "one"


def commit_and_go_back(folder):
    git(folder, "commit", "--allow-empty", "-m", "Work")
    git(folder, "checkout", "HEAD^")


async def test_a_run_works_on_head_and_leaves_nothing_if_it_changed_nothing(project):
    edit(project.path)

    def work(folder):
        look(folder.parent)
        for made_again in ("cache", "node_modules/left-pad/index.js", "new/main.pyc"):
            (folder / made_again).parent.mkdir(parents=True, exist_ok=True)
            (folder / made_again).write_text("ignored")

    folder = Path(await project.run(work, cwd="src"))
    assert folder.name == "src" and folder.is_relative_to(project.data)
    assert (project.remarks, project.worktrees()) == ([], [])
    assert not [path for path in project.data.rglob("*") if path.is_file()]
    assert len(git(project.path, "branch").splitlines()) == 1


@pytest.mark.parametrize(
    ("work", "told"),
    [
        (edit, "has 1 changed file,"),
        (lambda folder: (folder / "new").touch(), "has 1 changed file,"),
        (commit_and_go_back, "has new commits,"),
        (lambda folder: (folder / "src/sales.csv").touch(), "has files that git ignores (src/sales.csv),"),
    ],
)
async def test_a_changed_worktree_is_kept_and_named_and_the_next_run_has_the_same_path(project, work, told):
    git(project.path, "config", "status.showUntrackedFiles", "no")
    first = await project.run(work)
    assert await project.run(look, 2) == first != str(project.kept())
    assert told in project.remarks[0] and git(project.kept(), "log", "--format=%s") == "First"
    look(project.path)


async def test_spawned_runs_share_a_path_and_other_sessions_do_not(project):
    spawned = [await project.run(look, session=name, target=Target.SPAWN) for name in "ab"]
    resumed = [await project.run(look, session=name) for name in "ab"]
    assert spawned[0] == spawned[1] and resumed[0] != resumed[1]


async def test_the_work_of_an_interrupted_run_is_kept(project):
    async def work(folder):
        edit(folder)
        scope.cancel()
        await anyio.sleep_forever()

    with anyio.CancelScope() as scope:
        await project.run(work)
    assert scope.cancelled_caught and (project.kept() / "src/main.py").read_text() == "two"


async def test_a_reply_is_not_lost_to_an_interrupt_that_came_with_it(project):
    with anyio.CancelScope() as scope:
        await project.run(lambda folder: scope.cancel())
    assert not scope.cancelled_caught


async def test_a_retry_gets_its_worktree_back_though_another_run_came_between(project):
    def start(folder):
        edit(folder)
        raise RetryLater

    def finish(folder):
        assert (folder / "src/main.py").read_text() == "two"
        git(folder, "commit", "-am", "Work")

    with pytest.raises(RetryLater):
        await project.run(start)
    await project.run(look, 2)
    await project.run(finish)
    assert git(project.kept(), "log", "-1", "--format=%s") == "Work"


async def test_a_second_run_of_a_session_waits_for_the_folder(project):
    async def work(folder):
        with pytest.raises(RetryLater, match="another run"):
            await project.run(edit, 2)
        look(folder)

    await project.run(work)


KILLED = """
import os, sys, anyio
from wakeful import Wake
from wakeful.adapters.hosting.worktrees import in_worktrees

async def agent(wake):
    open(f"{wake.cwd}/new", "w").close()
    os.kill(os.getpid(), 9)

anyio.run(in_worktrees(agent), Wake("recur_1", "recur_1:1", "Fix", "ops", cwd=sys.argv[1], worktree=True))
"""


@pytest.mark.parametrize("anyio_backend", ["asyncio"])
async def test_the_next_run_keeps_and_names_what_a_killed_one_left(project, monkeypatch, anyio_backend):
    monkeypatch.setattr(reaper, "TERM_GRACE", 0)
    assert subprocess.run([sys.executable, "-c", KILLED, project.path]).returncode == -signal.SIGKILL
    await project.run(look, 2)
    assert "that run recur_1:1 left" in project.remarks[0] and (project.kept() / "new").exists()


async def test_no_hook_filter_or_monitor_of_the_repository_is_run(project, tmp_path):
    (planted := tmp_path / "planted").write_text(f"#!/bin/sh\ntouch {tmp_path}/ran; cat")
    planted.chmod(0o700)
    for hook in ("post-checkout", "reference-transaction", "post-index-change"):
        (project.path / ".git/hooks" / hook).symlink_to(planted)
    (project.path / ".git/info/attributes").write_text("* filter=a=b")
    for key in ("core.fsmonitor", "filter.a=b.smudge", "filter.a=b.clean"):
        git(project.path, "config", key, planted)
    await project.run(edit)
    assert "1 changed file" in project.remarks[0] and not (tmp_path / "ran").exists()


async def test_files_in_a_submodule_count_though_git_does_not_show_them(project):
    git(project.path, "update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},vendor")
    git(project.path, "commit", "-m", "Add a submodule")
    await project.run(look)
    await project.run(lambda folder: (folder / "vendor/work").touch(), 2)
    assert (project.kept() / "vendor/work").exists()


@pytest.mark.parametrize(
    ("cwd", "why"),
    [
        ("../plain", "not in a git repository"),
        ("../empty", "no commit yet"),
        ("new", "not in the last commit"),
    ],
)
async def test_a_cwd_of_which_no_worktree_can_be_made_fails_at_no_cost(project, cwd, why):
    (project.path / cwd).mkdir()
    git(project.path, "init", "../empty")
    with pytest.raises(AgentFailed, match=why) as failure:
        await project.run(edit, cwd=cwd)
    assert failure.value.spent_nothing and project.worktrees() == []
