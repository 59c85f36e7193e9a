"""Reading a log's column as categories, numbers or lists of numbers, by what it holds."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bellmark.core.arrays import Bools, Floats
from bellmark.core.errors import ModelError
from bellmark.core.labels import Labels
from bellmark.datasets.schema import Column
from bellmark.io.reading.categories import are_numbers
from bellmark.io.reading.parsing.numbers import BOOLEANS
from bellmark.io.reading.spellings import refuse_two_spellings
from bellmark.io.reading.table import InputTable

_FEW_LABELS, _MAX_LABELS = 100, 10_000
_SAMPLE_ROWS = 200
_LIST = re.compile(r"[\[(]([-+\d\s.,e\[\]]*|.*(nan|inf).*)[\])]", re.I | re.S)


def read_column(
    table: InputTable, names: Sequence[str], is_category: bool, has_flags: bool = True
) -> tuple[Column, list[NDArray[Any]]]:
    """Read a column, and with it any column of its next values.

    An empty cell is NaN, or the position -1. With `has_flags`, true and false are numbers.
    """
    heading = table.heading(names[0]).strip()
    rows = range(0, len(table), len(table) // _SAMPLE_ROWS + 1)
    sample = [cell for row in rows if (cell := table.cell(names[0], row)) is not None]
    if not is_category and sample and _is_list(sample[0]):
        size = _list_of(sample[0]).size
        return Column(heading, size=size), [_lists(table, name, size) for name in names]
    if not is_category and _are_numbers(sample, has_flags):
        return Column(heading), [table.numbers(name, finite=False)[:, None] for name in names]
    labels, codes = table.labels(*names, allow_empty=True)
    # Text that is new in most rows, such as a timestamp, says which row it is and not its state.
    is_unique = len(labels) > max(_FEW_LABELS, len(table) // 2) and len(names) == 1
    if len(labels) > _MAX_LABELS or (is_unique and not is_category):
        raise ModelError(
            f"{table.name}: the column {heading!r} has {len(labels):,} different values that are "
            "not numbers. If it identifies the episode or the time, say so with unit= or time= "
            "(--unit, --time). Otherwise list the columns to use, with "
            "columns={'observation': [...]} (--columns observation=A,B)."
        )
    refuse_two_spellings(table, heading, labels)
    # Sorted, so that the positions do not depend on the order of the rows.
    known = sorted((it for it in labels if it is not None), key=_sort_key)
    position = {label: at for at, label in enumerate(known)}
    moved = np.array([position.get(label, -1) for label in labels])
    return Column(heading, Labels(heading, known)), [moved[column] for column in codes]


def is_missing(array: NDArray[Any]) -> Bools:
    """Mark the rows of what `read_column` returned that are empty or not finite."""
    return np.asarray(array < 0 if array.ndim == 1 else ~np.isfinite(array).all(axis=1))


def refuse_missing(table: InputTable, name: str, array: NDArray[Any], is_needed: Bools) -> None:
    refuse = table.refuse_empty if array.ndim == 1 else table.refuse_infinite
    refuse(name, is_missing(array) & is_needed)


def _sort_key(label: Any) -> tuple[float, str]:
    return (label, "") if isinstance(label, int | float) else (np.inf, str(label))


def _are_numbers(sample: list[Any], has_flags: bool) -> bool:
    are_flags = all(str(cell).casefold() in BOOLEANS for cell in sample)
    return has_flags if are_flags else are_numbers(sample, share=0.5)


def _is_list(cell: Any) -> bool:
    if isinstance(cell, str):
        return bool(_LIST.fullmatch(cell)) and _list_of(cell).size > 0
    return isinstance(cell, tuple) and _list_of(cell).size > 0


def _list_of(cell: Any) -> Floats:
    """Return the numbers of a list, or of its text as Python or NumPy prints it, or none."""
    try:
        parts = re.sub(r"[][(),]", " ", cell).split() if isinstance(cell, str) else cell
        return np.array(parts, float).ravel()
    except (TypeError, ValueError):
        return np.empty(0)


def _lists(table: InputTable, name: str, size: int) -> Floats:
    cells, (codes,) = table.labels(name, allow_empty=True)
    numbers = np.full((len(cells), size), np.nan)
    for code, cell in enumerate(cells):
        if cell is not None:
            if (found := _list_of(cell)).size != size:
                row = int((codes == code).argmax())
                raise table.cell_error(name, row, f", but the other rows hold {size} numbers.")
            numbers[code] = found
    return numbers[codes]
