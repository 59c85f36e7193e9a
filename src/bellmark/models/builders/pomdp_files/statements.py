"""Splitting a .pomdp file into statements."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from bellmark.core.errors import ModelError, suggestion
from bellmark.io.reading.formats.decoding import decode

MAX_BYTES = 200_000_000
HEADINGS = ("discount", "values", "states", "actions", "observations")
STARTS = ("start", "start include", "start exclude")
TABLES = ("T", "O", "R")

_KEYWORDS = (*HEADINGS, *STARTS, *TABLES)
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)


@dataclass(slots=True)
class Statement:
    """A keyword, and the words between the colons that follow it."""

    path: Path
    line: int
    keyword: str
    fields: list[list[str]]

    def error(self, message: str) -> ModelError:
        return ModelError(f"{self.path}:{self.line}: {message}")

    def numbers(self, words: list[str], count: int) -> list[float]:
        """Read exactly this many finite numbers."""
        if "-" in words or "+" in words:  # The grammar lets a sign stand apart from its digits.
            words = re.sub(r"(?<!\S)([-+]) ", r"\1", " ".join(words)).split()
        for word in words:
            if not (_NUMBER.fullmatch(word) and math.isfinite(float(word))):
                raise self.error(
                    f"{word[:40]!r} in this {self.keyword} statement is not a number. Write "
                    "numbers like 0.25, and start a comment with #."
                )
        if len(words) != count:
            raise self.error(
                f"this {self.keyword} statement needs {count:,} number{'s' * (count > 1)} and "
                f"has {len(words):,}. Check them against the states and observations declared."
            )
        return [float(word) for word in words]


def read_statements(path: Path) -> Iterator[Statement]:
    """Yield the statements. Line breaks mean nothing, except that they end a comment."""
    statement = Statement(path, 1, "", [[]])
    for number, line in enumerate(_lines(path), 1):
        first, *others = line.partition("#")[0].split(":")
        statement.fields[-1] += first.split()
        for part in others:
            if keyword := _pop_keyword(statement, number):
                if statement.keyword:
                    yield statement
                statement = Statement(path, number, keyword, [])
            statement.fields.append(part.split())
    if not statement.keyword:
        raise statement.error("there is no statement. A .pomdp file starts like 'discount: 0.95'.")
    yield statement


def _lines(path: Path) -> list[str]:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise ModelError(f"Cannot read {path}: {error.strerror}.") from None
    if len(content) > MAX_BYTES:
        raise ModelError(f"{path} is larger than {MAX_BYTES:,} bytes, the limit for such a file.")
    return re.split("\r\n?|\n", decode(content, path, None)[0])


def _pop_keyword(statement: Statement, line: int) -> str | None:
    """At a colon, take off the keyword before it. Return None if the colon only ends a field."""
    words = statement.fields[-1]
    if statement.keyword in TABLES and len(words) <= 1:
        return None
    count = 2 if " ".join(words[-2:]) in STARTS[1:] else 1
    keyword = " ".join(words[-count:])
    del words[-count:]
    stray = words[0] if words and not statement.keyword else None
    if stray or keyword not in _KEYWORDS:
        word = stray or keyword
        raise ModelError(
            f"{statement.path}:{line}: {word[:40]!r} does not start a statement."
            f"{suggestion(word, _KEYWORDS)} Each starts with one of {', '.join(_KEYWORDS)}, and "
            "a colon. Check for a missing colon, and start a comment with #."
        )
    return keyword
