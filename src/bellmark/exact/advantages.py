"""What a pair gains over its state's value, computed from differences so that little is lost."""

import math
import sys

import numpy as np

from bellmark.core.arrays import EPSILON, Floats, Indices
from bellmark.core.jit import inlined, lean
from bellmark.core.mdp import MDP
from bellmark.core.rows import NO_PAIR, Rows
from bellmark.core.threads import in_parallel
from bellmark.exact.shares import share_states

_UNDERFLOW = sys.float_info.min


def advantages(rows: Rows, errors: Floats, values: Floats) -> tuple[Floats, Floats]:
    """Return bounds below and above each pair's reward plus its mean change of value.

    They hold in exact arithmetic on exactly normalised rows, for any rewards within `errors`.
    Their width follows the changes, not the values. A pair that risks minus infinity gets that.
    """
    low, high = np.empty(len(rows.reward)), np.empty(len(rows.reward))
    shares = share_states(rows.first_pair, len(rows.next_state))
    in_parallel(lambda share: _bracket(rows, errors, values, low, high, *share), shares)
    return low, high


def policy_advantages(rows: Rows, pairs: Indices, values: Floats) -> Floats:
    """Return the advantage of the pair that each state takes, or 0."""
    result = np.zeros(len(pairs))
    _follow(rows, pairs, values, result)
    return result


def with_rewards(rows: Rows, rewards: Floats) -> Rows:
    return Rows.of(*rows[:4], rewards)


def best_by_state(rows: Rows, numbers: Floats) -> Floats:
    """Return the largest number among each state's pairs, or 0."""
    acting = rows.first_pair[1:] > rows.first_pair[:-1]
    best = np.zeros(rows.state_count)
    best[acting] = np.maximum.reduceat(numbers, rows.first_pair[:-1][acting])
    return best


def reward_errors(mdp: MDP) -> Floats:
    """Return how far each pair's reward may be from the true mean of its outcomes.

    Without a discount errors add up over unboundedly many steps, so the one figure for the whole
    model is too coarse wherever a pair's own outcomes give a better one.
    """
    errors = np.zeros(len(mdp.rows.reward))
    if mdp.reward_error:
        errors += mdp.reward_error
        if mdp.outcome_reward is not None:
            _sharpen(mdp.rows, mdp.outcome_reward, errors)
    return errors


@inlined
def _advantage(rows: Rows, pair: int, here: float, values: Floats) -> tuple[float, float]:
    """Return the advantage, and the sum of the sizes of its terms."""
    total = rows.reward[pair]
    size = abs(total)
    for outcome in range(rows.first_outcome[pair], rows.first_outcome[pair + 1]):
        term = rows.probability[outcome] * (values[rows.next_state[outcome]] - here)
        total += term
        size += abs(term)
    return total, size


@lean
def _bracket(
    rows: Rows, errors: Floats, values: Floats, low: Floats, high: Floats, first: int, stop: int
) -> None:
    for state in range(np.uint32(first), np.uint32(stop)):
        for pair in range(rows.first_pair[state], rows.first_pair[state + 1]):
            total = size = -math.inf
            if values[state] != -math.inf:
                total, size = _advantage(rows, pair, values[state], values)
            # n terms err by n + 3 half-units and their row's total by n units, which leaves
            # two units for probabilities that were rounded when a model was rescaled or mixed.
            terms = int(rows.first_outcome[pair + 1] - rows.first_outcome[pair])
            slack = (2 * terms + 4) * EPSILON * size + errors[pair] * (1 + EPSILON) + _UNDERFLOW
            if total == -math.inf:
                slack = 0.0
            low[pair], high[pair] = total - slack, total + slack


@lean
def _follow(rows: Rows, pairs: Indices, values: Floats, result: Floats) -> None:
    for state, pair in enumerate(pairs):
        if pair != NO_PAIR:
            result[state] = _advantage(rows, pair, values[state], values)[0]


@lean
def _sharpen(rows: Rows, outcome_reward: Floats, errors: Floats) -> None:
    for pair in range(len(errors)):
        begin, stop = rows.first_outcome[pair], rows.first_outcome[pair + 1]
        total = size = 0.0
        for outcome in range(begin, stop):
            term = rows.probability[outcome] * (outcome_reward[outcome] - rows.reward[pair])
            total += term
            size += abs(term)
        error = abs(total) + (2 * int(stop - begin) + 4) * EPSILON * size
        errors[pair] = min(errors[pair], error)
