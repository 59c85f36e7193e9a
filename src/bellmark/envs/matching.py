"""Checking that a policy for one environment can act in another."""

from typing import Any

from gymnasium.spaces import Box, Space

from bellmark.core.errors import BellmarkError

Spaces = tuple[Space[Any], Space[Any]]  # of the observations and of the actions


def check_same_spaces(subject: str, given: Spaces, wanted: Spaces) -> None:
    """Raise an error unless they are equal, apart from the bounds of a vector of observations."""
    for name, old, new in zip(("observations", "actions"), given, wanted, strict=True):
        is_vector = name == "observations" and _is_vector(old) and _is_vector(new)
        if not (old.shape == new.shape if is_vector else old == new):
            raise BellmarkError(
                f"The {subject}'s {name} are {old}, but the problem's are {new}. "
                "Wrap the environment so that they match."
            )


def _is_vector(space: Space[Any]) -> bool:
    return isinstance(space, Box) and len(space.shape) == 1 and space.dtype.kind == "f"
