"""An export as a file: a header with its format, one line for each row, and a last line with their checksum."""

import hashlib
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator
from typing import Any, BinaryIO

from ...kernel import codec
from ...kernel.errors import InvalidInput
from ..stores.schema import FORMAT
from . import format1
from .layout import LAYOUT, OF_A_SERIES, ExportRow, Layout, misfits

MAX_LINE = 64 << 20


def _line(value: Any) -> bytes:
    return codec.to_bytes(value) + b"\n"


def _encoded(rows: Iterable[ExportRow]) -> bytes:
    return b"".join(_line({kind: values}) for kind, values in rows)


def decoded(line: bytes) -> ExportRow:
    return ExportRow(*codec.loads(line).popitem())


def write(out: BinaryIO, pages: Iterable[list[ExportRow]], counts: dict[str, int]) -> None:
    """`counts` are those of the rows, once `pages` is used up."""
    checksum = hashlib.sha256()
    out.write(_line({"wakeful_export": FORMAT}))
    for data in map(_encoded, pages):
        checksum.update(data)
        out.write(data)
    out.write(_line({"end": counts, "sha256": checksum.hexdigest()}))
    out.flush()


def check(source: BinaryIO, copy: BinaryIO) -> str:
    """Writes the rows of a sound export to `copy`, in the present format, and returns its checksum."""
    lines, checksum, in_series = _lines(source), hashlib.sha256(), False
    version = _format_of(lines)
    layout = LAYOUT if version == FORMAT else format1.LAYOUT
    upgrade = format1.Upgrade()
    for number, raw, value in lines:
        if isinstance(value, dict) and "end" in value:
            if value.get("sha256") != checksum.hexdigest():
                raise _refusal("it fails its checksum, so lines were changed, added or removed")
            for later, _, _ in lines:
                raise _refusal(f"line {later:,} comes after the end of the export")
            return checksum.hexdigest()
        if (row := _row(value, layout)) is None or (row.kind in OF_A_SERIES and not in_series):
            fault = "damaged" if raw.endswith(b"\n") else "cut short"
            raise _refusal(f"line {number:,} is {fault}")
        in_series = row.kind == "series" or row.kind in OF_A_SERIES
        checksum.update(line := raw.strip() + b"\n")
        copy.write(line.removeprefix(BOM_UTF8) if version == FORMAT else _encoded(upgrade.rows_for(row)))
    raise _refusal("it is cut short")


def _lines(source: BinaryIO) -> Iterator[tuple[int, bytes, Any]]:
    """Each line that is not blank: its number, its bytes, and its value, which is None if it is not JSON."""
    for number, raw in enumerate(iter(lambda: source.readline(MAX_LINE), b""), 1):
        if raw.strip():
            try:
                value = codec.loads(raw.removeprefix(BOM_UTF8))
            except ValueError:
                value = None
            yield number, raw, value


def _format_of(lines: Iterator[tuple[int, bytes, Any]]) -> int:
    for _, _, header in lines:
        version = header.get("wakeful_export") if isinstance(header, dict) else None
        if type(version) is not int or version < 1:
            raise InvalidInput(
                "file",
                "it is not a wakeful export in UTF-8. Make one with `wakeful export`; to move a queue file, "
                "open it as the store and export that.",
            )
        if version > FORMAT:
            raise InvalidInput(
                "file", f"it has format {version}, and this wakeful reads up to {FORMAT}. Upgrade wakeful."
            )
        return version
    raise _refusal("it is empty")


def _row(value: Any, layout: Layout) -> ExportRow | None:
    """None unless it has exactly the columns of its kind, each of the right type."""
    if not isinstance(value, dict) or len(value) != 1:
        return None
    [(kind, values)] = value.items()
    if kind not in layout or not isinstance(values, dict) or values.keys() != layout[kind].keys():
        return None
    return None if misfits(values, layout[kind]) else ExportRow(kind, values)


def _refusal(why: str) -> InvalidInput:
    return InvalidInput("file", f"{why}. Nothing was imported. Export the store again.")
