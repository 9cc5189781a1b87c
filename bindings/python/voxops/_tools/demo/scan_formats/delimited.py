"""Text with a point on each line, as in .xyz and .csv files, read by numpy.loadtxt."""

import functools
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from voxops._tools.demo.scan_columns import AXES, MOST_COLUMNS, Arrays, axis_names
from voxops._tools.demo.street import Scan

_COMMENT_MARKS = ("#", "//")
# A spreadsheet's error, such as #DIV/0!, has no space after its mark, and so is no comment.
_NO_POINT = re.compile(r'[\s,;"]*$|\s*(# |//)')
_STARTS_WITH_NUMBERS = re.compile(
    r'([\s",;]*[-+]?(\.?\d[-+.\de]*|nan|inf)([\s",;]|$)){2}', re.IGNORECASE
)
# pandas writes this header for a table whose columns have no names.
_NUMBERED_COLUMNS = re.compile(r",?0,1,2(,|$)")
# A header may start like "# columns: ", and give units in brackets.
_NO_NAME = re.compile(r"^[#/ ]+(\w+: )?|\(.*?\)|\[.*?\]")
_MISSING = ("", "na", "n/a", "#n/a", "null")
# Fewer points than this may have their x in steps of 1 by chance.
_LONG_RUN = 10
_ADD_A_HEADER = "Give it a header line that names the columns x, y and z"


class _Line(NamedTuple):
    number: int
    text: str

    def __str__(self) -> str:
        return f"line {self.number} ({self.text.strip()[:60]!r})"


def read(path: Path) -> Arrays:
    """The columns of numbers, under the header's names. With no header, x, y and z come first."""
    try:
        texts = path.read_text(encoding="utf-8-sig").splitlines()
    except UnicodeDecodeError as error:
        raise ValueError(f"not UTF-8 text; save it as UTF-8 ({error})") from error
    lines = [_Line(number, text) for number, text in enumerate(texts, 1)]
    header = _find_header(lines)
    rows = [line for line in lines[header.number if header else 0 :] if _holds_a_point(line)]
    if not rows:
        raise ValueError("it holds no point")
    parser = _RowParser(rows, _separator_of_rows(header, rows[0]))
    values = parser.parse()
    names = _names_in_header(header, rows[0], values) if header else _names_by_place(values)

    axes = axis_names(names)
    arrays = {}
    for index, (name, column) in enumerate(zip(names, values.T, strict=False)):
        # A column without any number is a note, and one without a name is a table's index.
        if name in axes or (name and not np.isnan(column).all()):
            if index in parser.complaints:
                raise ValueError(parser.complaints[index])
            if name in arrays:
                raise ValueError(f"{header} names two columns {name}")
            arrays[name] = column
    return arrays


class _RowParser:
    """Turns rows into numbers, and remembers the first cell of each column that is none."""

    def __init__(self, rows: list[_Line], separator: str | None) -> None:
        self.rows, self.separator, self.current = rows, separator, rows[0]
        self.complaints: dict[int, str] = {}
        # Where the comma is the decimal mark, spreadsheets separate cells by semicolons.
        self.decimal_comma = separator == ";" and any("," in row.text for row in rows)

    def parse(self) -> Scan:
        """float64 [rows, columns], with NaN for each cell that is no number."""
        width = len(_cells(self.rows[0].text, self.separator))
        converters: dict[int | str, Callable[[str], float]] = {
            column: functools.partial(self._number, column) for column in range(width)
        }
        try:
            return np.loadtxt(
                self._texts(),
                delimiter=self.separator,
                converters=converters,
                comments=None,
                quotechar='"',
                encoding=None,
                ndmin=2,
            )
        except ValueError as error:
            raise ValueError(
                f"truncated, or no table: {self.current} does not have {width} values, "
                f"as {self.rows[0]} has"
            ) from error

    def _texts(self) -> Iterator[str]:
        """numpy.loadtxt converts a row before it asks for the next, so `current` names it."""
        for row in self.rows:
            self.current = row
            yield row.text

    def _number(self, column: int, cell: str) -> float:
        try:
            # With a decimal comma, a point could group thousands, so it must not parse.
            return float(cell.replace(".", "?").replace(",", ".") if self.decimal_comma else cell)
        except ValueError:
            if cell.strip().lower() not in _MISSING and column not in self.complaints:
                self.complaints[column] = (
                    f"line {self.current.number}, column {column + 1}: {cell.strip()!r} is not a "
                    f"plain number, such as {'1234,5' if self.decimal_comma else '1234.5'}"
                )
            return np.nan


def _holds_a_point(line: _Line) -> bool:
    return not _NO_POINT.match(line.text)


def _separator(text: str, marks: str) -> str | None:
    """The first of the marks that the text has. None stands for any run of spaces and tabs."""
    return next((mark for mark in marks if mark in text), None)


def _separator_of_rows(header: _Line | None, first_row: _Line) -> str | None:
    """Tabs often only align the numbers, so each one counts only if the header uses them too."""
    has_tabs = header is not None and _separator(header.text, ";,\t") == "\t"
    return _separator(first_row.text, "\t;," if has_tabs else ";,")


def _cells(text: str, separator: str | None) -> list[str]:
    cells = np.loadtxt([text], str, comments=None, delimiter=separator, quotechar='"', ndmin=1)
    return [cell.strip(' \t"') for cell in cells.tolist()]


def _names(line: _Line) -> list[str]:
    text = _NO_NAME.sub("", line.text)
    return _cells(text, _separator(text, ";,\t")) if text.strip() else []


def _find_header(lines: list[_Line]) -> _Line | None:
    """The last line above the numbers that names x, y and z. Titles may stand above it."""
    header = stranger = first_row = None
    for line in lines:
        if _STARTS_WITH_NUMBERS.match(line.text):
            first_row = line
            break
        if axis_names(_names(line)):
            header = line
        elif header and _holds_a_point(line):
            break
        elif _holds_a_point(line) and not line.text.startswith(_COMMENT_MARKS):
            stranger = stranger or line
    if header and first_row and header.text.startswith(_COMMENT_MARKS):
        # A comment such as "# x y z in metres" is prose, and names no columns.
        width = len(_cells(first_row.text, _separator_of_rows(header, first_row)))
        header = header if len(_names(header)) <= width else None
    if header is None and stranger:
        raise ValueError(f"{stranger} is neither a point nor a known header. {_ADD_A_HEADER}")
    if header is None and first_row and _NUMBERED_COLUMNS.match(first_row.text):
        raise ValueError(f"{first_row} could be a point or the columns' numbers. {_ADD_A_HEADER}")
    return header


def _names_in_header(header: _Line, first_row: _Line, values: Scan) -> list[str]:
    """A separator at the end of the header, or of the rows, is no column."""
    names = _names(header)
    if any(names[values.shape[1] :]) or not np.isnan(values[:, len(names) :]).all():
        raise ValueError(
            f"{header} names {len(names)} columns, but {first_row} has {values.shape[1]}"
        )
    return names


def _names_by_place(values: Scan) -> list[str]:
    count, width = values.shape
    if width < len(AXES):
        raise ValueError(f"expected 3 or more values on each line, got {width}")
    if count <= MOST_COLUMNS < width:
        raise ValueError(f"expected one point per line, got {count} lines of {width}; transpose it")
    if width > len(AXES) and count >= _LONG_RUN and (np.diff(values[:, 0]) == 1).all():
        raise ValueError(f"its first column counts the lines, and may not be x. {_ADD_A_HEADER}")
    return [*AXES, *(f"column {index + 1}" for index in range(len(AXES), width))]
