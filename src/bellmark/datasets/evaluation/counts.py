"""The regression for states that repeat: the mean over the steps with the same state and action."""

from collections.abc import Callable

import numpy as np
from scipy.sparse import csr_array

from bellmark.core.arrays import Floats, Integers
from bellmark.datasets.evaluation.fitted_q import Findings, Fit, Regression, fit_q
from bellmark.datasets.evaluation.points import Choices, Points, Steps
from bellmark.io.reading.numbering import number_combinations, unique_inverse

_FEWEST_REPEATS = 20  # Numbers that repeat this often on average are states, not measurements.
_DRAWS = 40


def is_tabular(steps: Steps) -> bool:
    most, numbers = len(steps.reward) / _FEWEST_REPEATS, steps.state.numbers
    if steps.action.numbers.size or any(len(np.unique(it)) > most for it in numbers.T):
        return False
    return not numbers.size or _number_rows(steps.state).max() < most


def fit_counts(
    log: Steps,
    choose: Callable[[Points], Choices],
    discount: float,
    steps: int,
    rng: np.random.Generator,
) -> Findings:
    regression, state = _count_steps(log, choose)
    fit = fit_q(regression, discount, steps)
    error, optimism = _small_sample_errors(regression, state, fit, discount, rng)
    return Findings(
        fit.mean, fit.mean - optimism, error, fit.unknown, fit.unfinished, fit.episodes, fit
    )


def _count_steps(steps: Steps, choose: Callable[[Points], Choices]) -> tuple[Regression, Integers]:
    """Return the regression and each pair's state. The last pair is all that the log lacks."""
    count, points = len(steps.reward), steps.next_state.then(steps.start)
    state, arrival = np.split(_number_rows(steps.state.then(points)), [count])
    goes_on = np.append(~steps.terminated, np.ones(len(arrival) - count, bool))
    is_logged = arrival <= state.max()
    # The policy is called for every row, since a function may draw its action at random.
    asked, lost = np.flatnonzero(goes_on & is_logged), np.flatnonzero(goes_on & ~is_logged)
    choices = choose(points.take(asked))
    actions = np.vstack([steps.action.codes, choices.action.codes])
    keys = np.column_stack([np.append(state, arrival[asked[choices.row]]), actions])
    pair, chosen = np.split(_number_rows(Points(np.empty((len(keys), 0)), keys)), [count])
    unknown = int(pair.max()) + 1
    policy = csr_array(
        (
            np.append(choices.probability, np.ones(len(lost))),
            (
                np.append(asked[choices.row], lost),
                np.append(np.minimum(chosen, unknown), np.full(len(lost), unknown)),
            ),
        ),
        (len(arrival), unknown + 1),
    )
    weights = csr_array(
        (1 / np.bincount(pair)[pair], (pair, np.arange(count))), (unknown + 1, count)
    )
    pair_state = np.full(unknown + 1, state.max() + 1)
    pair_state[pair] = state
    regression = Regression(
        weights, policy[:count], policy[count:], np.zeros(unknown + 1), steps.reward, steps
    )
    return regression, pair_state


def _small_sample_errors(
    regression: Regression, state: Integers, fit: Fit, discount: float, rng: np.random.Generator
) -> tuple[float, float]:
    """Return the standard error that rarely seen pairs hide, and the optimism of the estimate.

    A policy that was learnt from this log prefers the actions that were lucky in it. So wherever
    it takes an action that looks about the best, the gain from picking among noisy values counts
    as optimism.
    """
    weights, successors, _, _, reward, _ = regression
    counts = np.maximum(np.diff(weights.indptr), 1)
    target = reward + discount * (successors @ fit.values)
    values = weights @ target
    squares = counts * np.maximum(weights @ target**2 - values**2, 0)
    pooled = squares.sum() / max((counts - 1).sum(), 1)  # Each pair gets one such step more.
    # If the variance comes from rare, large errors, a pair that has shown none may yet have one.
    squared_errors = (target - (values * counts) @ weights) ** 2
    typical = (
        squared_errors @ squared_errors / squared_errors.sum() if squared_errors.any() else 0.0
    )
    hidden = np.sqrt(max(pooled, typical) * np.sum((fit.visits / counts) ** 2))
    errors, states = np.sqrt(squares + pooled) / counts, state.max() + 1

    def best(scores: Floats) -> Floats:
        most = np.full(states, -np.inf)
        np.maximum.at(most, state, scores)
        return most[state]

    luck = np.zeros(states)
    for noise in (errors * rng.standard_normal(len(errors)) for _ in range(_DRAWS // 2)):
        for signed in (noise, -noise):
            is_picked = values + signed == best(values + signed)
            luck += np.bincount(state, signed * is_picked) / _DRAWS
    looks_best = values + errors >= best(values)
    # Noise has already spread the values, which hides this share of the gain among equal actions.
    return float(hidden), float(np.sqrt(2) * (fit.visits * looks_best) @ luck[state])


def _number_rows(points: Points) -> Integers:
    """Number the distinct rows in order of first appearance."""
    columns = [unique_inverse(it.astype(float))[1] for part in points for it in part.T]
    return number_combinations(columns)[1].astype(np.int64)
