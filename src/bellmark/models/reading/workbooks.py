"""Reading Excel and OpenDocument workbooks."""

from pathlib import Path

import fastexcel

from bellmark.core.errors import ModelError
from bellmark.models.reading.cells import Grid
from bellmark.models.reading.header import Wanted
from bellmark.models.reading.text import HEADER_LINES, rows_grid


def workbook_grid(path: Path, wanted: Wanted) -> Grid:
    """Return the first sheet whose header fits best, with its cells as text."""
    try:
        book = fastexcel.read_excel(path.read_bytes())
        headers = [
            (sheet, line, row)
            for sheet in book.sheet_names
            for line, row in enumerate(_rows(book, sheet, HEADER_LINES), 1)
        ]
        if not headers:
            raise ModelError(f"{path} is empty. It needs a header: {', '.join(wanted.required)}.")
        sheet, line, header = max(headers, key=lambda found: _rank(found[2], wanted))
        rows = list(enumerate(_rows(book, sheet), 1))[line:]
    except fastexcel.FastExcelError as error:
        cause = str(error).splitlines()[0]
        raise ModelError(f"{path} cannot be read as a workbook: {cause}") from None
    return rows_grid(
        f"{path}[{sheet}]" if len(book.sheet_names) > 1 else str(path), header, rows, "workbook"
    )


def _rank(row: list[str], wanted: Wanted) -> tuple[int, int]:
    names, cells = wanted.fit(row)
    return names, min(cells, 2) if names else cells


def _rows(book: fastexcel.ExcelReader, sheet: str, count: int | None = None) -> list[list[str]]:
    texts, numbers = (
        book.load_sheet(sheet, header_row=None, skip_rows=0, n_rows=count, dtypes=dtype).to_polars()
        for dtype in ("string", "float")
    )
    return [list(map(_cell, *both)) for both in zip(texts.rows(), numbers.rows(), strict=True)]


def _cell(text: str | None, number: float | None) -> str:
    """As text, a number comes with nine decimals at most; as a number, "007" comes as 7."""
    try:
        return text or "" if number is None or float(text or "") == number else repr(number)
    except ValueError:
        return text or ""
