"""Reading a large text file with Polars, which is many times faster but takes only regular CSV."""

from contextlib import suppress
from pathlib import Path

import polars as pl

from bellmark.models.reading.cells import Grid
from bellmark.models.reading.frames import PolarsCells, without_empty_rows


def large_grid(
    path: Path, header: list[str], separator: str, header_line: int, numeric: list[int]
) -> Grid | None:
    """Return the grid, or None if the file is irregular. `numeric` holds positions of columns."""
    frame = _read(path, separator, header_line, len(header), numeric)
    if frame is None:
        return None
    frame, rows = without_empty_rows(frame)

    def where(row: int) -> str:
        texts = frame.head(row).select(pl.col(pl.String))
        breaks = sum(int(series.str.count_matches("\n").sum()) for series in texts)
        return f"{path}:{header_line + 1 + rows[row] + breaks}"

    return Grid(str(path), header, [PolarsCells(series) for series in frame], where, "delimited")


def _read(
    path: Path, separator: str, header_line: int, width: int, numeric: list[int]
) -> pl.DataFrame | None:
    # Plain numbers are read as they come. Any other form needs all of the text.
    for floats in [numeric, []] if numeric else [[]]:
        with suppress(pl.exceptions.PolarsError):
            return pl.read_csv(
                path.absolute(),
                glob=False,
                has_header=False,
                separator=separator,
                skip_lines=header_line,
                schema={str(at): pl.Float64 if at in floats else pl.String for at in range(width)},
                missing_columns="insert",
            )
    return None
