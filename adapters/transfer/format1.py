"""The rows of a format 1 export, as those of the present format."""

from collections.abc import Iterator

from ...kernel.ports import Changes
from ...kernel.state.rows import AccountRow, NoteRow, RunRow, ScheduleRow, StateRow
from ..stores.migrations.format1 import (
    COLUMNS,
    ProgressRow,
    lane_of,
    upgrade_note,
    upgrade_run,
    upgrade_series,
)
from . import layout
from .layout import ExportRow, Layout, columns_of, export_row, table_row

LAYOUT: Layout = {
    "series": columns_of(ScheduleRow, ProgressRow),
    "run": {column: columns_of(RunRow)[column] for column in COLUMNS["runs"] if column != "n"},
    "entry": {column: hint for column, hint in layout.LAYOUT["entry"].items() if column != "owner"},
    "note": {"key": str, "at": int, "body": str},
}


class Upgrade:
    """Takes the rows of one export, in order."""

    _lane = ""  # of the series that the next runs belong to

    def rows_for(self, row: ExportRow) -> Iterator[ExportRow]:
        if row.kind == "series":
            self._lane = lane_of(row.values["rules"])
        return _upgraded(row, self._lane)


def _upgraded(row: ExportRow, lane: str) -> Iterator[ExportRow]:
    kind, values = row
    changes = Changes()
    if kind == "series":
        schedule = table_row(ScheduleRow, values)
        upgrade_series(schedule, table_row(ProgressRow, values), schedule.created_at, changes)
        [state] = changes.states
        values = values | StateRow(*state)._asdict()
        yield export_row(kind, {column: values[column] for column in layout.LAYOUT[kind]})
    elif kind == "note":
        upgrade_note(NoteRow(values["key"], values["at"], values["body"]), changes)
    elif kind == "entry":
        yield export_row(kind, values | {"owner": ""})  # it is given that of its series as it comes in
    else:
        yield export_row(kind, upgrade_run(RunRow(0, **values), lane)._asdict())
    yield from (export_row("account", AccountRow(*each)._asdict()) for each in changes.accounts)
    yield from (export_row("note", NoteRow(*each)._asdict()) for each in changes.notes)
