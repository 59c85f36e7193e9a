"""Rust's (1987) bus engine replacement problem."""

from collections.abc import Iterator, Sequence
from os import PathLike
from pathlib import Path
from typing import Annotated

import numpy as np

from bellmark.core.arrays import Integers
from bellmark.core.errors import ModelError
from bellmark.core.mdp import MDP
from bellmark.core.parameter_limits import Limits
from bellmark.io.input_files import input_path
from bellmark.models.builders.functions import from_function
from bellmark.problems.overrides import by_pair, with_measures
from bellmark.problems.parameters import Amount

MILES_PER_STATE = 5000

# Each bus's record has these fields, and then its monthly odometer readings.
_MONTHS = [1, 9]  # when it was bought, and when its readings begin
_REPLACED_AT = [5, 8]  # the odometer at each of two replacements, or 0
_HEADER = 11
_MOST_MILES_A_MONTH = 100_000


def replacement(
    *,
    data: str | PathLike[str] | None = None,
    wear: Sequence[Amount] = (1682, 2555, 55),
    states: Annotated[int, Limits(at_least=2, at_most=1_000_000)] = 90,
    replacement_cost: Amount = 10.075,
    upkeep_cost: Amount = 0.002293,
) -> MDP:
    """The state is the mileage in steps of 5,000, and a month's maintenance cost is linear in it.

    `wear` counts the months in which the state rose by 0, 1, 2, ... Given `data`, the counts come
    from that file instead.
    """
    counts = wear if data is None else count_wear(data)
    if not any(counts):
        raise ModelError("wear is all zeros. Give the count of months for each rise in mileage.")

    def outcomes(mileage: int, action: str) -> Iterator[tuple[float, int, float]]:
        if action == "replace":
            mileage, cost = 0, replacement_cost
        else:
            cost = upkeep_cost * mileage
        for rise, count in enumerate(counts):
            yield count / sum(counts), min(mileage + rise, states - 1), cost

    bus = from_function(
        outcomes,
        actions=["keep", "replace"],
        states=range(states),
        start=0,
        minimize=True,
        discount=0.9999,
    )
    replaces = bus.pair_action == bus.actions.index("replace")
    return with_measures(
        bus, replacements=replaces, mileage=by_pair(bus, [*bus.states]) * ~replaces
    )


def count_wear(path: str | PathLike[str]) -> list[int]:
    """Count the months in which the state rose by 0, 1, 2, ..., in a file of Rust's format."""
    buses = _read_buses(input_path(path))
    readings = buses[:, _HEADER:]
    # The odometer is not reset at a replacement, so subtract its reading at the latest one.
    fitted_at = np.zeros_like(readings)
    for place in _REPLACED_AT:
        replaced_at = buses[:, [place]]
        fitted_at = np.maximum(fitted_at, np.where(readings > replaced_at, replaced_at, 0))
    mileage = (readings - fitted_at) / MILES_PER_STATE
    rises = np.where(np.diff(fitted_at) > 0, np.ceil(mileage[:, 1:]), np.diff(np.floor(mileage)))
    counts: list[int] = np.bincount(rises.astype(int).ravel()).tolist()
    return counts


def _read_buses(path: Path) -> Integers:
    """Return a row per bus. A file does not state its record length, but only one length fits."""
    try:
        # The published files may end with DOS's end-of-file mark.
        words = path.read_text(encoding="utf-8-sig").replace("\x1a", "").split()
        numbers = np.array(words, dtype=np.int64)
    except OSError as error:
        raise ModelError(f"Cannot read {path}: {error.strerror}.") from None
    except (ValueError, OverflowError) as error:
        raise ModelError(
            f"{path} must be UTF-8 text that holds whole numbers only: {error}"
        ) from None
    for length in range(_HEADER + 2, len(numbers) + 1):
        if len(numbers) % length == 0:
            buses = numbers.reshape(-1, length)
            months, driven = buses[:, _MONTHS], np.diff(buses[:, _HEADER:])
            dated = ((months >= 1) & (months <= 12)).all()
            if dated and ((driven >= 0) & (driven <= _MOST_MILES_A_MONTH)).all():
                return buses
    raise ModelError(
        f"{path}: its {len(numbers):,} numbers do not split into equal records, each of {_HEADER} "
        "header numbers and then monthly odometer readings that never fall. Look for a missing "
        "line or a mistyped reading."
    )
