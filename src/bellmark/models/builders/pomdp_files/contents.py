"""What the statements of a .pomdp file mean."""

import math
from pathlib import Path

import numpy as np

from bellmark.core.arrays import Floats, Integers
from bellmark.core.errors import ModelError, suggestion
from bellmark.core.labels import Labels
from bellmark.models.builders.pomdp_files.entries import ANY, Entries
from bellmark.models.builders.pomdp_files.statements import (
    HEADINGS,
    STARTS,
    TABLES,
    Statement,
    read_statements,
)

MAX_LABELS = {"states": 1_000_000, "actions": 10_000, "observations": 100_000}
MAX_PAIRS = 10_000_000
MAX_CELLS = 30_000_000
FILE_ROUNDING = 1e-4  # These files often round to five or six decimal places.

_AXES = {
    "T": ("actions", "states", "states"),
    "O": ("actions", "states", "observations"),
    "R": ("actions", "states", "states", "observations"),
}


class Contents:
    """A file's labels, start, discount and tables. The sums of the tables' rows are unchecked."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._preamble: dict[str, Statement] = {}
        self.labels: dict[str, Labels] = {}
        self._numbers: dict[str, dict[str, int]] = {}
        self.tables: dict[str, Entries] = {}
        for statement in read_statements(path):
            if statement.keyword not in TABLES:
                self._note(statement)
                continue
            if not self.tables:
                self._read_preamble(statement)
            self._read_entries(statement)
        if not self.tables:
            raise ModelError(f"{path} has no T: statement. Give the transition probabilities.")

    def _note(self, statement: Statement) -> None:
        name = "start" if statement.keyword in STARTS else statement.keyword
        if self.tables:
            raise statement.error(f"move {name}: above the first T:, O: or R: statement.")
        if earlier := self._preamble.get(name):
            raise statement.error(f"{name}: is also given on line {earlier.line}. Remove one.")
        if not statement.fields[0]:
            raise statement.error(f"nothing follows {statement.keyword}:. Give its value.")
        self._preamble[name] = statement

    def _read_preamble(self, first_table: Statement) -> None:
        for kind in HEADINGS[2:]:
            if kind not in self._preamble:
                raise first_table.error(f"add {kind}: above this, with their number or names.")
            self._read_labels(self._preamble[kind])
        if len(self.labels["states"]) * len(self.labels["actions"]) > MAX_PAIRS:
            raise self._preamble["actions"].error(
                f"there are more than {MAX_PAIRS:,} state-action pairs, which is the limit."
            )
        for name, axes in _AXES.items():
            self.tables[name] = Entries([len(self.labels[kind]) for kind in axes])
        self.discount, self.minimize = self._read_discount(), self._read_values()
        self.start = self._read_start()

    def _read_labels(self, statement: Statement) -> None:
        kind, words = statement.keyword, statement.fields[0]
        is_count = len(words) == 1 and words[0].isdecimal()
        count = int(words[0][:20]) if is_count else len(words)
        if not 1 <= count <= MAX_LABELS[kind]:
            raise statement.error(
                f"give from 1 to {MAX_LABELS[kind]:,} {kind}, which is the limit."
            )
        numbers = self._numbers[kind] = {"*": ANY}
        for number, word in enumerate([] if is_count else words):
            if numbers.setdefault(word, number) != number:
                raise statement.error(f"{word!r} is listed twice or is a wildcard. Rename it.")
        self.labels[kind] = Labels(kind[:-1], range(count) if is_count else words)

    def _read_discount(self) -> float | None:
        if (statement := self._preamble.get("discount")) is None:
            return None
        (discount,) = statement.numbers(statement.fields[0], 1)
        if not 0 <= discount <= 1:
            raise statement.error(f"the discount is {discount:g}. It must be from 0 to 1.")
        return discount

    def _read_values(self) -> bool:
        statement = self._preamble.get("values")
        if statement and statement.fields[0] not in (["reward"], ["cost"]):
            raise statement.error("write 'values: reward' or 'values: cost'.")
        return bool(statement and statement.fields[0] == ["cost"])

    def _read_start(self) -> Floats:
        count, statement = len(self.labels["states"]), self._preamble.get("start")
        if statement is None or statement.fields[0] == ["uniform"]:
            return np.full(count, 1 / count)
        words = statement.fields[0]
        # "start: 1 0" gives probabilities, even if the states are named 0 and 1.
        are_names = all(word in self._numbers["states"] and not word.isdecimal() for word in words)
        if statement.keyword == "start" and not are_names and (len(words) > 1 or count == 1):
            start = np.array(_values(statement, words, count))
            if abs(start.sum() - 1) > FILE_ROUNDING:
                raise statement.error(f"the start sums to {start.sum():.12g}, not 1. Correct it.")
        else:
            listed = [self._index(statement, "states", word) for word in words]
            start = np.isin(range(count), listed) | (ANY in listed)
            start = 1.0 * (~start if statement.keyword == "start exclude" else start)
            if not start.any():
                raise statement.error("this excludes every state. Leave at least one.")
        return np.asarray(start / start.sum())

    def _index(self, statement: Statement, kind: str, word: str) -> int:
        """Return the position that a name or a number stands for, or ANY for a wildcard."""
        if (number := self._numbers[kind].get(word)) is not None:
            return number
        count = len(self.labels[kind])
        if word.isdecimal() and int(word[:20]) < count:
            return int(word[:20])
        hint = "" if word.isdecimal() else suggestion(word, self._numbers[kind])
        raise statement.error(
            f"there is no {kind[:-1]} {word[:40]!r}.{hint} Use a name declared under {kind}:, "
            f"a number from 0 to {count - 1}, or *."
        )

    def _read_entries(self, statement: Statement) -> None:
        """Read one cell, a row or a matrix, according to how many of the axes are named."""
        name, fields = statement.keyword, statement.fields
        table, axes = self.tables[name], _AXES[name]
        if not (len(axes) - 2 <= len(fields) <= len(axes) and all(fields)):
            form = " : ".join(f"<{kind[:-1]}>" for kind in axes)
            raise statement.error(
                f"write this as '{name}: {form} <number>', or leave off the last one or two names "
                "and give a row or a matrix."
            )
        index = [self._index(statement, axes[axis], field[0]) for axis, field in enumerate(fields)]
        words, shape = fields[-1][1:], table.shape[len(index) :]
        if not shape:
            table.add(index, _values(statement, words, 1)[0], statement.line)
        elif words == ["uniform"] and name != "R":
            table.add(index, 1 / shape[-1], statement.line)
        else:
            table.add(index, 0.0, statement.line)
            table.add_all(index, *self._nonzero(statement, words, shape), statement.line)
        if table.cells_set > MAX_CELLS and name != "R":
            raise statement.error(
                f"the {name}: statements so far set more than {MAX_CELLS:,} probabilities above "
                "0, which is the limit."
            )

    def _nonzero(
        self, statement: Statement, words: list[str], shape: tuple[int, ...]
    ) -> tuple[tuple[Integers, ...], Floats]:
        """Return the cells of a row or a matrix that are not 0, and their values."""
        name = statement.keyword
        if words == ["identity"] and name != "R" and len(shape) == 2 and shape[0] == shape[1]:
            return (np.arange(shape[0]),) * 2, np.ones(shape[0])
        if words == ["reset"] and name == "T" and len(shape) == 1:
            values = self.start
        else:
            values = np.reshape(_values(statement, words, math.prod(shape)), shape)
        return values.nonzero(), values[values != 0]


def _values(statement: Statement, words: list[str], count: int) -> list[float]:
    """Read rewards, or probabilities."""
    numbers = statement.numbers(words, count)
    if statement.keyword != "R" and not 0 <= min(numbers) <= max(numbers) <= 1 + FILE_ROUNDING:
        wrong = min(numbers) if min(numbers) < 0 else max(numbers)
        raise statement.error(f"the probability {wrong:g} is not from 0 to 1. Correct it.")
    return numbers
