"""Reading a table from any source, and its columns as labels, numbers or flags."""

import os
import re
import unicodedata
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bellmark.core.arrays import Bools, Floats, Indices, Integers
from bellmark.core.errors import BellmarkError, ModelError, suggestion
from bellmark.core.labels import Label, Labels
from bellmark.io.formulas import unescape_formula
from bellmark.io.input_files import input_path
from bellmark.io.reading.cells import CellGrid, Column
from bellmark.io.reading.formats.text import text_grid
from bellmark.io.reading.header import BY_COLUMNS, ColumnSpec, heading_key
from bellmark.io.reading.parsing.numbers import (
    BOOLEANS,
    decimal_marks,
    implied_mark,
    mixed_currencies,
    parse_booleans,
    parse_number,
)

Source = Any  # A path, or a Polars or pandas DataFrame.

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
PARQUET_SUFFIXES = (".parquet", ".pq")
_FLAGS = BOOLEANS | dict.fromkeys(["t", "yes", "y", "1", "1.0"], True)
_FLAGS |= dict.fromkeys(["f", "no", "n", "0", "0.0", "none"], False)
_TOTALS = ("total", "totals", "grandtotal", "sum", "summe", "gesamt", "totale", "totaal", "suma")
_SHEET_ERROR = re.compile(r"#(N/A|NAME\?|(DIV/0|NULL|NUM|REF|SPILL|VALUE)!)")
_SAMPLE_ROWS = 1_000


def read_table(
    source: Source,
    required: Sequence[str],
    optional: Sequence[str] = (),
    *,
    numeric: Sequence[str] = (),
    aliases: Mapping[str, Sequence[str]] | None = None,
    columns: Mapping[str, str] | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    naming: str = BY_COLUMNS,
) -> "InputTable":
    """Read a table that has the `required` columns, and at least one row.

    A name also matches its `aliases`, in order of preference, whatever their case and spacing.
    `columns` holds the user's own heading for a name, and `naming` tells them how to give one. The
    `numeric` columns together decide whether 1,234 is about one or about a thousand. `sheet`
    names a workbook's sheet, and `encoding` a text file's encoding.
    """
    spec = ColumnSpec.of(required, optional, numeric, aliases or {}, columns or {}, naming)
    grid = _read_grid(source, spec, sheet, encoding)
    table = InputTable(grid, spec)
    if len(table) and table.ends_in_totals():
        rows = np.arange(len(table) - 1)
        table = InputTable(
            grid._replace(columns=[cells.take(rows) for cells in grid.columns]), spec
        )
    if not len(table):
        raise ModelError(f"{grid.name} has a header but no rows.")
    return table


@dataclass
class TableFile:
    """A source and how to read it. After reading, `notes` holds the sheet or encoding used."""

    source: Source
    sheet: str | None = None
    encoding: str | None = None
    notes: dict[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, source: Source) -> "TableFile":
        return source if isinstance(source, cls) else cls(source)

    def read(self, *names: Any, **options: Any) -> "InputTable":
        """Call `read_table` on the source, with these further arguments."""
        table = read_table(self.source, *names, sheet=self.sheet, encoding=self.encoding, **options)
        self.notes = table.notes
        return table


