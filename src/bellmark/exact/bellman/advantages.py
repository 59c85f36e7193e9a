"""Advantages, Q(s, a) - v(s) without a discount, with rigorous bounds on their rounding error."""

import math

import numpy as np

from bellmark.core.arrays import EPSILON, TINY, Floats, Indices
from bellmark.core.mdp import MDP
from bellmark.core.post_decision import PostDecisionMDP
from bellmark.core.rows import NO_PAIR, Rows
from bellmark.core.system.threads import in_parallel
from bellmark.core.two_stage import DerivedMDP
from bellmark.exact.linalg.compensated import two_product, two_sum
from bellmark.exact.partition import partition_states
from bellmark.jit.decorators import inlined, lean


def advantages(
    rows: Rows, errors: Floats, values: Floats, *, precise: bool = False
) -> tuple[Floats, Floats]:
    """Return lower and upper bounds on each pair's reward plus its expected change in value.

    The bounds hold in exact arithmetic on exactly normalised rows, for any rewards within `errors`.
    Their width scales with the differences between values, or with `precise` with the advantage
    itself. Without `precise` a value may be minus infinity, and then so are the bounds of every
    pair that can reach it.
    """
    low, high = np.empty(len(rows.reward)), np.empty(len(rows.reward))
    kernel = _bound_precisely if precise else _bound
    parts = partition_states(rows.first_pair, len(rows.next_state))
    in_parallel(lambda part: kernel(rows, errors, values, low, high, *part), parts)
    return low, high


def policy_advantages(rows: Rows, pairs: Indices, values: Floats) -> Floats:
    """Return the advantage of the pair that each state takes, or 0."""
    result = np.zeros(len(pairs))
    _fill_policy_advantages(rows, pairs, values, result)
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
    """Return a bound on the rounding error of each pair's expected reward.

    Without a discount, errors accumulate over unboundedly many steps, so the model's single bound
    is too coarse where a pair's own outcomes give a tighter one.
    """
    if isinstance(mdp, DerivedMDP):
        assert len(mdp.pair_errors) == len(mdp.pair_reward)
        return mdp.pair_errors
    if not mdp.reward_error:
        return np.zeros(len(mdp.pair_reward))
    if not isinstance(mdp, PostDecisionMDP):
        return _row_errors(mdp.rows, mdp.outcome_reward, mdp.reward_error)
    _, post_state, total, after = mdp.shared
    decided, drawn = mdp.decision_reward, after.reward[post_state]
    # The subtraction of the larger term is exact, so one of these is the error of their sum.
    errors: Floats = np.maximum(abs(total - decided - drawn), abs(total - drawn - decided))
    if mdp.after_reward is not None:
        errors += _row_errors(after, mdp.after_reward, mdp.reward_error)[post_state]
    return errors * (1 + 2 * EPSILON)


def _row_errors(rows: Rows, outcome_reward: Floats | None, largest: float) -> Floats:
    errors = np.full(len(rows.reward), largest)
    if outcome_reward is not None:
        _tighten_errors(rows, outcome_reward, errors)
    return errors


@inlined
def _advantage(rows: Rows, pair: int, here: float, values: Floats) -> tuple[float, float]:
    """Return the advantage, and the sum of the absolute values of its terms."""
    total = rows.reward[pair]
    size = abs(total)
    for outcome in range(rows.first_outcome[pair], rows.first_outcome[pair + 1]):
        term = rows.probability[outcome] * (values[rows.next_state[outcome]] - here)
        total += term
        size += abs(term)
    return total, size


@lean
def _bound(
    rows: Rows, errors: Floats, values: Floats, low: Floats, high: Floats, first: int, stop: int
) -> None:
    for state in range(np.uint32(first), np.uint32(stop)):
        for pair in range(rows.first_pair[state], rows.first_pair[state + 1]):
            total = size = -math.inf
            if values[state] != -math.inf:
                total, size = _advantage(rows, pair, values[state], values)
            # A sum of n terms has an error of (n + 3) / 2 ulps, and the row's total one of n ulps.
            # That leaves two ulps for probabilities that were rescaled in a quotient.
            terms = int(rows.first_outcome[pair + 1] - rows.first_outcome[pair])
            slack = (2 * terms + 4) * EPSILON * size + errors[pair] * (1 + EPSILON) + TINY
            if total == -math.inf:
                slack = 0.0
            low[pair], high[pair] = total - slack, total + slack


@lean
def _bound_precisely(
    rows: Rows, errors: Floats, values: Floats, low: Floats, high: Floats, first: int, stop: int
) -> None:
    """Sum probability * (reward + change) with error-free transformations."""
    for state in range(np.uint32(first), np.uint32(stop)):
        for pair in range(rows.first_pair[state], rows.first_pair[state + 1]):
            total = lost = size = 0.0
            for outcome in range(rows.first_outcome[pair], rows.first_outcome[pair + 1]):
                probability = rows.probability[outcome]
                change, rest = two_sum(values[rows.next_state[outcome]], 0.0, -values[state])
                gain, rest = two_sum(change, rest, rows.reward[pair])
                term, term_rest = two_product(probability, gain)
                total, lost = two_sum(total, lost + (term_rest + probability * rest), term)
                size += probability * (abs(change) + abs(rows.reward[pair]))
            total += lost
            unit = (int(rows.first_outcome[pair + 1] - rows.first_outcome[pair]) + 4) * EPSILON
            slack = unit * (abs(total) + 4 * unit * size) + errors[pair] * (1 + unit) + TINY
            low[pair], high[pair] = total - slack, total + slack


@lean
def _fill_policy_advantages(rows: Rows, pairs: Indices, values: Floats, result: Floats) -> None:
    for state, pair in enumerate(pairs):
        if pair != NO_PAIR:
            result[state] = _advantage(rows, pair, values[state], values)[0]


@lean
def _tighten_errors(rows: Rows, outcome_reward: Floats, errors: Floats) -> None:
    for pair in range(len(errors)):
        begin, stop = rows.first_outcome[pair], rows.first_outcome[pair + 1]
        total = size = 0.0
        for outcome in range(begin, stop):
            term = rows.probability[outcome] * (outcome_reward[outcome] - rows.reward[pair])
            total += term
            size += abs(term)
        error = abs(total) + (2 * int(stop - begin) + 4) * EPSILON * size
        errors[pair] = min(errors[pair], error)
