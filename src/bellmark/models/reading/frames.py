"""Reading Polars and pandas frames, and Parquet files."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl

from bellmark.core.arrays import Floats, Indices, Integers
from bellmark.core.errors import ModelError
from bellmark.models.reading.cells import Grid, PythonCells


class PolarsCells:
    """Cells in a Polars series."""

    def __init__(self, series: pl.Series) -> None:
        self._series = series

    def __len__(self) -> int:
        return len(self._series)

    def take(self, rows: Integers) -> list[Any]:
        return _objects(self._series.gather(rows))

    def floats(self) -> Floats:
        series = self._series
        if not (series.dtype.is_numeric() or series.dtype in (pl.String, pl.Boolean)):
            return np.full(len(series), np.nan)
        return series.cast(pl.Float64, strict=False).to_numpy(writable=True)

    def coded(self, others: Sequence[Self]) -> tuple[list[Any], list[Indices]]:
        columns = [column._series for column in [self, *others]]
        if len({series.dtype for series in columns}) > 1 or not _is_simple(columns[0].dtype):
            first, *rest = (PythonCells(_objects(series)) for series in columns)
            return first.coded(rest)
        joined = pl.concat(columns)
        distinct = joined.unique(maintain_order=True)
        positions = pl.Series(np.arange(len(distinct), dtype=np.uint32))
        codes = joined.replace_strict(distinct, positions).to_numpy()
        return distinct.to_list(), np.split(codes, len(columns))


def frame_grid(source: Any, name: str = "the table") -> Grid:
    frame = _as_polars(source)
    frame, rows = without_empty_rows(frame)
    columns = [PolarsCells(series) for series in frame]
    return Grid(name, frame.columns, columns, lambda row: f"{name}, row {rows[row]}", False)


def parquet_grid(path: Path) -> Grid:
    try:
        with path.open("rb") as file:
            return frame_grid(pl.read_parquet(file), str(path))
    except pl.exceptions.PolarsError as error:
        raise ModelError(f"{path} cannot be read as Parquet: {error}") from None


def without_empty_rows(frame: pl.DataFrame) -> tuple[pl.DataFrame, Sequence[int] | Integers]:
    """Return the rows that hold anything, and the position that each had."""
    if not all(series.has_nulls() for series in frame[:, 1:]) or not frame.width:
        return frame, range(frame.height)
    filled = pl.DataFrame(
        series.str.strip_chars().fill_null("") != ""
        if series.dtype == pl.String
        else series.is_not_null()
        for series in frame
    ).select(pl.any_horizontal(pl.all()))
    return frame.filter(filled.to_series()), np.flatnonzero(filled.to_numpy())


def _as_polars(source: Any) -> pl.DataFrame:
    if isinstance(source, pl.LazyFrame):
        return source.collect()
    if isinstance(source, pl.DataFrame):
        return source
    if not hasattr(source, "reset_index"):
        raise ModelError(
            "A table is the path of a CSV, Excel or Parquet file, or a Polars or pandas frame, "
            f"not {type(source).__name__}."
        )
    named = [name for name in source.index.names if name is not None and name not in source]
    source = source.reset_index(named) if named else source
    if not source.columns.is_unique:
        raise ModelError("The table has two columns of the same name. Rename or remove one.")
    return pl.DataFrame(_from_pandas(str(name), column) for name, column in source.items())


def _from_pandas(name: str, column: Any) -> pl.Series:
    """Convert without PyArrow, and without changing the type of any label."""
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biufM":
        return pl.Series(name, column.to_numpy(), nan_to_null=True)
    cells = column.astype(object).to_numpy(na_value=None).tolist()
    is_text = set(map(type, cells)) <= {str, type(None)}
    return pl.Series(name, cells, pl.String if is_text else pl.Object)


def _is_simple(dtype: pl.DataType) -> bool:
    return dtype.is_integer() or dtype == pl.String


def _objects(series: pl.Series) -> list[Any]:
    cells = series.to_list()
    return list(map(_hashable, cells)) if not _is_simple(series.dtype) else cells


def _hashable(cell: Any) -> Any:
    if isinstance(cell, np.ndarray | np.generic):
        cell = cell.tolist()
    if isinstance(cell, list | dict):
        return tuple(map(_hashable, cell.values() if isinstance(cell, dict) else cell))
    return cell
