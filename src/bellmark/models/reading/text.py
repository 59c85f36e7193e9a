"""Reading text with any of the usual separators."""

import csv
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from bellmark.core.errors import ModelError
from bellmark.models.reading.cells import Grid, PythonCells
from bellmark.models.reading.header import Wanted

SEPARATORS = ",;\t| "
HEADER_LINES = 100  # How far down the header is looked for.
_LARGE_BYTES = 1_000_000


class _Header(NamedTuple):
    cells: list[str]
    separator: str
    line: int


def text_grid(path: Path, wanted: Wanted) -> Grid:
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            head = list(islice(file, HEADER_LINES))
            header = _find_header(head, wanted, path)
            wanted.positions(header.cells, f"{path}:{header.line}")
            if path.stat().st_size > _LARGE_BYTES and (grid := _large_grid(path, header, head)):
                return grid
            rows = _rows(chain(head[header.line :], file), header, path)
            return rows_grid(str(path), header.cells, rows)
    except UnicodeDecodeError:
        raise ModelError(
            f'{path} is not UTF-8 text. Save it again as "CSV UTF-8", or as an Excel workbook.'
        ) from None


def rows_grid(name: str, header: list[str], rows: Iterable[tuple[int, list[str]]]) -> Grid:
    """Return the grid of numbered rows of text."""
    lines, kept = [], []
    for line, row in rows:
        if not "".join(row).strip():
            continue
        if "".join(row[len(header) :]).strip():
            raise ModelError(
                f"{name}:{line}: this row has {len(row)} cells but the header has {len(header)}. "
                'Put quotes around any cell that holds the separator, as in "0,5".'
            )
        lines.append(line)
        kept.append(row + [""] * (len(header) - len(row)))
    columns = [PythonCells([row[at] for row in kept]) for at in range(len(header))]
    return Grid(name, header, columns, lambda row: f"{name}:{lines[row]}", True)


def _find_header(head: list[str], wanted: Wanted, path: Path) -> _Header:
    best, best_fit = None, (0, 0)
    for separator in SEPARATORS:
        # Spaces separate cells only if that reveals more columns, since titles have them too.
        if separator == " " and best_fit[0] >= max(len(wanted.required), 2):
            break
        reader = csv.reader(head, delimiter=separator, skipinitialspace=True)
        with suppress(csv.Error):
            for cells in reader:
                fit = wanted.fit(cells)
                if fit > best_fit and (separator != " " or fit[0] > max(best_fit[0], 1)):
                    best, best_fit = _Header(cells, separator, reader.line_num), fit
    if best is None:
        raise ModelError(f"{path} is empty. It needs a header: {', '.join(wanted.required)}.")
    return best


def _rows(lines: Iterable[str], header: _Header, path: Path) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(lines, delimiter=header.separator, skipinitialspace=True)
    line = header.line + 1
    try:
        for row in reader:
            yield line, row
            line = header.line + reader.line_num + 1
    except csv.Error as error:
        raise ModelError(f"{path}:{line}: {error}. Is a closing quote missing?") from None


def _large_grid(path: Path, header: _Header, head: list[str]) -> Grid | None:
    """Read with Polars, which is many times faster but takes only regular CSV."""
    import polars as pl

    from bellmark.models.reading.frames import PolarsCells, without_empty_rows

    if header.separator == " " or any(
        line.endswith("\r") or f'{header.separator} "' in line for line in head
    ):
        return None
    try:
        frame = pl.read_csv(
            path.absolute(),
            glob=False,
            separator=header.separator,
            skip_lines=header.line - 1,
            infer_schema=False,
        )
    except pl.exceptions.PolarsError:
        return None
    if frame.width != len(header.cells):
        return None
    frame, rows = without_empty_rows(frame)

    def where(row: int) -> str:
        breaks = sum(int(series[:row].str.count_matches("\n").sum()) for series in frame)
        return f"{path}:{header.line + 1 + rows[row] + breaks}"

    return Grid(str(path), header.cells, [PolarsCells(series) for series in frame], where, True)
