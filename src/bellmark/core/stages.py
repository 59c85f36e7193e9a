"""Models that hold only up to a horizon."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from bellmark.core.arrays import Bools, Indices

if TYPE_CHECKING:
    from bellmark.core.mdp import MDP

NEVER = 2**32 - 1


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Stages:
    """The rules at each time, for a model that changes with time or was cut off at its horizon.

    A state's rows may be unknown at a time at which the start cannot reach it. It then has no
    pairs, or pairs that lead to such states, and no value.
    """

    models: tuple["MDP", ...]  # All different, over the same states and actions.
    schedule: Indices  # [horizon]: each time's position in `models`
    known_from: tuple[Indices, ...]  # For each model, [states]: the first time known, or NEVER.
    terminal: Bools  # [states]: terminal at every time


def takes_time(function: Callable[..., Any], arguments: int = 1) -> bool:
    """Tell whether a user's function has a parameter `time` after its usual `arguments`."""
    try:
        names = list(inspect.signature(function).parameters)
    except (TypeError, ValueError):  # Built-in functions may have no signature.
        return False
    return "time" in names[arguments:]