class InputTable:
    """Columns that are looked up by the names given to `read_table`, or by their headings."""

    def __init__(self, grid: CellGrid, spec: ColumnSpec) -> None:
        positions = spec.positions(grid.header, grid.name)
        self.chosen = spec.chosen
        self.name = grid.name
        self.where = grid.where
        self.notes = dict(grid.notes)
        self.is_typed = grid.form == "typed"
        self.is_delimited = grid.form == "delimited"
        self.other_headings = {
            heading.strip(): at
            for at, heading in enumerate(grid.header)
            if heading.strip() and at not in positions.values()
        }
        self._grid = grid
        self._positions = {**self.other_headings, **positions}
        self._numeric = [name for name in spec.numeric if name in positions]
        self._samples: dict[str, list[str]] = {}

    def __len__(self) -> int:
        return len(self._grid.columns[0]) if self._grid.columns else 0

    def __contains__(self, name: str) -> bool:
        return name in self._positions

    def cell(self, name: str, row: int) -> Any:
        """Return one cell, or None if it is empty."""
        return self._clean(self._distinct(name, np.array([row]))[0])[0]

    def labels(self, *names: str, allow_empty: bool = False) -> tuple[list[Label], list[Indices]]:
        """Return the distinct labels in order of first appearance, and the codes of each column.

        Labels in a file are text, without the spaces around it. Those of a DataFrame keep
        their types. An empty cell is refused, or with `allow_empty` is the label None.
        """
        first, *others = map(self._column, names)
        cells, codes = first.factorize(others)
        if _is_clean(cells):
            return cells, codes
        labels = self._clean(cells)
        if not self.is_typed:
            self._refuse_sheet_errors(names, labels, codes)
        if labels != cells:
            merged: dict[Label, int] = {}
            moved = np.array([merged.setdefault(label, len(merged)) for label in labels], np.uint32)
            labels, codes = list(merged), [moved[column] for column in codes]
        if not allow_empty and None in labels:
            for name, column in zip(names, codes, strict=True):
                self.refuse_empty(name, column == labels.index(None))
        return labels, codes

    def positions(self, name: str, known: Labels, allow_empty: bool = False) -> Integers:
        """Return the position of each row's label among a model's, or -1 for an empty cell."""
        labels, (codes,) = self.labels(name, allow_empty=allow_empty)
        positions = np.empty(len(labels), np.int64)
        for code, label in enumerate(labels):
            try:
                positions[code] = -1 if label is None else known.index(label)
            except BellmarkError as error:
                raise ModelError(f"{self.where(int((codes == code).argmax()))}: {error}") from None
        return positions[codes]

    def verbatim(self, name: str) -> tuple[list[Any], Indices]:
        """Return a column's distinct cells, not stripped of spaces, and each row's code."""
        cells, (codes,) = self._column(name).factorize([])
        if self.is_delimited:
            cells = [cell and unescape_formula(cell) for cell in cells]
        return cells, codes

    def numbers(self, name: str, *, finite: bool = True) -> Floats:
        """Return a column of numbers. Without `finite`, an empty cell is NaN and inf may occur."""
        numbers = self._parse_numbers(name)
        in_percent = name == "probability" and "%" in self.heading(name)
        if in_percent and (numbers > 1).any():
            numbers /= 100
        if finite:
            self.refuse_infinite(name, ~np.isfinite(numbers))
        return numbers

    def flags(self, name: str) -> Bools:
        """Return a column of true and false, yes and no, or 1 and 0. An empty cell is false."""
        labels, (codes,) = self.labels(name, allow_empty=True)
        flags = [_FLAGS.get(str(label).casefold()) for label in labels]
        if None in flags:
            code = flags.index(None)
            raise ModelError(
                f"{self.where(int((codes == code).argmax()))}: {name} is {labels[code]!r}. "
                "Write true or false, yes or no, or 1 or 0."
            )
        return np.array(flags)[codes]

    def standard_dates(self, name: str) -> Floats | None:
        """Return a column of dates as seconds since 1970, or None if they need parsing."""
        return self._column(name).seconds()

    def ends_in_totals(self) -> bool:
        """Say whether a file's last row is headed "Total" and holds the sum of a column."""
        if self.is_typed:
            return False
        last = np.array([len(self) - 1])
        cells = (
            cell for column in self._grid.columns for cell in column.take(last).factorize([])[0]
        )
        if heading_key(next(filter(None, cells), "")) not in _TOTALS:
            return False
        for name in self._numeric or self.other_headings:
            with suppress(ModelError):
                numbers = self.numbers(name, finite=False)
                if len(numbers) > 2 and np.isclose(np.nansum(numbers[:-1]), numbers[-1], 1e-3):
                    return True
        return False

    def cell_error(self, name: str, row: int, problem: str) -> ModelError:
        """Return the error for a cell that cannot be parsed. `problem` follows its value."""
        if (cell := self.cell(name, row)) == self.heading(name).strip():
            return ModelError(f"{self.where(row)}: this row repeats the header. Remove it.")
        return ModelError(f"{self.where(row)}: the {name} is {cell!r}{problem}")

    def refuse_empty(self, name: str, empty: Bools) -> None:
        if empty.any():
            raise ModelError(
                f"{self.where(int(empty.argmax()))}: the {name} is empty. "
                "Fill it in (merged cells too), or remove the row if it is a note or a total."
            )

    def refuse_infinite(self, name: str, faulty: Bools) -> None:
        if faulty.any():
            row = int(faulty.argmax())
            cell = self.cell(name, row)
            found = "empty" if cell is None else repr(cell)
            raise ModelError(f"{self.where(row)}: the {name} is {found}. Write a finite number.")

    def _refuse_sheet_errors(
        self, names: Sequence[str], labels: list[Label], codes: list[Indices]
    ) -> None:
        errors = [at for at, label in enumerate(labels) if _SHEET_ERROR.fullmatch(label or "")]
        for name, column in zip(names, codes, strict=True) if errors else ():
            for row in np.flatnonzero(np.isin(column, errors))[:1]:
                raise ModelError(
                    f"{self.where(row)}: the {name} is {labels[column[row]]}, a spreadsheet's "
                    "error. Correct the formula, or remove the row."
                )

    def _column(self, name: str) -> Column:
        if name not in self:
            hint = suggestion(name, self._positions)
            raise ModelError(f"{self.name}: there is no column {name!r}.{hint}")
        return self._grid.columns[self._positions[name]]

    def _clean(self, cells: list[Any]) -> list[Any]:
        if self.is_typed or not set(map(type, cells)) <= {str, type(None)}:
            return [None if cell == "" or cell != cell else cell for cell in cells]
        # An accent is stored as one character or as two, and looks the same either way.
        texts = (unicodedata.normalize("NFC", (cell or "").strip()) for cell in cells)
        return [
            text or None for text in (map(unescape_formula, texts) if self.is_delimited else texts)
        ]

    def _distinct(self, name: str, rows: Integers) -> tuple[list[Any], Indices]:
        cells, (codes,) = self._column(name).take(rows).factorize([])
        return cells, codes

    def heading(self, name: str) -> str:
        return self._grid.header[self._positions[name]]

    def _parse_numbers(self, name: str) -> Floats:
        """Parse plain numbers in bulk, and each other distinct cell by itself."""
        column, sample = self._column(name), self._sample(name)
        marks = decimal_marks(sample, name)
        likely = next(iter(marks)) if len(marks) == 1 else None
        numbers = column.floats(likely)
        has_integers = likely is None and not np.isnan(numbers).all()
        if sample and not marks and (likely := self._decimal_mark(name, sample, has_integers)):
            numbers = column.floats(likely)
        rows, cells, codes = _unparsed(column, numbers)
        if not cells:
            return numbers
        if len(rows) == len(column) and (booleans := parse_booleans(cells)):
            return np.array(booleans)[codes]
        if signs := mixed_currencies(texts := _texts(cells)):
            raise ModelError(
                f"{self.name}: the column {self.heading(name)!r} has amounts in "
                f"{' and in '.join(signs)}. Convert them to one currency."
            )
        mark = self._decimal_mark(name, [*sample, *texts], has_integers)
        if likely not in (mark, None):  # The sample was misleading.
            rows, cells, codes = _unparsed(column, numbers := column.floats(None))
            mark = self._decimal_mark(name, _texts(cells), len(rows) < len(column))
        parsed = np.empty(len(cells))
        for code, cell in enumerate(cells):
            try:
                parsed[code] = parse_number(cell, mark)
            except ValueError as error:
                row = int(rows[(codes == code).argmax()])
                raise self.cell_error(name, row, f", {error}") from None
        numbers[rows] = parsed[codes]
        return numbers

    def _sample(self, name: str) -> list[str]:
        """Return a sample of the cells that are text, but not plain integers."""
        if name not in self._samples:
            column = self._column(name).take(np.arange(0, len(self), len(self) // _SAMPLE_ROWS + 1))
            self._samples[name] = _texts(_unparsed(column, column.floats(None))[1])
        return self._samples[name]

    def _decimal_mark(self, name: str, texts: list[str], has_integers: bool) -> str | None:
        """Return the decimal mark of a column that has these cells, or None if it is unclear."""
        if own := decimal_marks(texts, name):
            return own.pop() if len(own) == 1 else None
        marks = self._grid.marks.union(
            *(decimal_marks(self._sample(other), other) for other in self._numeric)
        )
        is_point_usual = self.is_typed or self._grid.separator == ","
        return implied_mark(texts, self.heading(name), marks, is_point_usual, has_integers)


def _unparsed(column: Column, numbers: Floats) -> tuple[Integers, list[Any], Indices]:
    """Return the rows that bulk parsing left as NaN, their distinct cells, and their codes."""
    rows = np.flatnonzero(np.isnan(numbers))
    cells, (codes,) = column.take(rows).factorize([])
    return rows, cells, codes


def _texts(cells: Sequence[Any]) -> list[str]:
    return [cell for cell in cells if isinstance(cell, str)]


def _is_clean(cells: list[Any]) -> bool:
    """Check in one pass that no label is empty, padded, accented or escaped."""
    try:
        joined = f" {' '.join(cells)} "
    except TypeError:
        return False
    is_plain = joined.isascii() and joined.isprintable()
    return is_plain and not any(mark in joined for mark in ("  ", "'", "#"))


def _read_grid(
    source: Source, spec: ColumnSpec, sheet: str | None, encoding: str | None
) -> CellGrid:
    path = input_path(source) if isinstance(source, str | os.PathLike) else None
    if sheet is not None and not (path and path.suffix.lower() in WORKBOOK_SUFFIXES):
        raise ModelError(f"{path or 'The table'} is not a workbook, so it has no sheet {sheet!r}.")
    if path is None:
        from bellmark.io.reading.formats.dataframes import frame_grid

        return frame_grid(source)
    try:
        if path.suffix.lower() in WORKBOOK_SUFFIXES:
            from bellmark.io.reading.formats.workbooks import workbook_grid

            return workbook_grid(path, spec, sheet)
        if path.suffix.lower() in PARQUET_SUFFIXES:
            from bellmark.io.reading.formats.dataframes import parquet_grid

            return parquet_grid(path)
        return text_grid(path, spec, encoding)
    except OSError as error:
        raise ModelError(f"{path} cannot be read: {error.strerror or error}.") from None
