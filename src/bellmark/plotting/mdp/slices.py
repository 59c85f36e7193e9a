"""The states that `at=` selects, by the values of some of their parts."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from bellmark.core.arrays import Integers
from bellmark.core.errors import BellmarkError, suggestion
from bellmark.core.label_parts import LabelPart, as_number, state_parts
from bellmark.core.labels import Labels
from bellmark.core.mdp import MDP
from bellmark.plotting.mdp.parts import Part

At = Mapping[str, Any]


class Slice(NamedTuple):
    states: Integers
    free: list[Part]  # over `states`: the parts that are left for the axes
    listed: list[Part]  # over `states`: the parts for which several values were asked
    notes: list[str]  # such as "hour = 18"


def slice_states(mdp: MDP, at: At | None) -> Slice:
    """Return the states whose parts have these values, or all of them."""
    if not isinstance(at, Mapping | None):
        raise BellmarkError(f"at is {at!r}. Map parts to their values, as in at={{'hour': 18}}.")
    columns = {column.name: column for column in state_parts(mdp)}
    free = {name: Part.of(column) for name, column in columns.items()}
    is_shown, listed, notes = np.ones(len(mdp.states), bool), [], []
    for name, given in (at or {}).items():
        if name not in columns:
            hint = " Choose a step of a horizon with time=." * (name == "time")
            raise BellmarkError(
                f"In at: the states have no part {name!r}.{hint or suggestion(name, columns)} "
                f"Their parts are {', '.join(columns)}."
            )
        part = free.pop(name)
        is_list = isinstance(given, list | range) or (
            isinstance(given, tuple | np.ndarray) and not part.categories
        )
        wanted = list(given) if is_list else [given]
        found = [_level(columns[name], part, value) for value in wanted]
        is_shown &= np.isin(part.positions, [level for level, _ in found])
        if is_several := len({level for level, _ in found}) > 1:
            listed.append(part)
        if not is_several or any(remark for _, remark in found):
            texts = [part.text(level) + remark for level, remark in found]
            notes.append(f"{part.name} = {', '.join(texts)}")
    if not free:
        raise BellmarkError("at gives every part of the state. Leave one or two for the axes.")
    if not is_shown.any():
        raise BellmarkError(f"In at: no state has {' and '.join(notes)}. Choose other values.")
    states = np.flatnonzero(is_shown)
    left = [part.take(states) for part in free.values()]
    if len(left) > 2:  # A part with one value needs no axis.
        varying = [part for part in left if len(part.levels) > 1] or left[:1]
        constant = [part for part in left if not any(part is other for other in varying)]
        notes += [f"{part.name} = {part.text(part.levels[0])}" for part in constant]
        left = varying
    return Slice(states, left, [part.take(states) for part in listed], notes)


def _level(column: LabelPart, part: Part, value: Any) -> tuple[float, str]:
    """Return the position of a value, with a remark if only the nearest could be found."""
    _, rows = np.unique(part.positions, return_index=True)
    rows = rows[~np.isnan(part.positions[rows])]
    levels, known = part.positions[rows], column.values[rows].tolist()
    number = math.nan if part.categories else as_number(value)
    if math.isnan(number):
        for level, other in zip(levels, known, strict=True):
            is_member = not isinstance(other, str) and str(other).endswith(f".{value}")  # Enum
            if is_member or str(value) == str(other):
                return level, ""
        hint = suggestion(value, known)
    else:
        nearest = int(np.abs(levels - number).argmin())
        if math.isclose(levels[nearest], number, rel_tol=1e-12):
            return levels[nearest], ""
        if (levels % 1).any() or any(isinstance(other, float) for other in known):
            return levels[nearest], f" (nearest to {part.text(number)})"
        hint = f" The nearest is {known[nearest]}."
    raise BellmarkError(
        f"In at: no state has {column.name} = {value!r}.{hint} "
        f"Its values are {Labels('value', known)!r}."
    )
