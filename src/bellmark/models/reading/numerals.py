"""Numbers as people write them: 0,25 and 25% and 1/4 and $1,234.50."""

import re
from collections.abc import Collection, Iterable
from decimal import Decimal

_PLAIN = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d{1,4})?|[-+]?(inf|infinity|nan)", re.I)
_GROUPED = {
    mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}([{mark}]\d{{3}})+(?P<decimals>[{other}]\d*)?")
    for mark, other in [(",", "."), (".", ","), (" '\u2019\u00a0\u202f", ".,")]
}
_EITHER_WAY = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_SYMBOLS = str.maketrans({"−": "-", "–": "-"} | dict.fromkeys("$€£¥"))


class AmbiguousNumberError(ValueError):
    """A number such as 1,234, whose mark may set off decimals or thousands."""


def decimal_marks(texts: Iterable[str]) -> set[str]:
    """Return the marks that some of these numbers can only be using for decimals."""
    marks = set()
    for text in texts:
        digits = text.translate(_SYMBOLS).strip(" %()\u00a0")
        mark = max(",.", key=digits.rfind)
        if digits.count(mark) == 1 and not _EITHER_WAY.fullmatch(digits):
            marks.add(mark)
    return marks


def parse_number(text: str, marks: Collection[str] = ()) -> float:
    """Return the number meant, given the table's `decimal_marks`, or raise ValueError."""
    text = text.translate(_SYMBOLS).strip()
    if text.startswith("(") and text.endswith(")"):
        text = "-" + text[1:-1].strip()
    if text.endswith("%"):
        return float(_decimal(text[:-1], marks) / 100)
    above, slash, below = text.partition("/")
    if not slash:
        return float(_decimal(text, marks))
    if not (divisor := float(_decimal(below, marks))):
        raise ValueError(text)
    return float(_decimal(above, marks)) / divisor


def _decimal(text: str, marks: Collection[str]) -> Decimal:
    text = text.strip()
    if _EITHER_WAY.fullmatch(text):
        if "," in text and set(marks) == {"."}:
            text = text.replace(",", "")
        elif ("," in text) != ("," in marks) or ("," in text and "." in marks):
            raise AmbiguousNumberError(text)
    else:
        for grouping, pattern in _GROUPED.items():
            if pattern.fullmatch(text):
                text = text.translate(str.maketrans("", "", grouping))
                break
    text = text.replace(",", ".")
    if not _PLAIN.fullmatch(text):
        raise ValueError(text)
    return Decimal(text)
