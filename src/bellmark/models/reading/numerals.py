"""Numbers as people write them: 0,25 and 25% and 1/4 and $1,234.50."""

import math
import re
from collections.abc import Collection, Iterable
from decimal import Decimal

_PLAIN = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d{1,4})?|[-+]?(inf|infinity|nan)", re.I)
_GROUPED = {
    mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}([{mark}]\d{{3}})+(?P<decimals>[{other}]\d*)?")
    for mark, other in [(",", "."), (".", ","), (" '\u2019\u00a0\u202f", ".,")]
}
_EITHER_WAY = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_SYMBOLS = str.maketrans({"−": "-", "–": "-", "\uff0e": ".", "\uff05": "%"} | dict.fromkeys("$€£¥"))
_MISSING = ("", "na", "n/a", "#n/a", "null")
_NOT_A_NUMBER = "which is not a number. Write it like 0.25, 1/4 or 25%."
_DATE = re.compile(r"\d{4}-\d\d-\d\d( 00:00:00)?|\d\d?(-|\. )[a-z]{3}|[a-z]{3}-\d\d", re.I)
_WAS_A_FRACTION = (
    "which looks like a date. A spreadsheet turns 1/3 into one: type it as =1/3, or as text."
)
_AMBIGUOUS = (
    "which could have decimals or thousands. Remove thousands marks, and write decimals with the "
    "same mark throughout or with a fourth digit."
)


def decimal_marks(texts: Iterable[str], *, has_thousands: bool = True) -> set[str]:
    """Return the marks that some of these numbers can only be using for decimals."""
    marks = set()
    for text in texts:
        digits = text.translate(_SYMBOLS).strip(" %()\u00a0")
        mark = max(",.", key=digits.rfind)
        if digits.count(mark) == 1 and not (has_thousands and _EITHER_WAY.fullmatch(digits)):
            marks.add(mark)
    return marks


def parse_number(cell: object, marks: Collection[str] = ()) -> float:
    """Return the number meant, given the table's `decimal_marks`, or NaN for a missing one.

    A ValueError says what is wrong, as a clause to follow the cell.
    """
    if isinstance(cell, int | float):
        return float(cell)
    if cell is None or str(cell).strip().casefold() in _MISSING:
        return math.nan
    text = str(cell).translate(_SYMBOLS).strip()
    if _DATE.fullmatch(text):
        raise ValueError(_WAS_A_FRACTION)
    if text.startswith("(") and text.endswith(")"):
        text = "-" + text[1:-1].strip()
    if text.endswith("%"):
        return float(_decimal(text[:-1], marks) / 100)
    above, slash, below = text.partition("/")
    if not slash:
        return float(_decimal(text, marks))
    if not (divisor := float(_decimal(below, marks))):
        raise ValueError(_NOT_A_NUMBER)
    return float(_decimal(above, marks)) / divisor


def _decimal(text: str, marks: Collection[str]) -> Decimal:
    text = text.strip()
    if _EITHER_WAY.fullmatch(text):
        if "," in text and set(marks) == {"."}:
            text = text.replace(",", "")
        elif ("," in text) != ("," in marks) or ("," in text and "." in marks):
            raise ValueError(_AMBIGUOUS)
    else:
        for grouping, pattern in _GROUPED.items():
            if pattern.fullmatch(text):
                text = text.translate(str.maketrans("", "", grouping))
                break
    text = text.replace(",", ".")
    if not _PLAIN.fullmatch(text):
        raise ValueError(_NOT_A_NUMBER)
    return Decimal(text)
