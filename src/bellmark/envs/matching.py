"""Checking that a policy for one environment can act in another."""

from typing import Any

import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, Space, Tuple

from bellmark.core.errors import BellmarkError

Spaces = tuple[Space[Any], Space[Any]]  # of the observations and of the actions


def check_same_spaces(subject: str, given: Spaces, wanted: Spaces) -> None:
    """Raise an error unless they are equal, apart from the bounds of a vector of observations."""
    for name, old, new in zip(("observations", "actions"), given, wanted, strict=True):
        is_vector = name == "observations" and _is_vector(old) and _is_vector(new)
        if not (old.shape == new.shape if is_vector else is_same_space(old, new)):
            order = ", also in the order of their keys" if old == new else ""
            raise BellmarkError(
                f"The {subject}'s {name} are {old}, but the problem's are {new}. "
                f"Wrap the environment so that they match{order}."
            )


def is_same_space(first: Space[Any], second: Space[Any]) -> bool:
    """Gymnasium's `==` ignores the order of a Dict's keys, which is that of a network's columns."""
    return first == second and _keys_in(first) == _keys_in(second)


def covers(space: Space[Any], part: Space[Any]) -> bool:
    """Say whether every action in `part` is in `space`, as when `part` is a log's range."""
    if isinstance(space, Discrete) and isinstance(part, Discrete):
        return space.contains(part.start) and space.contains(part.start + part.n - 1)
    if isinstance(space, Box) and isinstance(part, Box) and space.shape == part.shape:
        return bool((space.low <= part.low).all() and (part.high <= space.high).all())
    return is_same_space(space, part)


def nearly_fills(part: Space[Any], space: Space[Any]) -> bool:
    """Say whether the spaces are equal, or are Boxes whose bounds differ by at most 2%."""
    if not (isinstance(space, Box) and isinstance(part, Box) and space.shape == part.shape):
        return is_same_space(space, part)
    slack = 0.02 * (part.high - part.low)
    return bool(np.isclose([part.low, part.high], [space.low, space.high], 0, slack).all())


def _keys_in(space: Space[Any]) -> list[Any]:
    if isinstance(space, Dict):
        return [(key, _keys_in(part)) for key, part in space.spaces.items()]
    return list(map(_keys_in, space.spaces)) if isinstance(space, Tuple) else []


def _is_vector(space: Space[Any]) -> bool:
    return isinstance(space, Box) and len(space.shape) == 1 and space.dtype.kind == "f"
