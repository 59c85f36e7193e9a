"""Resampling an estimated model: Rubin's Bayesian bootstrap, with a pseudo-observation per pair.

Reweighting a pair's logged rows cannot change an estimate that rests on one row, or on rows that
happen to agree. So each pair also gets one pseudo-observation, whose return (the reward plus the
next state's value) is drawn from around those observed in the same state. It enters as a change of
reward, so no resample has a transition that is not in the log.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bellmark.core.arrays import TINY, Bools, Floats, Integers, owners
from bellmark.core.labels import Labels
from bellmark.core.mdp import MDP
from bellmark.core.objective import Objective
from bellmark.core.rows import Rows

_FEW_ROWS = 10  # With fewer rows, the observed spread of a state's returns is unreliable.


class Cells(NamedTuple):
    """The logged rows, grouped by pair and next state, so a long log costs no more than a short."""

    first: Integers  # [pairs + 1]: where each pair's cells begin
    pair: Integers
    next_state: Integers
    observed: Floats  # the number of rows
    reward: Floats  # their mean
    squares: Floats  # the sum of their squared deviations from it
    lowest: Floats
    highest: Floats

    @classmethod
    def of(cls, mdp: MDP) -> "Cells":
        rows = mdp.rows
        pair = owners(rows.first_outcome)
        weight = rows.probability * mdp.notes["counts"][pair]
        reward = rows.reward[pair] if mdp.outcome_reward is None else mdp.outcome_reward
        keys, cell = np.unique(pair * rows.state_count + rows.next_state, return_inverse=True)
        pair, next_state = np.divmod(keys, rows.state_count)
        observed = np.bincount(cell, weight).astype(float)
        mean = np.bincount(cell, weight * reward) / observed
        squares = np.bincount(cell, weight * (reward - mean[cell]) ** 2).astype(float)
        lowest, highest = np.full(len(keys), np.inf), np.full(len(keys), -np.inf)
        np.minimum.at(lowest, cell, reward)
        np.maximum.at(highest, cell, reward)
        first = np.searchsorted(pair, np.arange(len(rows.reward) + 1))
        return cls(first, pair, next_state, observed, mean, squares, lowest, highest)

    def by_pair(self, terms: Floats) -> Floats:
        """Sum over each pair's cells, along the last axis."""
        return np.add.reduceat(terms, self.first[:-1], axis=-1)


class Resampler:
    """Draws models from the bootstrap. Rewards and values are signed like `Rows.reward`.

    `next_values` holds each state's discounted value. The `exact` pairs get no pseudo-observation,
    and the others' have a standard deviation of at least `min_spread`.
    """

    def __init__(
        self,
        mdp: MDP,
        cells: Cells,
        next_values: Floats,
        exact: Bools,
        seed: int,
        min_spread: float = 0.0,
    ) -> None:
        self._mdp, self._cells, self._exact = mdp, cells, exact
        self._rng = np.random.default_rng(seed)
        self._next_values = np.where(np.isfinite(next_values), next_values, 0.0)[cells.next_state]
        self._centre, spread = _pseudo_return_distribution(mdp.rows, cells, self._next_values)
        # Few rows also understate a pair's range.
        self._spread = np.maximum(spread * (1 + 2 / mdp.notes["counts"]), min_spread)
        self._reward_noise = np.sqrt(cells.squares / (cells.observed * (cells.observed + 1)))

    @property
    def size(self) -> int:
        """The number of transitions in one resample."""
        return len(self._cells.pair)

    def draw(self, copies: int) -> MDP:
        """Return several resamples as one block-diagonal model, which is faster to solve."""
        rng, cells, by_pair = self._rng, self._cells, self._cells.by_pair
        shape, pairs = (copies, self.size), (copies, len(self._exact))
        weight = rng.standard_gamma(cells.observed, shape) + TINY
        total = by_pair(weight)
        probability = weight / total[:, cells.pair]
        cell_reward = cells.reward + self._reward_noise * rng.standard_normal(shape)
        reward = by_pair(probability * cell_reward)
        pseudo_return = self._centre + self._spread * rng.standard_normal(pairs)
        pseudo_weight = rng.standard_exponential(pairs) * ~self._exact
        share = pseudo_weight / (pseudo_weight + total)
        reward += share * (pseudo_return - reward - by_pair(probability * self._next_values))
        return self._block_diagonal(probability, reward)

    def _block_diagonal(self, probability: Floats, reward: Floats) -> MDP:
        mdp, copies = self._mdp, len(reward)
        state_count = len(mdp.states)

        def shifted(positions: Integers, step: int) -> Integers:
            return (positions + step * np.arange(copies)[:, None]).ravel()

        rows = Rows.of(
            np.append(shifted(mdp.rows.first_pair[:-1].astype(int), reward.shape[1]), reward.size),
            np.append(shifted(self._cells.first[:-1], self.size), probability.size),
            shifted(self._cells.next_state, state_count),
            probability.ravel(),
            reward.ravel(),
        )
        return replace(
            mdp,
            states=Labels("state", range(copies * state_count)),
            rows=rows,
            pair_action=np.tile(mdp.pair_action, copies),
            outcome_reward=None,
            start=None,
            final_reward=None if mdp.final_reward is None else np.tile(mdp.final_reward, copies),
            notes={},
        )


def value_range(mdp: MDP, objective: Objective) -> tuple[Floats, Floats]:
    """Return lower and upper limits on each state's value, given the observed rewards."""
    rewards = mdp.rows.reward if mdp.outcome_reward is None else mdp.outcome_reward
    least, most = float(rewards.min()), float(rewards.max())
    if mdp.notes["counts"].sum() < _FEW_ROWS:  # The true rewards may well lie outside these.
        least, most = -np.inf, np.inf
    elif least == most:  # Equal rewards so far do not prove that no other is possible.
        margin = abs(most) or 1.0
        least, most = least - margin, most + margin
    shortest, longest = objective.weight_range()
    shortest = shortest if mdp.is_terminal.any() else longest
    final = np.zeros(1) if mdp.final_reward is None else mdp.final_reward

    def highest(reward: float, final: Floats) -> Floats:
        steps = longest if reward > 0 else shortest
        earned = reward * steps if reward and steps else 0.0
        return np.where(mdp.is_terminal, 0.0, earned) + max(final.max(), 0.0)

    return -highest(-least, -final), highest(most, final)


def _pseudo_return_distribution(rows: Rows, cells: Cells, later: Floats) -> tuple[Floats, Floats]:
    """Return for each pair the mean observed return of its state, and the largest deviation."""
    sizes = np.diff(rows.first_pair)
    firsts = cells.first[rows.first_pair[:-1][sizes > 0]]
    count = np.add.reduceat(cells.observed, firsts)
    centre = np.add.reduceat(cells.observed * (cells.reward + later), firsts) / count
    lowest = np.minimum.reduceat(cells.lowest + later, firsts)
    highest = np.maximum.reduceat(cells.highest + later, firsts)
    reward_size = max(-cells.lowest.min(), cells.highest.max()) or 1.0
    spread = np.maximum(highest - centre, centre - lowest)
    varies = highest > lowest
    usual = np.quantile(spread[varies], 0.5, method="lower") if varies.any() else reward_size
    spread = np.where(varies & (np.rint(count) >= _FEW_ROWS), spread, np.maximum(spread, usual))
    return np.repeat(centre, sizes[sizes > 0]), np.repeat(spread, sizes[sizes > 0])
