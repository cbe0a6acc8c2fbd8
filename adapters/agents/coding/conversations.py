"""Which of a program's conversations a wake goes on with."""

import hashlib
import os
from pathlib import Path
from typing import Self

from attrs import define
from platformdirs import user_data_path

from ....actors.context import current_run
from ....actors.host import log
from ....kernel.model.schedule import Target
from ....kernel.model.wake import Wake
from ..session_files import SessionFile, SessionFiles, spawned_name

MOST_FOLDERS = 20  # that one session has conversations in


def default_state(store: str | None) -> Path:
    """Beside the store, where `wakeful serve` keeps it too. Without one given, the store is that of the run."""
    name = store or (run.store_name if (run := current_run()) else "")
    if os.path.isabs(name):
        return Path(f"{name}.acp")
    return user_data_path("wakeful") / "conversations" / hashlib.sha256(name.encode()).hexdigest()[:16]


@define
class Conversation:
    """A session has one for each folder, as the programs do. A spawned run has one only while it waits to go on."""

    id: str | None
    cut_short: bool  # an earlier attempt at this occurrence was at work in it
    moved: bool  # the session has conversations, but none in this folder
    _file: SessionFile
    _wake: Wake
    _cwd: str
    _by_folder: dict[str, str]

    @classmethod
    async def find(
        cls, files: SessionFiles, file: SessionFile, over_acp: SessionFiles | None, wake: Wake, cwd: str
    ) -> Self:
        """`over_acp` has the conversations that the program began when it was driven over that protocol."""
        saved = await files.read(record_name(wake))
        by_folder, cut_short = saved.get("conversations", {}), saved.get("unfinished") == wake.key
        if wake.target is Target.SPAWN:
            by_folder = by_folder if cut_short else {}
        elif (
            not saved and over_acp is not None and (earlier := (await over_acp.read(wake.session)).get("id"))
        ):
            by_folder = {cwd: earlier}
        found = by_folder.get(cwd)
        return cls(
            found, cut_short and bool(found), bool(by_folder) and not found, file, wake, cwd, by_folder
        )

    async def save(self, id: str, *, unfinished: bool) -> None:
        others = [pair for pair in self._by_folder.items() if pair[0] != self._cwd]
        self.id, self._by_folder = id, dict([*others[1 - MOST_FOLDERS :], (self._cwd, id)])
        state = {"conversations": self._by_folder, "unfinished": self._wake.key if unfinished else None}
        try:
            if unfinished or self._wake.target is not Target.SPAWN:
                await self._file.write(state)
            else:
                await self._file.remove()
        except OSError as error:  # the work is paid for, and goes on
            log.exception("The conversation of session %r could not be saved", self._wake.session)
            self._wake.remark(f"Its conversation could not be saved, so the next run starts afresh: {error}")


def record_name(wake: Wake) -> str:
    return spawned_name(wake.series_id) if wake.target is Target.SPAWN else wake.session
