"""Splitting labels into their parts, as named columns."""

import math
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bellmark.core.arrays import Bools, Floats
from bellmark.core.labels import Label, Labels
from bellmark.core.mdp import MDP
from bellmark.core.records import names_of, parts_of

POLICY_HEADINGS = frozenset(
    {"time", "action", "value", "bias", "runner_up", "runner_up_loss", "probability", "model"}
    | {"count", "survival", "value_low", "value_high", "best_action", "best_value", "regret"}
    | {"last_time", "baseline_action", "baseline_probability", "baseline_count", "advantage"}
)


class LabelPart(NamedTuple):
    """One part of every label. A label of another form, such as "end", has None and NaN."""

    name: str
    values: NDArray[Any]  # [labels]: the user's own values. `tolist` gives Python's types.
    numbers: Floats | None  # [labels], if they are numbers, or numbers as text from a file


def state_parts(mdp: MDP) -> list[LabelPart]:
    """Return a column for each part of the states. A state that does not split is one part.

    States that number the cells of `notes["state_shape"]`, as FrozenLake's do, give their row and
    column.
    """
    parts = split_labels(mdp.states, ~mdp.is_terminal, mdp.notes.get("state_parts", ()))
    shape, numbers = mdp.notes.get("state_shape"), parts[0].numbers
    if shape is None or numbers is None:
        return parts
    is_absent = np.isnan(numbers)
    cells = np.where(is_absent, 0, numbers - np.nanmin(numbers)).astype(np.int64)
    return [
        LabelPart(name, np.where(is_absent, np.array(None), at), np.where(is_absent, np.nan, at))
        for name, at in zip(shape, np.unravel_index(cells, [*shape.values()]), strict=True)
    ]


def action_parts(mdp: MDP) -> list[LabelPart]:
    """Return a column for each part of the actions."""
    needed = np.ones(len(mdp.actions), bool)
    return split_labels(mdp.actions, needed, mdp.notes.get("action_parts", ()))


def split_labels(labels: Labels, needed: Bools, names: Sequence[str] = ()) -> list[LabelPart]:
    """Return the labels' parts if the `needed` ones all have the same, or else the whole labels."""
    names = labels.names or names
    columns: list[tuple[NDArray[Any], Floats | None]]
    if isinstance(labels.items, range | np.ndarray):
        table = np.asarray(labels.items).reshape(len(labels), -1)
        columns = [(column, column.astype(float)) for column in table.T]
    else:
        rows = [_split(label, labels.names) for label in labels.items]
        widths = {len(row) for row, need in zip(rows, needed, strict=True) if need}
        if len(widths) != 1 or 0 in widths:
            rows, widths, names = [(label,) for label in labels], {1}, ()
        absent = (None,) * widths.pop()
        rows = [row if len(row) == len(absent) else absent for row in rows]
        columns = [_column(values, needed) for values in zip(*rows, strict=True)]
    if len(names) != len(columns):
        names = numbered_names(labels.kind, len(columns)) if len(columns) > 1 else [labels.kind]
    return [LabelPart(name, *column) for name, column in zip(names, columns, strict=True)]


def numbered_names(name: str, count: int) -> list[str]:
    return [f"{name}_{part}" for part in range(count)]


def label_texts(labels: Sequence[Label]) -> list[str]:
    """Return the labels as text that keeps different labels distinct, even 1 and "1"."""
    labels = [label.item() if isinstance(label, np.generic) else label for label in labels]
    texts = list(map(str, labels))
    return texts if len(set(texts)) >= len(set(labels)) else list(map(repr, labels))


class PartTable(NamedTuple):
    """How labels are written in DataFrames and files."""

    headings: list[str]  # One for each part, or none if the labels do not split.
    rows: Any  # [labels]: each one's parts, or None for a label of another form
    needs_whole: bool  # The parts do not identify every label, so a column holds the whole.


def part_table(name: str, labels: Labels) -> PartTable:
    """Split labels that have names, or that are all tuples of one length."""
    names = labels.names
    rows: Any = labels.items
    if isinstance(rows, np.ndarray):
        width, needs_whole = rows.shape[1], False
    else:
        first = None if names or not len(labels) else parts_of(labels[0])
        if not (width := len(names or first or ())):
            return PartTable([], [], True)
        rows = [_parts(label, names) for label in rows]
        rows = [row if row is not None and len(row) == width else None for row in rows]
        needs_whole = None in rows
    if not names:
        return PartTable([] if needs_whole else numbered_names(name, width), rows, needs_whole)
    taken = POLICY_HEADINGS | {name} if needs_whole else POLICY_HEADINGS
    return PartTable([f"{name}_{it}" if it in taken else it for it in names], rows, needs_whole)


def _parts(label: Label, names: tuple[str, ...]) -> tuple[Any, ...] | None:
    """Return a label's parts, unless they have other names."""
    if type(label) is tuple:
        return label
    return parts_of(label) if names_of(label) in (names, ()) else None


def _split(label: Label, names: tuple[str, ...]) -> tuple[Any, ...]:
    if isinstance(label, str) and label.startswith("(") and label.endswith(")"):
        return tuple(piece.strip(" '") for piece in label[1:-1].rstrip(",").split(","))
    parts = _parts(label, names)
    return (label,) if parts is None else parts


def _column(values: Sequence[Any], needed: Bools) -> tuple[NDArray[Any], Floats | None]:
    numbers = np.fromiter(map(as_number, values), float, len(values))
    is_numeric = not np.isnan(numbers[needed]).any()
    return np.fromiter(values, object, len(values)), numbers if is_numeric else None


def as_number(value: Any) -> float:
    """Return a part as a finite number, or NaN if it is not one."""
    if not isinstance(value, bool | np.bool_):
        with suppress(TypeError, ValueError, OverflowError):
            if math.isfinite(number := float(value)):
                return number
    return math.nan
