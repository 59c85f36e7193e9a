"""Telling a log's column of numbers from a column of categories, by how its cells are written."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress

from bellmark.io.reading.parsing.numbers import parse_number

# A leading zero, as in a postcode, more digits than a float holds, or a slash.
_CODE = re.compile(r"^(0\d|\d{16,}$|\d+/)", re.MULTILINE)


def are_numbers(cells: Sequence[object], share: float) -> bool:
    """Tell whether more than this share of the cells are numbers, and none is a code.

    A stray word among numbers is then refused as a typo, and does not make them all categories.
    """
    numbers = sum(read_number(cell) is not None for cell in cells)
    return not has_codes(cells) and numbers > share * len(cells)


def has_codes(cells: Iterable[object]) -> bool:
    """Tell whether any text would lose its meaning as a number."""
    return bool(_CODE.search("\n".join(cell for cell in cells if isinstance(cell, str))))


def read_number(cell: object) -> float | None:
    """Parse a cell with either decimal mark. Return NaN if it is missing, and None for a word."""
    for mark in ".,":
        with suppress(ValueError):
            return parse_number(cell, mark)
    return None
