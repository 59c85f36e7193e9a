"""Policy iteration, or backward induction, that makes only the changes which pass a test."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from bellmark.core.arrays import Bools, Floats, Integers
from bellmark.core.errors import BellmarkError
from bellmark.core.mdp import MDP
from bellmark.core.objective import Objective
from bellmark.core.outcomes import expectations
from bellmark.core.results.valuation import Valuation
from bellmark.core.rows import Rows
from bellmark.exact.bellman.advantages import with_rewards
from bellmark.exact.chains.bound_policy import BoundPolicy
from bellmark.exact.evaluation.bootstrap import Cells, Resampler
from bellmark.exact.evaluation.resampling import FixedPolicy, batch_size
from bellmark.exact.evaluation.values import evaluate_within
from bellmark.exact.horizon.solver import final_values
from bellmark.exact.improvement.baseline import Baseline, as_choices
from bellmark.exact.improvement.comparisons import Comparisons, Returns
from bellmark.exact.tolerance import default_tolerance

_MAX_ROUNDS = 50
_WORK_BUDGET = 2_000_000  # transitions to draw at a time, above which there are fewer resamples
_MIN_RESAMPLES, _MAX_RESAMPLES = 30, 200
_LONG_RUN = 10_000  # Under an average, a difference in gain counts for this many steps.


class Candidate(NamedTuple):
    """The baseline with some actions replaced. There is one row, or one for each time."""

    target: Integers  # [times, pairs]: the pair that is taken where the baseline takes this one
    optimism: Floats  # [times, states]: the luck in the estimated gain of one visit
    near_misses: Floats  # [times, states]: as in `Moves`, for one visit


class Estimate(NamedTuple):
    """How a candidate compares with the baseline, from each state."""

    baseline: Floats  # [states]: the baseline's values
    gains: Floats  # [states]
    optimism: Floats  # [states]: the part of them that is expected to be luck
    draws: Floats  # [resamples, states]: the gains in resampled models
    advantages: Floats  # [times, pairs]: what each target gains over the pair that it replaces


class Search(ABC):
    """Rewards and values are signed like `Rows.reward`, so more is better."""

    def __init__(self, mdp: MDP, objective: Objective, baseline: Baseline, seed: int) -> None:
        self.objective, self.seed, self.unlogged = objective, seed, baseline.unlogged
        self.cells = cells = Cells.of(mdp)
        # The model has an outcome for each distinct reward, which may be one for each logged row.
        probability = cells.observed / cells.by_pair(cells.observed)[cells.pair]
        rows = Rows.of(mdp.first_pair, cells.first, cells.next_state, probability, mdp.pair_reward)
        self.mdp = replace(mdp, rows=rows, outcome_reward=None, minimize=False)
        self.tolerance = default_tolerance(mdp)
        self.comparisons = Comparisons(mdp, baseline.unlogged > 0, 4 * self.tolerance)
        times, pairs = objective.horizon or 1, len(mdp.pair_action)
        self.baseline = np.broadcast_to(baseline.weights, (times, pairs))
        # The tests of different times use the same rows, so they are far from independent.
        self.tests = self.comparisons.count(baseline.weights.max(axis=0)) * (1 + math.log(times))
        none = np.zeros((times, len(mdp.states)))
        self.unchanged = Candidate(np.broadcast_to(np.arange(pairs), (times, pairs)), none, none)

    @abstractmethod
    def improve(self, start: Candidate, level: float) -> Candidate:
        """Make every further change that is significant at this level."""

    @abstractmethod
    def estimate(self, candidate: Candidate) -> Estimate: ...

    def weights(self, target: Integers, time: int = 0) -> Floats:
        return np.bincount(target, self.baseline[time], len(target)).astype(float)

    def by_state(self, terms: Floats) -> Floats:
        return np.bincount(self.comparisons.owner, terms, len(self.mdp.states)).astype(float)

    def resamples(self, next_values: Floats, exact: Bools) -> Iterator[MDP]:
        """Yield batches of resampled models, each as one block-diagonal model."""
        returns, states = Returns.of(self.cells, next_values), len(self.mdp.states)
        spread = max(returns.below, returns.above) / 2
        resampler = Resampler(self.mdp, self.cells, next_values, exact, self.seed, spread)
        count = min(max(_WORK_BUDGET // resampler.size, _MIN_RESAMPLES), _MAX_RESAMPLES)
        # An action that the log lacks may return anything that the logged ones do.
        doubt = self.unlogged * (np.ptp(returns.mean) / 2 + spread)
        rng = np.random.default_rng([self.seed, 1])
        batch = batch_size(resampler, states, self.objective)
        for done in range(0, count, batch):
            copies = resampler.draw(size := min(batch, count - done))
            if doubt.any():
                noise = (doubt * rng.standard_normal((size, states)))[:, self.comparisons.owner]
                copies = _with_rewards(copies, copies.rows.reward + (noise * ~exact).ravel())
            yield copies


class PolicyIteration(Search):
    def improve(self, start: Candidate, level: float) -> Candidate:
        (target,), (optimism,), _ = start
        for _ in range(_MAX_ROUNDS):
            policy = self._evaluated(weights := self.weights(target))
            gains, error = policy.estimate.values, policy.tolerance
            steps = _LONG_RUN if self.objective.average and np.ptp(gains) > 4 * error else 0
            returns = Returns.of(self.cells, self._next_values(policy.estimate, steps))
            resampled = partial(self._resampled_returns, policy, steps)
            moves = self.comparisons.test(weights, returns, level, resampled)
            moved = self._without_new_loops(policy, target, moves.target[target])
            if np.array_equal(moved, target):
                break
            luck = self.baseline[0] * moves.optimism[target] * (moved != target)
            target, optimism = moved, optimism + self.by_state(luck)
        return Candidate(
            target[None], optimism[None], self.by_state(weights * moves.near_misses)[None]
        )

    def estimate(self, candidate: Candidate) -> Estimate:
        (target,), (optimism,), _ = candidate
        old, states = self._evaluated(self.baseline[0]), len(optimism)
        if np.array_equal(target, self.unchanged.target[0]):
            none = np.zeros(states)
            draws, advantages = np.zeros((2, states)), np.zeros((1, len(target)))
            return Estimate(old.estimate.values, none, none, draws, advantages)
        new = self._evaluated(self.weights(target))
        exact = old.recurrent_pairs() | new.recurrent_pairs()
        draws = np.concatenate(
            [
                new.evaluate_in(copies).values - old.evaluate_in(copies).values
                for copies in self.resamples(new.next_state_values(), exact)
            ]
        )
        luck = new.evaluate_in(_with_rewards(self.mdp, optimism[self.comparisons.owner] * ~exact))
        values, returns = old.estimate.values, new.estimate.pair_values(0, states)
        gains, advantages = new.estimate.values - values, returns[target] - returns
        return Estimate(values, gains, luck.values, draws.reshape(-1, states), advantages[None])

    def _evaluated(self, weights: Floats) -> FixedPolicy:
        bound = BoundPolicy(self.mdp, choices := as_choices(self.mdp, weights))
        valuation, error = evaluate_within(bound, self.objective, self.tolerance)
        for index in np.flatnonzero(~np.isfinite(valuation.values))[:1]:
            raise BellmarkError(
                f"In the log, the baseline may never end from state {self.mdp.states[index]!r}, so "
                "it has no finite total to improve on. Give a discount below 1, a horizon or "
                "average=True."
            )
        tolerance = max(error, self.tolerance)
        return FixedPolicy(bound, self.objective, choices.likeliest(), tolerance, valuation)

    def _next_values(self, valuation: Valuation, steps: int) -> Floats:
        if valuation.biases is None:
            return self.objective.discount * valuation.values
        return valuation.biases + steps * valuation.values

    def _resampled_returns(self, policy: FixedPolicy, steps: int) -> Floats:
        batches = [
            _returns(copies, self._next_values(policy.evaluate_in(copies), steps))
            for copies in self.resamples(policy.next_state_values(), policy.recurrent_pairs())
        ]
        return np.concatenate(batches).reshape(-1, len(self.mdp.pair_action))

    def _without_new_loops(self, policy: FixedPolicy, old: Integers, new: Integers) -> Integers:
        """Undo the changes that make a total endless. No log can show that a loop is never left."""
        while True:
            bound = BoundPolicy(self.mdp, as_choices(self.mdp, self.weights(new)))
            loops = policy._replace(bound=bound).recurrent_pairs()[new] & (new != old)
            if not loops.any():
                return new
            new = np.where(loops, old, new)


class BackwardInduction(Search):
    def improve(self, start: Candidate, level: float) -> Candidate:
        target, optimism = start.target.copy(), start.optimism.copy()
        near_misses = np.zeros(optimism.shape)
        induction = _Induction(self, list(self._resamples(start)))
        for time in reversed(range(len(target))):
            returns, draws = induction.returns()
            weights = self.weights(target[time], time)
            moves = self.comparisons.test(weights, returns, level, draws.view)
            target[time] = moves.target[target[time]]
            optimism[time] += self.by_state(weights * moves.optimism)
            near_misses[time] = self.by_state(weights * moves.near_misses)
            induction.step(self.weights(target[time], time), returns, draws)
        return Candidate(target, optimism, near_misses)

    def estimate(self, candidate: Candidate) -> Estimate:
        batches, discount = list(self._resamples(candidate)), self.objective.discount
        old, new = _Induction(self, batches), _Induction(self, batches)
        luck, advantages = np.zeros(len(self.mdp.states)), np.zeros(candidate.target.shape)
        for time in reversed(range(len(advantages))):
            target, (returns, draws) = candidate.target[time], new.returns()
            advantages[time] = returns.mean[target] - returns.mean
            new.step(weights := self.weights(target, time), returns, draws)
            old.step(self.baseline[time], *old.returns())
            later = self.by_state(weights * expectations(self.mdp, luck))
            luck = candidate.optimism[time] + discount * later
        return Estimate(
            old.values, new.values - old.values, luck, new.draws - old.draws, advantages
        )

    def _resamples(self, candidate: Candidate) -> Iterator[MDP]:
        """The pseudo-observations are those of the first step, when returns vary most."""
        induction = _Induction(self, [])
        for time in reversed(range(1, len(candidate.target))):
            induction.step(self.weights(candidate.target[time], time), *induction.returns())
        next_values = self.objective.discount * induction.values
        return self.resamples(next_values, np.zeros(len(self.mdp.pair_action), bool))


class _Induction:
    """A policy's values at one time, in the estimated model and in batches of resampled ones."""

    def __init__(self, search: Search, batches: list[MDP]) -> None:
        self._search, self._batches = search, batches
        self.values = final_values(search.mdp)
        self._edges = np.cumsum([0, *(len(copies.states) for copies in batches)])
        self.draws = np.tile(self.values, (self._edges[-1] // len(self.values), 1))

    def returns(self) -> tuple[Returns, Floats]:
        """Return each pair's return one step earlier, and the same as [resamples, pairs]."""
        search, discount = self._search, self._search.objective.discount
        returns = Returns.of(search.cells, discount * self.values)
        later = np.split(discount * self.draws.ravel(), self._edges[1:-1])
        draws = np.concatenate([[], *map(_returns, self._batches, later)])
        return returns, draws.reshape(-1, len(returns.mean))

    def step(self, weights: Floats, returns: Returns, draws: Floats) -> None:
        mdp = self._search.mdp
        self.values, acting = self._search.by_state(weights * returns.mean), ~mdp.is_terminal
        self.draws = np.zeros(self.draws.shape)
        self.draws[:, acting] = np.add.reduceat(
            weights * draws, mdp.first_pair[:-1][acting], axis=1
        )


def _returns(mdp: MDP, next_values: Floats) -> Floats:
    return mdp.rows.reward + expectations(mdp, next_values)


def _with_rewards(mdp: MDP, reward: Floats) -> MDP:
    return replace(mdp, rows=with_rewards(mdp.rows, reward), outcome_reward=None)
