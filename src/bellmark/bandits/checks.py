"""Checking the names of arms, and a context that is a list."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bellmark.bandits.algorithms.base import BanditAlgorithm
from bellmark.bandits.state import LARGEST
from bellmark.core.arrays import Floats
from bellmark.core.errors import BellmarkError
from bellmark.core.labels import Label, list_labels
from bellmark.jit.decorators import compiled

_MAX_ARMS = 1_000_000
PLAIN_NAMES = {str, int}
MAX_FEATURES = 2_000  # A linear model holds half the square of this for each arm.


def checked_arms(arms: Iterable[Label] | int) -> list[Label]:
    """Return distinct labels as plain Python values. A number n stands for arms 0 to n - 1."""
    if type(arms) is list or type(arms) is dict:  # A request's arms are usually as plain as these.
        is_plain = PLAIN_NAMES.issuperset(map(type, arms))
        if is_plain and 0 < len(set(arms)) == len(arms) <= _MAX_ARMS:
            return list(arms)
    if isinstance(arms, int | np.integer):
        arms = range(arms)
    if isinstance(arms, str | bytes) or not isinstance(arms, Iterable):
        raise BellmarkError(f"The arms are {arms!r}. Give a list of names, such as ['a', 'b'].")
    found: dict[Label, None] = {}
    for given in list_labels(arms, "arms", _MAX_ARMS):
        arm = given.item() if isinstance(given, np.generic) else given
        if not _is_valid_name(arm):
            raise BellmarkError(f"{arm!r} cannot name an arm. Use text, a number or a tuple.")
        if arm in found:
            raise BellmarkError(f"The arm {arm!r} is listed twice. Give each arm its own name.")
        found[arm] = None
    if not found:
        raise BellmarkError("There are no arms. Give a list of names, such as ['a', 'b'].")
    return list(found)


def checked_context(
    context: ArrayLike | None, features: int | None, algorithm: BanditAlgorithm
) -> Floats:
    """Return a context as an array, if it has this many features or none are asked for."""
    if context is None:
        raise BellmarkError(f"{algorithm.name} needs a context: a list of numbers, or a dict.")
    try:
        numbers = np.array(context, np.float64, ndmin=1)
    except (TypeError, ValueError, OverflowError):
        numbers = np.zeros(0)
    if numbers.ndim != 1 or not 0 < len(numbers) <= MAX_FEATURES:
        raise BellmarkError(
            f"The context is {context!r:.80}. It must be a flat list of 1 to "
            f"{MAX_FEATURES:,} numbers. For categories, give a dict."
        )
    if features is not None and len(numbers) != features:
        raise BellmarkError(
            f"The context has length {len(numbers)}, but this bandit's contexts have length "
            f"{features}."
        )
    if (wrong := _first_invalid(numbers)) >= 0:
        raise BellmarkError(
            f"The context has {numbers[wrong]} at position {wrong}. Each feature must be a "
            f"number, no larger in size than {LARGEST:g}."
        )
    return numbers


def _is_valid_name(arm: Any) -> bool:
    try:
        hash(arm)
    except TypeError:
        return False
    return bool(arm == arm)


@compiled
def _first_invalid(numbers: Floats) -> int:
    for position, number in enumerate(numbers):
        if not abs(number) <= LARGEST:
            return position
    return -1
