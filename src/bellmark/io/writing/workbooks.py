"""Writing a DataFrame as an Excel workbook. Cells keep every digit, and show fewer."""

import math
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from bellmark.core.errors import BellmarkError
from bellmark.core.number_text import column_decimals, column_texts, misleads
from bellmark.core.results.card import Card

_CELL_LENGTH = 2**15 - 1
_MIN_WIDTH, _MAX_WIDTH, _MEANING_WIDTH = 5, 60, 70  # in characters
_MARGIN = 5
# The indent keeps a heading clear of its filter button.
_LEFT, _RIGHT = {"align": "left", "indent": 1}, {"align": "right", "indent": 2}
_HEADER = {"bold": True, "bg_color": "#e8edf4", "bottom": 1}


class Summary(NamedTuple):
    """The content of the sheet that explains the table."""

    title: str
    sections: dict[str, list[Card]]
    table_name: str


class _AllDigits(float):
    """XlsxWriter formats a number to 16 digits, and a float can need 17."""

    def __format__(self, spec: str) -> str:
        return repr(self).removesuffix(".0")


def write_workbook(frame: pl.DataFrame, path: Path, summary: Summary | None) -> None:
    """The table is the first sheet and the active one, since programs read that by default."""
    from xlsxwriter import Workbook
    from xlsxwriter.exceptions import FileCreateError

    for series in frame:
        if series.dtype == pl.String and (series.str.len_chars() > _CELL_LENGTH).any():
            raise BellmarkError(
                f"A sheet's cell holds {_CELL_LENGTH:,} characters, and the column {series.name!r} "
                "has longer text. Write .csv or .parquet."
            )
    book = Workbook(path, {"constant_memory": True})
    style = cache(lambda **properties: book.add_format(properties))
    _write_frame(book.add_worksheet(summary.table_name if summary else None), style, frame)
    if summary is not None:
        _write_summary(book.add_worksheet("Summary"), style, summary)
    try:
        book.close()
    except FileCreateError as error:
        raise OSError(error) from error


def _write_frame(sheet: Any, style: Any, frame: pl.DataFrame) -> None:
    sheet.freeze_panes(1, 0)
    sheet.repeat_rows(0)
    sheet.fit_to_pages(1, 0)
    sheet.autofilter(0, 0, frame.height, frame.width - 1)
    decimals = [column_decimals(it.to_numpy()) if it.dtype.is_float() else None for it in frame]
    sides = [_RIGHT if it.dtype.is_numeric() else _LEFT for it in frame]
    for column, series in enumerate(frame):
        width = max(_text_width(series), len(series.name), _MIN_WIDTH)
        sheet.set_column(column, column, min(width + _MARGIN, _MAX_WIDTH))
        sheet.write_string(0, column, series.name, style(**_HEADER, **sides[column]))
    rounded = [style(num_format=_number_format(it), **_RIGHT) for it in decimals]
    plain = [style(**side) for side in sides]
    for row, cells in enumerate(frame.iter_rows(), 1):
        for column, cell in enumerate(cells):
            if _is_sheet_number(cell):
                places = decimals[column]
                shown = plain if places is None or misleads(cell, places) else rounded
                sheet.write_number(row, column, _AllDigits(cell), shown[column])
            elif cell is not None:
                sheet.write_string(row, column, str(cell), plain[column])


def _write_summary(sheet: Any, style: Any, summary: Summary) -> None:
    cards = [card for section in summary.sections.values() for card in section]
    sheet.hide_gridlines(2)
    sheet.fit_to_pages(1, 0)
    sheet.set_column(0, 0, min(max(len(card.name) for card in cards) + 2, _MAX_WIDTH))
    sheet.set_column(1, 1, 22)
    sheet.set_column(2, 2, _MEANING_WIDTH)
    sheet.write_string(0, 0, summary.title, style(bold=True, font_size=14))
    row, wrapped = 0, {"text_wrap": True, "valign": "top"}
    for heading, section in summary.sections.items():
        if not section:
            continue
        row += 2
        for column, text in enumerate([heading, "", ""]):
            sheet.write_string(row, column, text, style(**_HEADER))
        for name, figure, meaning in section:
            row += 1
            sheet.write_string(row, 0, name, style(**wrapped))
            if isinstance(figure, float | int) and _is_sheet_number(figure):
                places = column_decimals(np.array([float(figure)]))
                shown = _number_format(
                    None if places is None or misleads(figure, places) else places
                )
                sheet.write_number(row, 1, _AllDigits(figure), style(num_format=shown, **wrapped))
            elif figure is not None:
                sheet.write_string(row, 1, str(figure), style(align="right", **wrapped))
            sheet.write_string(row, 2, meaning, style(**_LEFT, **wrapped))


def _number_format(decimals: int | None) -> str:
    return "General" if decimals is None else f"#,##0.{'0' * decimals}".removesuffix(".")


def _text_width(series: pl.Series) -> int:
    """Return about how many characters the longest cell shows."""
    if series.dtype.is_float():
        numbers = series.to_numpy()
        if not len(numbers := numbers[np.isfinite(numbers)]):
            return 0
        ends = np.array([numbers.min(), np.median(numbers), numbers.max()])
        return max(map(len, column_texts(ends))) + 2
    if series.dtype.is_nested() or series.dtype == pl.Object:
        return _MAX_WIDTH
    return int(series.cast(pl.String).str.len_chars().fill_null(0).to_numpy().max(initial=0))


def _is_sheet_number(cell: object) -> bool:
    """A sheet has no infinity, and keeps only 15 digits of an integer."""
    if isinstance(cell, float):
        return math.isfinite(cell)
    return type(cell) is int and abs(cell) < 10**15
