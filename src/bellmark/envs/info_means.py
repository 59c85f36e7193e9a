"""The means of the numbers in each episode's last `info`, such as `is_success`."""

import math
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np

from bellmark.core.results.run import MAIN_COLUMNS
from bellmark.envs.masks import ILLEGAL_KEY, MASK_KEY

_MAX_KEYS = 100  # Each is a column, and an environment may invent keys without end.
_PREFIX = "info/"
# Built-in environments give these at every step, and they say nothing of the episode.
_IGNORED = frozenset({MASK_KEY, ILLEGAL_KEY, "prob", "env_id"})
_NUMBERS = float, int, np.floating, np.integer, np.bool_

Totals = tuple[tuple[str, float, int], ...]  # each key, with its sum and its count


def numbers_in(info: Mapping[Any, Any]) -> dict[str, float]:
    """Return the entries that are one finite number or flag."""
    numbers = {}
    for key, value in info.items():
        if key in _IGNORED:
            continue
        if isinstance(value, np.ndarray) and value.size == 1:
            value = value.item()
        if isinstance(value, _NUMBERS) and isinstance(key, str):
            try:
                if math.isfinite(value):
                    numbers[key] = float(value)
            except OverflowError:  # a very long integer, such as a board's bits
                continue
    return numbers


class InfoMeans:
    def __init__(self, totals: Totals = ()) -> None:
        self._totals = {key: (total, count) for key, total, count in totals}

    def add(self, episodes: Iterable[Mapping[str, float]]) -> None:
        """Count the results of `numbers_in`, one for each episode."""
        totals = self._totals
        for numbers in episodes:
            for key, value in numbers.items():
                if key in totals or len(totals) < _MAX_KEYS:
                    total, count = totals.get(key, (0.0, 0))
                    totals[key] = total + value, count + 1

    def totals(self) -> Totals:
        return tuple((key, *it) for key, it in self._totals.items())

    def columns(self, clear: bool, taken: Collection[str] = ()) -> dict[str, float]:
        """Return each key's mean over the episodes that had it. A key in use gets a prefix."""
        means = {}
        for key, (total, count) in self._totals.items():
            is_taken = key in MAIN_COLUMNS or key in taken or key.startswith(_PREFIX)
            means[_PREFIX * is_taken + key] = total / count if count else math.nan
        if clear:
            self._totals = dict.fromkeys(self._totals, (0.0, 0))
        return means
