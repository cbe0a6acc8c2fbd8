import pytest

from wakeful import Erasure, StoreError
from wakeful.adapters.agents.session_files import SessionFiles


async def save(files, session):
    async with files.in_turn(session) as file:
        await file.write({"turn": 1})


@pytest.fixture
async def files(tmp_path):
    await save(files := SessionFiles(tmp_path, "test"), "ops")
    return files


async def test_a_session_is_kept_until_it_is_forgotten(files):
    assert await files.read("ops") == {"turn": 1}
    await files.forget("ops")
    assert await files.read("ops") == {}


async def test_a_damaged_file_is_set_aside_and_reported(files, tmp_path, caplog):
    next(tmp_path.iterdir()).write_text('{"version": 1, "sta')
    assert await files.read("ops") == {}
    [kept] = tmp_path.iterdir()
    assert kept.read_text() == '{"version": 1, "sta' and str(kept) in caplog.text


async def test_a_newer_file_is_refused_untouched(files, tmp_path):
    (path := next(tmp_path.iterdir())).write_text('{"version": 2}')
    with pytest.raises(StoreError, match="newer"):
        await files.read("ops")
    assert path.read_text() == '{"version": 2}'


async def test_a_turn_saves_nothing_once_another_process_has_forgotten_its_session(files, tmp_path):
    async with files.in_turn("ops") as old:
        await SessionFiles(tmp_path, "test").forget("ops")
        await old.write({"turn": 2})
        assert list(tmp_path.iterdir()) == []
        await save(files, "ops")
        await old.write({"turn": 2})
    assert await files.read("ops") == {"turn": 1}


async def test_erasing_takes_damaged_copies_drafts_and_what_is_named_for_the_owner(files, tmp_path):
    [path] = tmp_path.iterdir()
    (tmp_path / ".wakeful-left.tmp").write_bytes(path.read_bytes()[:-5])
    path.write_text("damaged")
    await files.read("ops")
    await save(SessionFiles(tmp_path, "test", owner="user-1"), "spawned")
    mine = set(tmp_path.iterdir())
    await save(files, "other")
    await save(SessionFiles(tmp_path, "test", owner="ops"), "spawned")
    (tmp_path / ".wakeful-other.tmp").write_text('{"version":1,"session":"other","sta')
    theirs = set(tmp_path.iterdir()) - mine
    await files.erase(Erasure(owner="user-1", sessions=["ops"]))
    assert (len(mine), len(theirs), set(tmp_path.iterdir())) == (3, 3, theirs)
