"""The rows of a format 1 export, as those of the present format."""

from collections.abc import Iterator

from ...kernel.ports import Changes
from ...kernel.state.rows import AccountRow, NoteRow, RunRow, ScheduleRow, StateRow
from ..stores.migrations.format1 import ProgressRow, upgrade_note, upgrade_series
from . import layout
from .layout import ExportRow, Layout, columns_of, export_row, table_row

LAYOUT: Layout = {
    "series": columns_of(ScheduleRow, ProgressRow),
    "run": columns_of(RunRow),
    "entry": {column: hint for column, hint in layout.LAYOUT["entry"].items() if column != "owner"},
    "note": {"key": str, "at": int, "body": str},
}


def upgraded(row: ExportRow) -> Iterator[ExportRow]:
    kind, values = row
    changes = Changes()
    if kind == "series":
        schedule = table_row(ScheduleRow, values)
        upgrade_series(schedule, table_row(ProgressRow, values), schedule.created_at, changes)
        [state] = changes.states
        yield export_row(kind, values | StateRow(*state)._asdict())
    elif kind == "note":
        upgrade_note(NoteRow(values["key"], values["at"], values["body"]), changes)
    elif kind == "entry":
        yield export_row(kind, values | {"owner": ""})  # it is given that of its series as it comes in
    else:
        yield row
    yield from (export_row("account", AccountRow(*each)._asdict()) for each in changes.accounts)
    yield from (export_row("note", NoteRow(*each)._asdict()) for each in changes.notes)
