"""Reading a large text file with Polars, which is many times faster but takes only regular CSV."""

import mmap
from contextlib import suppress
from pathlib import Path

import polars as pl

from bellmark.models.reading.cells import Grid
from bellmark.models.reading.frames import PolarsCells, without_empty_rows


def large_grid(
    path: Path,
    header: list[str],
    separator: str,
    header_line: int,
    numeric: list[int],
    decimal_comma: bool,
) -> Grid | None:
    """Return the grid, or None if the file is irregular. `numeric` holds positions of columns."""
    # Plain numbers are read as they come. Any other form needs all of the text, and so does a
    # point beside decimal commas, which may set off thousands.
    is_mixed = decimal_comma and (separator == "," or _has_points(path, header_line))
    for floats in [numeric, []] if numeric and not is_mixed else [[]]:
        types = {str(at): pl.Float64 if at in floats else pl.String for at in range(len(header))}
        with suppress(pl.exceptions.PolarsError):
            frame = pl.read_csv(
                path.absolute(),
                glob=False,
                has_header=False,
                separator=separator,
                skip_lines=header_line,
                schema=types,
                missing_columns="insert",
                decimal_comma=decimal_comma and bool(floats),
            )
            return _grid(frame, str(path), header, header_line)
    return None


def _grid(frame: pl.DataFrame, name: str, header: list[str], header_line: int) -> Grid:
    frame, rows = without_empty_rows(frame)

    def where(row: int) -> str:
        texts = frame.head(row).select(pl.col(pl.String))
        breaks = sum(int(series.str.count_matches("\n").sum()) for series in texts)
        return f"{name}:{header_line + 1 + rows[row] + breaks}"

    return Grid(name, header, [PolarsCells(series) for series in frame], where, "delimited")


def _has_points(path: Path, header_line: int) -> bool:
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as text:
        for _ in range(header_line):
            text.readline()
        return text.find(b".") >= 0
