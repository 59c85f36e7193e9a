"""Dates and times as people write them."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime

_YEAR_LAST = re.compile(r"(\d{1,2})([/.-])(\d{1,2})\2(\d{4}|\d{2})(?:[ T]+(.+))?")
_YEAR_FIRST = re.compile(r"(\d{4})([/.-])(\d{1,2})(?:\2(\d{1,2}))?(?: +(\d.*))?")
_NAMED_MONTHS = ("%d %b %Y", "%d-%b-%Y", "%d-%b-%y", "%b %d, %Y", "%d %B %Y", "%B %d, %Y", "%b %Y")


def is_day_first(texts: Sequence[str]) -> bool | None:
    """Say whether dates like 01/02/2024 begin with the day, or None if none of these shows it."""
    matches = [match for text in texts if (match := _YEAR_LAST.fullmatch(text))]
    if any(int(match[1]) > 12 or match[2] == "." for match in matches):
        return True
    return False if not matches or any(int(match[3]) > 12 for match in matches) else None


def parse_date(text: str, day_first: bool) -> float:
    """Return the seconds since 1970, in UTC unless a zone is given, or raise ValueError."""
    if match := _YEAR_LAST.fullmatch(text):
        day, month = (match[1], match[3]) if day_first else (match[3], match[1])
        year = match[4] if len(match[4]) == 4 else datetime.strptime(match[4], "%y").year
        text = _iso(year, month, day, match[5])
    elif match := _YEAR_FIRST.fullmatch(text):
        text = _iso(match[1], match[3], match[4] or "1", match[5])
    moment = _moment(text)
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def _iso(year: object, month: str, day: str, clock: str | None) -> str:
    date = f"{year}-{month:0>2}-{day:0>2}"
    return f"{date} {'0' * (clock.find(':') == 1)}{clock}" if clock else date


def _moment(text: str) -> datetime:
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        for form in ("%Y-%m-%d %I:%M %p", "%Y-%m-%d %I:%M:%S %p", *_NAMED_MONTHS):
            try:
                return datetime.strptime(text, form)
            except ValueError:
                continue
        raise
