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


def fits(value: Any, hint: Any) -> bool:
    """Whether every store can hold this value in a column of that type."""
    if hint is str:
        return isinstance(value, str) and "\0" not in value
    return (type(value) is int and -(2**63) <= value < 2**63) or (value is None and hint is not int)


def export_row(kind: str, values: Values) -> ExportRow:
    """SQLite lets a damaged row hold any type. It travels as what the column can hold, and stays damaged."""
    return ExportRow(
        kind,
        {
            column: value if fits(value := values[column], hint) else repr(value) if hint is str else 0
            for column, hint in LAYOUT[kind].items()
        },
    )


def table_row(row: Any, values: Values, n: int = 0) -> Any:
    """An instance of the class `row`, for the series that has the number `n`."""
    return row._make([n if column == "n" else values[column] for column in row._fields])
