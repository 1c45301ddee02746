"""CSV: a row for each box, with 0-based corners, as programs write it and spreadsheets save it."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

from hingebox.boxes import DEFAULT_LABEL
from hingebox.data.formats import syntax
from hingebox.data.formats.record import BoxList, Context, Record, rows_of
from hingebox.errors import HingeboxError

_SEPARATORS = ",;\t| "
_ROWS_ABOVE_HEADER = 30
_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_FLAGS = ("difficult", "truncated", "crowd")
_MEASURES = ("score", "confidence", "angle", "length", "breadth")
# Header cells are compared in lower case and without punctuation. Earlier spellings win.
_SPELLINGS = {
    "filename": "filename imagepath filepath image imagename imagefile file path img imageid frame",
    "class": "class label classname labelname category categoryname name cls classid categoryid",
    "width": "width imagewidth imgwidth",
    "height": "height imageheight imgheight",
    "split": "split subset set",
} | {name: name for name in (*_FLAGS, *_MEASURES)}
_ROW_NUMBERS = ("", "id", "index", "unnamed0")
_CORNER_HEADERS = ("xmin ymin xmax ymax", "x0 y0 x1 y1", "x1 y1 x2 y2", "left top right bottom")
_SIZE_HEADERS = ("bboxx bboxy bboxwidth bboxheight", "left top width height", "xmin ymin w h")
# Without a header, which cells are numbers (n) and which text (t) tells the layout.
_LAYOUTS = {
    "ttnnnn": ("filename", "class", *_CORNERS),
    "tnnnnt": ("filename", *_CORNERS, "class"),
    "tnntnnnn": ("filename", "width", "height", "class", *_CORNERS),
    "tnnnn": ("filename", *_CORNERS),
}
_NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?")
_GROUPED = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_CLEARLY_GROUPED = re.compile(r"\d{1,3}(?:([.,])\d{3}(?!\1)[.,]\d+|([\s'’])\d{3}(?:[.,]\d+)?)")
# A spreadsheet runs a cell that starts so. An apostrophe in front makes it text.
_FORMULA = re.compile(r"'*[=+\-@\t\r]")
_HEADER_ADVICE = "start the file with the header filename,class,xmin,ymin,xmax,ymax"

Row = tuple[int, list[str]]


def recognises(head: bytes) -> bool:
    try:
        _layout(head.decode("utf-8-sig", "ignore"))
    except HingeboxError:
        return False
    return True


def read(content: bytes, context: Context) -> list[Record]:
    text = syntax.to_text(content)
    separator, columns, first_line, header = _layout(text)
    rows = [row for row in _rows(text, separator) if row[0] >= first_line and row[1] != header]
    _check_numbers(rows, [columns[key] for key in _CORNERS], separator)
    images: dict[tuple[str, str], tuple[BoxList, tuple[int, int] | None]] = {}
    for line, cells in rows:
        with syntax.at(f"line {line}"):
            if header and any(cells[len(header) :]):
                raise HingeboxError(f"it has more cells than the header; quote any that hold {separator!r}")
            row = {key: cells[place] if place < len(cells) else "" for key, place in columns.items()}
            if not row["filename"]:
                raise HingeboxError("the file name is missing")
            image = _unguard(row["filename"]), row.get("split", "")
            if image not in images:
                images[image] = BoxList(), syntax.stated_size(row.get("width"), row.get("height"))
            if any(row[key] for key in _CORNERS) or row.get("class"):
                _add(images[image][0], row)
    records = [
        Record(name, found.boxes(), size, split=split) for (name, split), (found, size) in images.items()
    ]
    if 0 < max((record.boxes.xyxy.max(initial=0) for record in records), default=0) <= 1:
        raise HingeboxError(
            "every corner lies in 0..1; multiply by the image's width and height to give pixels"
        )
    return records


def _add(found: BoxList, row: dict[str, str]) -> None:
    x0, y0, x1, y1 = (syntax.number(_ungrouped(row[key]), key) for key in _CORNERS)
    columns: dict[str, Any] = {key: syntax.flag(row[key], key) for key in _FLAGS if key in row}
    columns |= {key: syntax.number(row[key], key) for key in _MEASURES if row.get(key)}
    corners = (x0, y0, x0 + x1, y0 + y1) if "sized" in row else (x0, y0, x1, y1)
    found.add(_unguard(row.get("class", DEFAULT_LABEL)), corners, **columns)


def _rows(text: str, separator: str) -> Iterator[Row]:
    """The rows that hold anything, with their line numbers."""
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    try:
        for cells in reader:
            cells = [cell.strip() for cell in cells]
            if any(cells):
                yield reader.line_num, cells
    except csv.Error as error:
        raise HingeboxError(f"line {reader.line_num} is not CSV ({error}); look for a stray quote") from error


def _layout(text: str) -> tuple[str, dict[str, int], int, list[str]]:
    """The separator, the place of each column, the line of the first box, and the header if any."""
    tops = {each: list(islice(_rows(text[: 2**16], each), _ROWS_ABOVE_HEADER)) for each in _SEPARATORS}
    for separator, rows in tops.items():
        for line, cells in rows:
            if columns := _named_columns(cells):
                return separator, columns, line + 1, cells
    for separator, rows in tops.items():
        for line, cells in rows:
            shape = "".join(
                "n" if _NUMBER.fullmatch(cell) else "t" if cell else " " for cell in cells
            ).rstrip()
            if shape in _LAYOUTS:
                above = [(number, row) for number, row in rows if number < line and any(row[1:])]
                if above:
                    raise HingeboxError(f"line {above[0][0]} is no header that is known; {_HEADER_ADVICE}")
                backgrounds = [number for number, row in rows if number < line and "." in row[0][-5:]]
                return (
                    separator,
                    {key: at for at, key in enumerate(_LAYOUTS[shape])},
                    min([*backgrounds, line]),
                    [],
                )
    raise HingeboxError(f"its columns cannot be told apart; {_HEADER_ADVICE}")


def _named_columns(cells: list[str]) -> dict[str, int] | None:
    names = [re.sub(r"[\W_]|\(.*\)", "", cell.lower()) for cell in cells]
    corners = next((each for each in _CORNER_HEADERS + _SIZE_HEADERS if {*each.split()} <= {*names}), None)
    if corners is None:
        return None
    columns = {key: names.index(name) for key, name in zip(_CORNERS, corners.split(), strict=True)}
    for key, spellings in _SPELLINGS.items():
        known = (name for name in spellings.split() if name in names and name not in corners.split())
        if name := next(known, None):
            columns[key] = names.index(name)
    if twice := [cells[place] for place in columns.values() if names.count(names[place]) > 1]:
        raise HingeboxError(f"two columns are named {twice[0]!r}; remove one")
    spare = [
        cell
        for place, cell in enumerate(cells)
        if place not in columns.values() and names[place] not in _ROW_NUMBERS
    ]
    if spare and "filename" in columns and "class" not in columns:
        raise HingeboxError(
            f"no column is named class; rename {spare[0]!r} if it holds the classes, or remove it"
        )
    if corners in _SIZE_HEADERS:
        columns["sized"] = 0
    return columns if "filename" in columns else None


def _check_numbers(rows: list[Row], places: list[int], separator: str) -> None:
    """Refuse 1,234 unless another number shows that the comma is a decimal one."""
    for mark in "," if separator == "," else ",.":
        marked = [
            (line, cells[at])
            for line, cells in rows
            for at in places
            if at < len(cells) and mark in cells[at]
        ]
        if marked and all(_GROUPED.fullmatch(cell) for _, cell in marked):
            line, cell = marked[0]
            raise HingeboxError(
                f"line {line}: {cell} could be {cell.replace(mark, '')} or a fraction; "
                "save the numbers without thousands separators"
            )


def _ungrouped(cell: str) -> str:
    """1,250.5, 1.250,5 and 1 250 each have only one reading."""
    grouped = _CLEARLY_GROUPED.fullmatch(cell)
    return cell.replace(grouped[1] or grouped[2], "") if grouped else cell


def _unguard(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def to_csv(rows: Iterable[Sequence[Any]]) -> str:
    """Rows as CSV, with any text that a spreadsheet would run marked as text."""
    output = io.StringIO()
    csv.writer(output, lineterminator="\n").writerows(
        ["'" + cell if isinstance(cell, str) and _FORMULA.match(cell) else cell for cell in row]
        for row in rows
    )
    return output.getvalue()


def write(records: list[Record], classes: list[str]) -> str:
    boxes = [list(rows_of(record.boxes)) for record in records]
    present = {key for image in boxes for _, _, values in image for key in values}
    flags, measures = ([key for key in keys if key in present] for keys in (_FLAGS, _MEASURES))
    rows: list[list[Any]] = [["filename", "width", "height", "class", *_CORNERS, *flags, *measures]]
    for record, image in zip(records, boxes, strict=True):
        start = [record.link, *(record.size or ("", ""))]
        for label, corners, values in image:
            further = [int(bool(values.get(key))) for key in flags] + [
                values.get(key, "") for key in measures
            ]
            rows.append([*start, label, *(round(value, 4) for value in corners), *further])
        if not image:
            rows.append(start + [""] * (len(rows[0]) - len(start)))
    if any(record.split for record in records):
        splits = [
            record.split for record, image in zip(records, boxes, strict=True) for _ in range(len(image) or 1)
        ]
        rows = [[*row, split] for row, split in zip(rows, ["split", *splits], strict=True)]
    return to_csv(rows)
