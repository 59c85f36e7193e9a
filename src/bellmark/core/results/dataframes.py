"""State and action labels as Polars columns."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import polars as pl

from bellmark.core.arrays import Integers
from bellmark.core.label_parts import label_texts, part_table
from bellmark.core.labels import Label, Labels

_TYPES = {str: pl.String, int: pl.Int64, float: pl.Float64, bool: pl.Boolean}


def label_columns(name: str, labels: Labels, positions: Integers | None = None) -> list[pl.Series]:
    """Like `label_column`, but with a column for each part of a tuple or a dataclass."""
    headings, rows, needs_whole = part_table(name, labels)
    whole = [label_column(name, labels, positions)] if needs_whole else []
    if not headings:
        return whole
    if isinstance(rows, np.ndarray):
        parts = map(pl.Series, headings, rows.T.astype(np.result_type(rows, np.int64), order="C"))
    else:
        parts = map(_series, headings, zip(*filter(None, rows), strict=True))
    if needs_whole:
        is_split = np.array([row is not None for row in rows])
        place = np.where(is_split, is_split.cumsum() - 1, -1)
        positions = place if positions is None else np.where(positions < 0, -1, place[positions])
    return [*whole, *(_gather(part, positions) for part in parts)]


def part_columns(states: Labels, positions: Integers) -> list[pl.Series]:
    """Return a column for each of the states' named parts, or none if they have no names."""
    return label_columns("state", states, positions)[-len(states.names) :] if states.names else []


def label_column(name: str, labels: Labels, positions: Integers | None = None) -> pl.Series:
    """Return all the labels, or those at `positions` with a null for each negative one."""
    items = labels.items
    if isinstance(items, range):
        series = pl.Series(name, np.arange(items.start, items.stop, items.step))
    else:
        series = _series(name, list(labels))
    return _gather(series, positions)


def _series(name: str, labels: Sequence[Label]) -> pl.Series:
    """Keep the labels' type if they all have one that files can store, and else use their text."""
    kinds = set(map(type, labels))
    if any(issubclass(kind, np.generic) for kind in kinds):
        labels = [label.item() if isinstance(label, np.generic) else label for label in labels]
        kinds = set(map(type, labels))
    if kinds == {int, float} and all(float(label) == label for label in labels):
        return pl.Series(name, labels, pl.Float64, strict=False)
    if len(kinds) == 1 and kinds <= _TYPES.keys():
        with suppress(OverflowError, TypeError):
            return pl.Series(name, labels, _TYPES[kinds.pop()])
    return pl.Series(name, label_texts(labels), pl.String)


def _gather(series: pl.Series, positions: Integers | None) -> pl.Series:
    if positions is None:
        return series
    indices = pl.Series(positions)
    return series.gather(indices.set(indices < 0, None))
