import pytest

from wakeful import StoreError
from wakeful.adapters.agents.session_files import SessionFiles


@pytest.fixture
async def files(tmp_path):
    await (files := SessionFiles(tmp_path, "test")).write("ops", {"turn": 1})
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
