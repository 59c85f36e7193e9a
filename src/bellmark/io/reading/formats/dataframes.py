"""Reading Polars and pandas DataFrames, and Parquet files."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from operator import call
from pathlib import Path
from typing import Any, Protocol, Self, runtime_checkable

import numpy as np
import polars as pl

from bellmark.core.arrays import Floats, Indices, Integers
from bellmark.core.errors import ModelError
from bellmark.core.system.forks import fork_safe
from bellmark.core.system.threads import in_parallel
from bellmark.io.reading.cells import CellGrid, Column, PythonCells
from bellmark.io.reading.numbering import number_integers, number_keys

_FEW_ROWS = 20_000
_ISO_TIME = re.compile(r"\d{4}-\d\d-\d\d([ T])\d\d:\d\d(:[\d.]+)?(?:(Z|[-+][\d:]+)|( UTC))?")


@runtime_checkable
class _PandasLike(Protocol):
    columns: Any
    index: Any

    def items(self) -> Any: ...

    def reset_index(self, level: Any) -> Any: ...


class PolarsCells:
    """Cells in a Polars series."""

    def __init__(self, series: pl.Series) -> None:
        self._series = series

    def __len__(self) -> int:
        return len(self._series)

    def take(self, rows: Integers) -> Column:
        return PolarsCells(self._series.gather(rows))

    def floats(self, decimal_mark: str | None) -> Floats:
        series = self._series
        if series.dtype == pl.String and decimal_mark != ".":
            swapped = pl.first().str.replace(".", "?", literal=True)
            if decimal_mark:
                swapped = swapped.str.replace(",", ".", literal=True)
            parsed = series.to_frame().lazy().select(swapped.cast(pl.Float64, strict=False))
            series = _collected(parsed).to_series()
        elif not (series.dtype.is_numeric() or series.dtype in (pl.String, pl.Boolean)):
            return np.full(len(series), np.nan)
        return series.cast(pl.Float64, strict=False).to_numpy(writable=True)

    @fork_safe
    def seconds(self) -> Floats | None:
        series = self._series
        if series.dtype == pl.String and (match := _ISO_TIME.fullmatch(series[0] or "")):
            form = (
                f"%Y-%m-%d{match[1]}%H:%M{':%S%.f' if match[2] else ''}{'%#z' if match[3] else ''}"
            )
            series = series.str.to_datetime(form + (match[4] or ""), strict=False, cache=False)
        if series.dtype not in (pl.Date, pl.Datetime) or series.has_nulls():
            return None
        return (series.dt.epoch("us") / 1e6).to_numpy()

    def factorize(self, others: Sequence[Self]) -> tuple[list[Any], list[Indices]]:
        columns = _with_common_type([column._series for column in [self, *others]])
        is_uniform = all(series.dtype == columns[0].dtype for series in columns)
        suits_kernels = len(self) > _FEW_ROWS and is_uniform and _is_simple(columns[0].dtype)
        if suits_kernels and (found := _factorize_integers(columns) or _factorize_by_hash(columns)):
            return found
        first, *rest = (PythonCells(_objects(series)) for series in columns)
        return first.factorize(rest)


def _factorize_integers(columns: list[pl.Series]) -> tuple[list[Any], list[Indices]] | None:
    """Encode integers from a narrow range, such as state numbers, without hashing."""
    if not columns[0].dtype.is_signed_integer() or columns[0].dtype == pl.Int128:
        return None
    if any(series.has_nulls() for series in columns):
        return None
    keys = [series.cast(pl.Int64).to_numpy() for series in columns]
    least, most = int(min(map(np.min, keys))), int(max(map(np.max, keys)))
    if most - least > 4 * len(keys[0]):
        return None
    codes, new = number_integers(keys, least, most)
    return np.concatenate(list(map(np.take, keys, new))).tolist(), codes


def _factorize_by_hash(columns: list[pl.Series]) -> tuple[list[Any], list[Indices]] | None:
    codes, new = number_keys(in_parallel(lambda cells: cells.hash().to_numpy(), columns))
    distinct = pl.concat(map(pl.Series.gather, columns, new), rechunk=True)

    def round_trips(cells: pl.Series, positions: Indices) -> bool:
        """Rule out a hash collision."""
        return cells.equals(distinct.gather(positions))

    checks = [partial(round_trips, *both) for both in zip(columns, codes, strict=True)]
    jobs: list[Callable[[], Any]] = [distinct.to_list, *checks]
    labels, *passed = in_parallel(call, jobs)
    return (labels, codes) if all(passed) else None


def frame_grid(source: Any, name: str = "the table") -> CellGrid:
    frame = _as_polars(source)
    frame, rows = without_empty_rows(frame)
    columns = [PolarsCells(series) for series in frame]
    return CellGrid(name, frame.columns, columns, lambda row: f"{name}, row {rows[row]}", "typed")


@fork_safe
def parquet_grid(path: Path) -> CellGrid:
    try:
        with path.open("rb") as file:
            return frame_grid(pl.read_parquet(file), str(path))
    except pl.exceptions.PolarsError as error:
        raise ModelError(f"{path} cannot be read as Parquet: {error}") from None
    except pl.exceptions.PanicException:
        raise ModelError(f"{path} is a damaged Parquet file. Save or copy it again.") from None


def without_empty_rows(frame: pl.DataFrame) -> tuple[pl.DataFrame, Sequence[int] | Integers]:
    """Return the rows that hold anything, and the position that each had."""
    if not frame.width or not all(series.has_nulls() for series in frame.get_columns()[1:]):
        return frame, range(frame.height)
    return _filled_rows(frame)


@fork_safe
def _filled_rows(frame: pl.DataFrame) -> tuple[pl.DataFrame, Integers]:
    filled = pl.DataFrame(
        series.str.strip_chars().fill_null("") != ""
        if series.dtype == pl.String
        else series.is_not_null()
        for series in frame
    ).select(pl.any_horizontal(pl.all()))
    return frame.filter(filled.to_series()), np.flatnonzero(filled.to_numpy())


def _as_polars(source: Any) -> pl.DataFrame:
    if isinstance(source, pl.LazyFrame):
        return _collected(source)
    if isinstance(source, pl.DataFrame):
        return source
    if not isinstance(source, _PandasLike):
        raise ModelError(
            "A table is the path of a CSV, Excel or Parquet file, or a Polars or pandas DataFrame, "
            f"not {type(source).__name__}."
        )
    named = [name for name in source.index.names if name is not None and name not in source.columns]
    source = source.reset_index(named) if named else source
    if not source.columns.is_unique:
        raise ModelError("The table has two columns of the same name. Rename or remove one.")
    return pl.DataFrame(_from_pandas(str(name), column) for name, column in source.items())


@fork_safe
def _collected(query: pl.LazyFrame) -> pl.DataFrame:
    return query.collect()


def _from_pandas(name: str, column: Any) -> pl.Series:
    """Convert without PyArrow, and without changing the type of any label."""
    if column.dtype == "datetime64[s]":  # Polars has no such unit.
        column = column.astype("datetime64[ms]")
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biufM":
        return pl.Series(name, column.to_numpy(), nan_to_null=True)
    cells = column.astype(object).to_numpy(na_value=None).tolist()
    is_text = set(map(type, cells)) <= {str, type(None)}
    return pl.Series(name, cells, pl.String if is_text else pl.Object)


def _with_common_type(columns: list[pl.Series]) -> list[pl.Series]:
    """Give label columns one type. Beside a next state such as "end", 1 and "1" are one state."""
    is_text = [series.dtype in (pl.String, pl.Categorical, pl.Enum) for series in columns]
    if any(is_text):
        pairs = zip(columns, is_text, strict=True)
        return [c.cast(pl.String) if text or c.dtype.is_integer() else c for c, text in pairs]
    if all(series.dtype.is_integer() for series in columns):
        empty = [series.head(0).to_frame("").lazy() for series in columns]
        common = pl.concat(empty, how="vertical_relaxed").collect_schema()[""]
        return [series.cast(common) for series in columns]
    return columns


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
