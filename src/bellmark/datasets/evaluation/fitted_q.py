"""Fitted Q evaluation, for a regression that averages the targets of logged steps.

Such an iteration cannot diverge, as one that is linear in features does off the policy
(Gordon, 1995). It is also a Markov chain, which shows the steps that the estimate rests on.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from bellmark.core.arrays import Floats
from bellmark.datasets.evaluation.points import Steps

MAX_UNCOVERED = 0.1  # Beyond this no estimate is given.
_TIME_BLOCKS = 12  # Values are taken as constant within each, for the standard error.
_NEGLIGIBLE = 1e-9


class Regression(NamedTuple):
    """The backup: Q = pair_reward + weights @ (row_reward + discount * successors @ Q)."""

    weights: csr_array  # [pairs, rows]. It is empty for a pair of which the log says nothing.
    successors: csr_array  # [rows, pairs]: what the policy does next. Empty after a termination.
    starts: csr_array  # [episodes, pairs]: what it does first
    pair_reward: Floats
    row_reward: Floats
    log: Steps  # the rows


class Fit(NamedTuple):
    mean: float
    error: float  # the standard error
    episodes: float  # the effective number, given how unevenly the estimate uses them
    unknown: float  # the discounted probability of reaching a pair with no data
    unfinished: float  # the discounted probability of going on after the last step
    visits: Floats  # [pairs], discounted
    values: Floats  # [pairs], with the whole horizon to go


class Findings(NamedTuple):
    """A fit, with what else bears on its interval."""

    mean: float
    alternative: float  # The interval spans this estimate too, which has a different bias.
    error: float  # a standard error that the fit's own leaves out
    uncovered: float
    unfinished: float  # as in `Fit`
    episodes: float  # how many of the log's show what the policy does
    fit: Fit | None  # None if the policy goes too far, or too long, for one to be of use


def fit_q(regression: Regression, discount: float, steps: int) -> Fit:
    """Evaluate the next `steps` rewards. The error is an infinitesimal jackknife over episodes."""
    weights, successors, starts, pair_reward, row_reward, log = regression
    count = starts.shape[0]
    transition = discount * (weights @ successors)
    alive, visits, times = _visits(transition.T.tocsr(), starts.sum(axis=0) / count, steps)
    reward = pair_reward + weights @ row_reward
    values, influence = np.zeros(len(reward)), np.zeros(len(row_reward))
    visits_at = dict(zip(times, visits, strict=True))
    for time in reversed(range(len(alive) - 1)):
        if (visited := visits_at.get(time)) is not None:
            target = row_reward + discount * (successors @ values)
            influence += (visited @ weights) * target - (visited * (weights @ target)) @ weights
        values = reward + transition @ values
    start_values, total = starts @ values, np.sum(visits, axis=0)
    mean = float(start_values.mean())
    by_episode = np.bincount(
        np.append(log.episode, log.start_episode),
        np.append(influence, (start_values - mean) / count),
    )
    use = np.bincount(log.episode, total @ weights)
    return Fit(
        mean=mean,
        error=float(np.sqrt(by_episode @ by_episode / (1 - 1 / len(by_episode)))),
        episodes=float(use.sum() ** 2 / (use @ use)) if use.any() else 0.0,
        unknown=float(total[np.diff(weights.indptr) == 0].sum()),
        unfinished=alive[-1],
        visits=total,
        values=values,
    )


def _visits(
    forward: csr_array, share: Floats, steps: int
) -> tuple[list[float], list[Floats], list[int]]:
    """Return the weight left at each time, the visits in each block of time, and their times."""
    times: list[int] = []
    alive, visits = [float(share.sum())], []
    for block in np.array_split(np.arange(steps), min(steps, _TIME_BLOCKS)):
        visits.append(np.zeros(len(share)))
        for _ in block:
            visits[-1] += share
            share = forward @ share
            alive.append(float(share.sum()))
            if alive[-1] < _NEGLIGIBLE:
                return alive, visits, [*times, int(block[0])]
        times.append(int(block[len(block) // 2]))
    return alive, visits, times
