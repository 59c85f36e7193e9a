"""The Bellman backup: the best action in every state, given values for the next."""

import math
from typing import NamedTuple

import numpy as np

from bellmark.core.arrays import EPSILON, Floats, Indices
from bellmark.core.jit import inlined, lean, vectorised
from bellmark.core.rows import NO_PAIR, Rows, expected_next
from bellmark.core.threads import in_parallel
from bellmark.exact.shares import share_states


class Residual(NamedTuple):
    """What one backup found of `backed_up - values`."""

    low: float
    high: float
    # In exact arithmetic on exactly normalised rows, both the best residual of a state and that
    # of its chosen pair are within this of the computed one.
    rounding: float
    switches: int  # how many states changed their pair


class Backup:
    """Backs up one model again and again, skipping the pairs that provably cannot win.

    A pair's value can have risen since it was last computed by no more than the largest rise of
    any state since then. So near the optimum, a backup reads little beyond the winning pairs.
    A terminal state counts as a loop that pays nothing, and values must be finite.
    """

    def __init__(self, rows: Rows, discount: float) -> None:
        self.rows = rows
        self.discount = discount
        self.backed_up = np.empty(rows.state_count)
        # Of pairs that tie to within rounding, the first.
        self.pairs = np.full(rows.state_count, NO_PAIR)
        # Set this for slower sums whose rounding does not grow with the length of a row.
        self.careful = False
        self._longest_row = _longest_row(rows)
        self._shares = share_states(rows.first_pair, len(rows.next_state))
        self._previous = np.zeros(rows.state_count)
        self._ceilings = np.empty(len(rows.reward))  # Plus `_rise`, each bounds its pair's value.
        self._rise = 0.0
        self._fresh = True

    def __call__(self, values: Floats) -> Residual:
        """Fill `backed_up` and `pairs` from these values."""
        rise, size = _compare_and_keep(values, self._previous)
        # A sum of n terms errs by n half-units, and a row's total is n units from 1.
        plain_error = (1.5 * self._longest_row + 1) * EPSILON * size
        sum_error = min(plain_error, 3 * EPSILON * size) if self.careful else plain_error
        self._rise += self.discount * rise + 4 * EPSILON * (abs(self._rise) + abs(rise))
        settings = _Settings(
            self.discount, self._rise, 2 * plain_error, min(sum_error, 3 * EPSILON * size),
            sum_error < plain_error, self._fresh, size == 0,
        )  # fmt: skip
        results = (self._ceilings, self.backed_up, self.pairs)
        found = in_parallel(
            lambda share: _back_up(self.rows, values, settings, *results, *share), self._shares
        )
        lows, highs, switches = zip(*found, strict=True)
        low, high = min(lows), max(highs)
        self._rise += 4 * plain_error
        self._fresh = False
        rounding = sum_error + settings.tie_margin + EPSILON * (size + 2 * max(-low, high))
        return Residual(low, high, rounding, sum(switches))


class _Settings(NamedTuple):
    discount: float
    rise: float
    skip_margin: float
    tie_margin: float
    careful: bool
    fresh: bool  # There are no ceilings yet.
    all_zero: bool  # A pair is worth just its reward.


@vectorised
def _longest_row(rows: Rows) -> int:
    longest = 0
    for pair in range(len(rows.reward)):
        longest = max(longest, int(rows.first_outcome[pair + 1]) - int(rows.first_outcome[pair]))
    return longest


@lean
def _compare_and_keep(values: Floats, previous: Floats) -> tuple[float, float]:
    """Return the largest rise over `previous` and the largest size, then overwrite `previous`."""
    rise, size = -math.inf, 0.0
    for state in range(len(values)):
        rise = max(rise, values[state] - previous[state])
        size = max(size, abs(values[state]))
        previous[state] = values[state]
    return rise, size


@lean
def _back_up(
    rows: Rows,
    values: Floats,
    settings: _Settings,
    ceilings: Floats,
    backed_up: Floats,
    pairs: Indices,
    first: int,
    stop: int,
) -> tuple[float, float, int]:
    low, high, switches = math.inf, -math.inf, 0
    for state in range(np.uint32(first), np.uint32(stop)):
        incumbent = pairs[state]
        incumbent_value = cutoff = -math.inf
        if incumbent != NO_PAIR:
            incumbent_value = _pair_value(rows, incumbent, values, settings)
            slack = settings.skip_margin + 4 * EPSILON * (abs(incumbent_value) + abs(settings.rise))
            cutoff = incumbent_value - settings.rise - slack

        best, best_pair = -math.inf, NO_PAIR
        for pair in range(rows.first_pair[state], rows.first_pair[state + 1]):
            if pair == incumbent:
                value = incumbent_value
            elif settings.fresh or ceilings[pair] >= cutoff:
                value = _pair_value(rows, pair, values, settings)
            else:
                continue
            ceilings[pair] = value - settings.rise + 2 * EPSILON * abs(value)
            if value > best + settings.tie_margin:
                best, best_pair = value, np.uint32(pair)

        if best_pair == NO_PAIR:
            best = settings.discount * values[state]
        backed_up[state], pairs[state] = best, best_pair
        switches += int(best_pair != incumbent)
        low, high = min(low, best - values[state]), max(high, best - values[state])
    return low, high, switches


@inlined
def _pair_value(rows: Rows, pair: int, values: Floats, settings: _Settings) -> float:
    if settings.all_zero:
        later = 0.0
    elif settings.careful:
        later = _careful_mean(rows, pair, values)
    else:
        later = expected_next(rows, pair, values)
    return float(rows.reward[pair] + settings.discount * later)


@inlined
def _careful_mean(rows: Rows, pair: int, values: Floats) -> float:
    """Return the mean next value on the exactly normalised row, by compensated sums."""
    total = total_lost = mass = mass_lost = 0.0
    for outcome in range(rows.first_outcome[pair], rows.first_outcome[pair + 1]):
        chance = rows.probability[outcome]
        total, total_lost = _add(total, total_lost, chance * values[rows.next_state[outcome]])
        mass, mass_lost = _add(mass, mass_lost, chance)
    return (total + total_lost) / (mass + mass_lost)


@inlined
def _add(total: float, lost: float, term: float) -> tuple[float, float]:
    """Add a term, and put the exact rounding error of doing so in `lost` (Knuth's two-sum)."""
    rounded = total + term
    taken = rounded - total
    return rounded, lost + ((total - (rounded - taken)) + (term - taken))
