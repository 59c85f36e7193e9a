"""Writing a DataFrame as CSV, TSV, Excel or Parquet."""

from pathlib import Path

import polars as pl

from bellmark.core.errors import BellmarkError
from bellmark.core.system.forks import fork_safe
from bellmark.core.system.paths import PathLike
from bellmark.io.formulas import FORMULA_START, PLAIN_NUMBER
from bellmark.io.writing.files import atomic_write, check_output
from bellmark.io.writing.workbooks import Summary, write_workbook

TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".parquet")
_SHEET_ROWS = 2**20 - 1


def write_table(frame: pl.DataFrame, path: PathLike, summary: Summary | None = None) -> None:
    """Write a table atomically, with text escaped so that a spreadsheet keeps it as text.

    Only a workbook holds the summary.
    """
    check_output(path, TABLE_SUFFIXES)
    check_row_limit(path, frame.height)
    with atomic_write(path) as draft:
        _write(frame, draft, summary)


@fork_safe
def _write(frame: pl.DataFrame, path: Path, summary: Summary | None) -> None:
    suffix = path.suffix.lower()
    try:
        if suffix == ".parquet":
            frame.write_parquet(path)
        elif suffix == ".xlsx":
            write_workbook(frame, path, summary)
        else:
            _write_text(frame, path, "\t" if suffix == ".tsv" else ",")
    except pl.exceptions.ComputeError as error:  # How Polars reports a full disk.
        raise OSError(error) from error


def check_row_limit(path: PathLike, rows: int) -> None:
    if Path(path).suffix.lower() == ".xlsx" and rows > _SHEET_ROWS:
        raise BellmarkError(
            f"Cannot write {path}: a sheet holds {_SHEET_ROWS:,} rows and there are {rows:,}. "
            "Write .csv or .parquet."
        )


def _write_text(frame: pl.DataFrame, path: Path, separator: str) -> None:
    texts = [_escape_formulas(series) for series in frame if series.dtype == pl.String]
    frame = frame.with_columns(texts)
    if separator != ",":
        texts += [_with_fourth_digit(series) for series in frame if _looks_grouped(series)]
        frame = frame.with_columns(texts)
    frame.columns = _escape_formulas(pl.Series(frame.columns)).to_list()
    # Excel garbles accents without a byte-order mark, while simple parsers prefer none.
    has_accents = any((text.str.len_bytes() != text.str.len_chars()).any() for text in texts)
    # Where lists are separated by semicolons, a spreadsheet would split an unquoted label there.
    # Readers also strip its leading spaces.
    could_split = any(text.str.contains(r"[;\t]|^\s").any() for text in texts)
    frame.write_csv(
        path,
        separator=separator,
        include_bom=has_accents,
        quote_style="non_numeric" if could_split else "necessary",
    )


def _looks_grouped(series: pl.Series) -> bool:
    """Say whether every number is like 1.125, which between tabs could be read as 1125."""
    if not series.dtype.is_float():
        return False
    numbers = series.drop_nulls()
    return all(
        part.cast(pl.String).str.contains(r"^-?([1-9]\d{0,2}\.\d{3}|inf|NaN)$").all()
        for part in (numbers.head(100), numbers)
    )


def _with_fourth_digit(series: pl.Series) -> pl.Series:
    return series.cast(pl.String).str.replace(r"(\d)$", "${1}0")


def _escape_formulas(texts: pl.Series) -> pl.Series:
    risky = texts.str.contains(FORMULA_START) & ~texts.str.contains(PLAIN_NUMBER)
    return ("'" + texts).zip_with(risky, texts).alias(texts.name) if risky.any() else texts
