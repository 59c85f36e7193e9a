"""Listing and counting the members of a space, for tabular methods."""

import math
from itertools import product
from typing import Any

import numpy as np
from gymnasium import spaces

from bellmark.core.errors import BellmarkError

MAX_ACTIONS = 100_000
_LEVELS = 5  # of each continuous action


def list_actions(space: spaces.Space[Any]) -> list[Any]:
    """List a space's actions. A continuous range gives evenly spaced values, ends included."""
    if isinstance(space, spaces.Discrete):
        _check_count(space, int(space.n))
        return list(values_in(space))
    if isinstance(space, spaces.Tuple):
        return list(_combinations(space, [list_actions(part) for part in space]))
    return [
        np.array(action, space.dtype).reshape(space.shape or ())
        for action in _combinations(space, _levels(space))
    ]


def values_in(space: Any) -> range:
    """Return the members of a Discrete space."""
    return _values(space.start, space.n)


def _levels(space: spaces.Space[Any]) -> list[Any]:
    if isinstance(space, spaces.MultiBinary):
        return [range(2)] * math.prod(space.shape)
    if isinstance(space, spaces.MultiDiscrete):
        return list(map(_values, space.start.flat, space.nvec.flat))
    if not (isinstance(space, spaces.Box) and space.is_bounded()):
        raise BellmarkError(
            f"A table cannot list the actions in {space}. It takes Discrete, MultiDiscrete, "
            "MultiBinary, a bounded Box, or a Tuple of those."
        )
    bounds = zip(space.low.ravel().tolist(), space.high.ravel().tolist(), strict=True)
    if space.dtype.kind == "f":
        return [np.unique(np.linspace(low, high, _LEVELS)) for low, high in bounds]
    return [range(low, high + 1) for low, high in bounds]


def _values(start: Any, count: Any) -> range:
    return range(int(start), int(start) + int(count))  # A small dtype could overflow.


def _combinations(space: spaces.Space[Any], levels: list[Any]) -> Any:
    _check_count(space, math.prod(map(len, levels)))
    return product(*levels)


def _check_count(space: spaces.Space[Any], count: int) -> None:
    if count > MAX_ACTIONS:
        raise BellmarkError(
            f"{space} has more than the {MAX_ACTIONS:,} actions that a table can hold. "
            "Offer fewer with gymnasium.wrappers.TransformAction."
        )


def space_size(space: spaces.Space[Any]) -> float:
    """Count a space's members. The count is infinite if they are real or unbounded."""
    if isinstance(space, spaces.Tuple | spaces.Dict):
        return math.prod(
            map(space_size, space.values() if isinstance(space, spaces.Dict) else space)
        )
    if isinstance(space, spaces.Discrete):
        return float(space.n)
    if isinstance(space, spaces.Text):
        return 1.0  # Only tabular methods take text, so it counts as small.
    is_integer_box = (
        isinstance(space, spaces.Box) and space.dtype.kind != "f" and space.is_bounded()
    )
    if is_integer_box or isinstance(space, spaces.MultiBinary | spaces.MultiDiscrete):
        return math.prod(float(level.stop - level.start) for level in _levels(space))
    return math.inf


def count_discrete_parts(space: spaces.Space[Any]) -> float:
    """Count the integers in an observation. The count is infinite if it holds anything else."""
    if isinstance(space, spaces.Tuple):
        return sum(map(count_discrete_parts, space))
    if isinstance(space, spaces.Dict):
        return sum(map(count_discrete_parts, space.values()))
    is_discrete = space.dtype is not None and space.dtype.kind in "biuU"
    return math.prod(space.shape or ()) if is_discrete else math.inf
