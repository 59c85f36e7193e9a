"""Iterative refinement, where rounding adds up to more than the tolerance.

With the advantages under some values as rewards, the optimal total is the error of those values.
It is tiny, so its own rounding errors are tinier still.
"""

from collections.abc import Callable

import numpy as np

from bellmark.core.arrays import EPSILON, Bools, Floats
from bellmark.core.rows import Rows
from bellmark.exact.bellman.advantages import advantages, with_rewards
from bellmark.exact.monitor import SolverResult
from bellmark.jit.decorators import lean

_ROUNDS = 3
_LOWERING = 2.0**-26


def refine_component(
    rows: Rows,
    errors: Floats,
    values: Floats,
    can_stay: Bools,
    solve: Callable[[Rows, Floats], SolverResult | None],
) -> SolverResult | None:
    """Return proved values for a `Submodel.standalone`, or None.

    `can_stay` is for the component's own states. `solve` may give an infinite error bound, and its
    values then start another round.
    """
    size = len(can_stay)
    exit_pairs = slice(int(rows.first_pair[size]), None)
    for _ in range(_ROUNDS):
        # Staying for ever seems to cost no error at all. With this paid at the exits, no policy
        # stays. That is right only where the values show that leaving is better.
        offset = 64 * EPSILON * float(np.abs(values).max())
        if (values[:size][can_stay] < offset).any():
            return None
        rewards, reward_errors = _shifted_rewards(rows, errors, values)
        rewards[exit_pairs], reward_errors[exit_pairs] = offset, 0.0
        found = solve(with_rewards(rows, rewards), reward_errors)
        if found is None or not found.values[:size].all():
            return None
        corrections, values = found.values[:size] - offset, values.copy()
        values[:size] += corrections
        if found.error_bound < np.inf:
            rounding = EPSILON * float(np.abs(values).max() + np.abs(corrections).max())
            return SolverResult(values, found.pairs, found.error_bound + rounding)
    return None


def refine_model(
    rows: Rows,
    errors: Floats,
    first: SolverResult,
    solve: Callable[[Rows, Floats], SolverResult | None],
) -> SolverResult | None:
    """Tighten the bound of a whole model's finite values, or return None."""
    # Staying for ever in a state seems to be worth its entry here, in place of 0. Entries that are
    # not negative keep the upper bound true, and ones below the values keep a policy from staying.
    values = first.values
    base = np.where(values < -first.error_bound, values, np.maximum(values, 0.0))
    base -= _LOWERING * np.abs(base)
    rewards, reward_errors = _shifted_rewards(rows, errors, base)
    found = solve(with_rewards(rows, rewards), reward_errors)
    if found is None or ((found.values == 0) & (base != 0)).any():  # It may stay there.
        return None
    values = base + found.values
    added = values - base  # Knuth's two-sum gives the exact error of the addition.
    rounding = float(np.abs((base - (values - added)) + (found.values - added)).max())
    return SolverResult(values, found.pairs, (found.error_bound + rounding) * (1 + EPSILON))


def _shifted_rewards(rows: Rows, errors: Floats, values: Floats) -> tuple[Floats, Floats]:
    """Return the advantages and their errors, which are exactly 0 for level moves that are free."""
    errors = errors if len(errors) else np.zeros(len(rows.reward))
    low, high = advantages(rows, errors, values, precise=True)
    _to_centres_and_widths(rows, errors, values, low, high)
    return low, high


@lean
def _to_centres_and_widths(
    rows: Rows, errors: Floats, values: Floats, low: Floats, high: Floats
) -> None:
    for state in range(np.uint32(len(values))):
        for pair in range(rows.first_pair[state], rows.first_pair[state + 1]):
            is_free = (rows.reward[pair] == 0) & (errors[pair] == 0)
            for outcome in range(rows.first_outcome[pair], rows.first_outcome[pair + 1]):
                is_free &= values[rows.next_state[outcome]] == values[state]
            centre, width = (low[pair] + high[pair]) / 2, high[pair] - low[pair]
            low[pair], high[pair] = (0.0, 0.0) if is_free else (centre, width)
