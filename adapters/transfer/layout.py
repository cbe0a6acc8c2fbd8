"""The kinds of row in an export, and their columns.

An export holds no series numbers, since each store gives out its own. A series is followed by its runs and logs, and
an inbox entry or a turn of a transcript names its series by id.
"""

from typing import Any, NamedTuple, get_type_hints

from ...kernel.state import notes
from ...kernel.state.rows import TABLES

PAGE = 500

Values = dict[str, Any]  # by column
Layout = dict[str, dict[str, Any]]  # for each kind of row, the type of each column


class ExportRow(NamedTuple):
    kind: str
    values: Values


def columns_of(*rows: type) -> dict[str, Any]:
    """The type of each column of these classes of row, less the series' number."""
    return {name: hint for row in rows for name, hint in get_type_hints(row).items() if name != "n"}


# The tables that each kind of row goes into, in the order in which they are exported.
TABLES_OF = {
    "account": ("accounts",),  # before the series, whose lines take their turn from these
    "wait": ("waits",),
    "series": ("schedules", "states"),
    "run": ("runs",),
    "log": ("logs",),
    "turn": ("transcripts",),
    "signal": ("signals",),
    "entry": ("inbox",),
    "note": ("notes",),
}
OF_A_SERIES = ("run", "log")
COUNTED_AS = {kind: kind if kind == "series" else tables[0] for kind, tables in TABLES_OF.items()}

LAYOUT: Layout = {
    kind: columns_of(*(TABLES[table].row for table in tables)) for kind, tables in TABLES_OF.items()
}
LAYOUT["entry"]["series"] = LAYOUT["turn"]["series"] = str

LOCAL_NOTES = tuple(kind.prefix for kind in notes.KINDS if not kind.exported)


def misfits(values: Values, columns: dict[str, Any]) -> list[str]:
    """The columns whose value not every store can hold. `columns` has the type of each."""
    found = []
    for column, hint in columns.items():
        value = values[column]
        if hint is str:
            if type(value) is not str or "\0" in value:
                found.append(column)
        elif not (-(2**63) <= value < 2**63 if type(value) is int else value is None and hint is not int):
            found.append(column)
    return found


def export_row(kind: str, values: Values) -> ExportRow:
    """It takes `values` over, less the series' number.

    SQLite lets a damaged row hold any type. It travels as what the column can hold, and stays damaged.
    """
    values.pop("n", None)
    for column in misfits(values, columns := LAYOUT[kind]):
        values[column] = repr(values[column]) if columns[column] is str else 0
    return ExportRow(kind, values)


def table_row(row: Any, values: Values, n: int = 0) -> Any:
    """An instance of the class `row`, for the series that has the number `n`."""
    return row._make([n if column == "n" else values[column] for column in row._fields])
