"""Reading a bandit log's context columns, as values for the policy and as regression features."""

import re
from collections.abc import Iterable
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bellmark.bandits.features.vocabulary import Features
from bellmark.bandits.live.log_frames import NAMED_CONTEXT
from bellmark.bandits.state import LARGEST
from bellmark.core.arrays import Bools, Floats, Integers
from bellmark.core.errors import ModelError
from bellmark.io.reading.categories import are_numbers, has_codes, read_number
from bellmark.io.reading.parsing.numbers import BOOLEANS
from bellmark.io.reading.spellings import refuse_two_spellings
from bellmark.io.reading.table import InputTable

_NEGATIVE_ZERO = re.compile(r"-0[.,]?0*")
_MOST_CODES = 10_000  # Fractions with more distinct values than this are measurements.
_MOST_LEVELS = 50  # of a category in the reward model; rarer ones share the intercept


class _Column(NamedTuple):
    values: NDArray[Any]  # [levels]: as the policy gets them
    numbers: Floats | None  # [levels], or None for a categorical column
    codes: Integers  # [rows]: the level of each


def read_contexts(
    table: InputTable, names: list[str], scored: Bools
) -> tuple[Integers, list[Any], Floats]:
    """Return each row's context, the distinct contexts, and their standardised features."""
    columns = [_read_column(table, name, scored) for name in names]
    context = np.zeros(scored.sum(), np.int64)
    if not columns:
        return context, [None], np.zeros((1, 0))
    for values, _, codes in columns:
        _, first, context = np.unique(context * len(values) + codes, True, True)
    cells = [values[codes[first]].tolist() for values, _, codes in columns]
    features = [_features(column, first) for column in columns]
    return context, list(zip(*cells, strict=True)), np.hstack(features)


def read_features(table: InputTable, names: list[str]) -> list[Features]:
    """Return each row as a dict of these columns."""
    columns = [_read_column(table, name, np.ones(len(table), bool)) for name in names]
    for name, (_, numbers, codes) in zip(names, columns, strict=True):
        if numbers is not None:
            table.refuse_infinite(name, np.abs(numbers[codes]) > LARGEST)
    cells = [values[codes].tolist() for values, _, codes in columns]
    return [as_features(names, [it[row] for it in cells]) for row in range(len(table))]


def as_features(names: list[str], cells: Iterable[Any]) -> Features:
    """Leave out empty cells, and make text of any that is neither text nor a number."""
    return {
        name: cell if isinstance(cell, str | Real) else str(cell)
        for name, cell in zip(names, cells, strict=True)
        if cell is not None and cell == cell
    }


def _read_column(table: InputTable, name: str, scored: Bools) -> _Column:
    """Read Booleans, numbers or categories. Text in a DataFrame and codes such as 007 stay text."""
    try:
        numbers = table.numbers(name, finite=False)
    except ModelError:
        column = _read_categories(table, name, scored)
        texts = [str(value) for value in column.values]
        if are_numbers(texts, share=0.9) and not name.startswith(NAMED_CONTEXT):
            raise  # It is a column of numbers with a typo in it.
        return column
    example = table.cell(name, int(np.isnan(numbers).argmin()))
    word = str(example).casefold()
    if isinstance(example, str) and (table.is_typed or word in ("yes", "no")):
        return _read_categories(table, name, scored)
    levels, codes = np.unique(numbers[scored], return_inverse=True)
    if word in BOOLEANS:
        flags = [None if np.isnan(level) else bool(level) for level in levels]
        return _Column(np.array(flags, object), levels, codes)
    if not table.is_typed and (len(levels) <= _MOST_CODES or not (np.floor(levels) < levels).any()):
        labels = list(filter(None, table.labels(name, allow_empty=True)[0]))
        if has_codes(labels):
            return _read_categories(table, name, scored)
        if len(labels) > np.count_nonzero(~np.isnan(levels)):
            refuse_two_spellings(table, name, filter(_is_level, labels))
    return _Column(levels, levels, codes)


def _read_categories(table: InputTable, name: str, scored: Bools) -> _Column:
    labels, (codes,) = table.labels(name, allow_empty=True)
    refuse_two_spellings(table, name, labels)
    return _Column(np.fromiter(labels, object), None, codes[scored].astype(np.int64))


def _is_level(text: str) -> bool:
    """Tell whether a cell is a number other than a missing one, or -0, which rounding gives."""
    number = read_number(text)
    return not (number is None or np.isnan(number) or _NEGATIVE_ZERO.fullmatch(text))


def _features(column: _Column, rows: Integers) -> Floats:
    _, levels, codes = column
    if levels is None:
        common = np.argsort(-np.bincount(codes), kind="stable")[:_MOST_LEVELS]
        return np.equal.outer(codes[rows], common).astype(np.float64)
    usable = np.abs(levels) <= LARGEST
    known = levels[codes[usable[codes]]]
    if not known.size or not known.std():
        return np.zeros((len(rows), 0))
    standard: Floats = np.where(usable, levels - known.mean(), 0.0) / known.std()
    return standard[codes[rows], None]
