"""Bootstrap confidence intervals for a policy whose model was estimated from a log."""

import math
import warnings
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bellmark.core.arrays import Bools, Floats, Indices
from bellmark.core.errors import ConvergenceWarning
from bellmark.core.learning.settings import checked_count
from bellmark.core.mdp import MDP
from bellmark.core.objective import Average, Objective, Total
from bellmark.core.results.resampling import ModelResult, Resampling
from bellmark.core.results.runners_up import pair_losses
from bellmark.core.results.solution import Solution
from bellmark.core.results.valuation import Valuation
from bellmark.core.rows import NO_PAIR
from bellmark.core.seeds import checked_seed
from bellmark.core.sparse_policy import SparsePolicy
from bellmark.core.system.progress import Progress
from bellmark.exact.bellman.advantages import with_rewards
from bellmark.exact.chains.bound_policy import BoundPolicy, TablesByTime
from bellmark.exact.evaluation.bootstrap import Cells, Resampler, value_range
from bellmark.exact.evaluation.regret import start_of
from bellmark.exact.evaluation.values import evaluate_policy
from bellmark.exact.horizon.results import HorizonValuation, StepSolution
from bellmark.exact.solve import solve_mdp

_BATCH_TRANSITIONS = 200_000
_BATCH_STATES = 20_000
_MAX_BATCHED_AVERAGE = 3_000  # transitions in one resample
_MAX_KEPT = 1_000  # resamples of every state's value
_WORK_BUDGET = 50_000_000  # transitions to draw, above which fewer resamples are the default
# The best of several tied actions looks better than it is by some b. In a resample the noise is
# √2 times as wide, so the best there beats the first choice by (√2 − 1) b on average.
OPTIMISM_PER_REGRET = 1 / (math.sqrt(2) - 1)


def with_resampler(solution: Solution) -> Solution:
    """Let the solution of an estimated model compute its confidence intervals on first use."""
    return replace(solution, resampler=resample_solution) if solution.mdp.is_estimated else solution


def resample_solution(
    solution: Solution, resamples: int | None = None, seed: int = 0, over_log: bool = True
) -> Resampling:
    """Resample the optimal policy. The arguments are those of `resample_policy`."""
    mdp, objective = solution.mdp, solution.objective
    if isinstance(solution, StepSolution):  # From then on, it is the solution of a shorter horizon.
        steps_left = (objective.horizon or 0) - solution.time
        rest = solve_mdp(mdp, mdp.objective_for(objective.discount, steps_left))
        return replace(resample_solution(rest, resamples, seed, over_log), solution=solution)
    bound = BoundPolicy(mdp, solution.policy, objective.horizon)
    tolerance = max(solution.error_bound, solution.tolerance)
    policy = FixedPolicy(bound, objective, solution.pairs, tolerance, solution)
    return resample_policy(solution, policy, resamples, seed, over_log)


def resample_policy(
    result: ModelResult,
    policy: "FixedPolicy",
    resamples: int | None,
    seed: int,
    over_log: bool = False,
) -> Resampling:
    """Evaluate the policy of a solution or an evaluation in resampled models.

    If the model has no start, the mean weights the states equally or, with `over_log`, by how
    often they occur in the log.
    """
    mdp = result.mdp
    weights, where = state_weights(mdp, over_log)
    exact = policy.recurrent_pairs()
    resampler = Resampler(mdp, Cells.of(mdp), policy.next_state_values(), exact, checked_seed(seed))
    if resamples is None:
        work = resampler.size * (1 + (policy.objective.horizon or 0) // 20)
        resamples = min(max(_WORK_BUDGET // work, 200), 1000)
    resamples = checked_count("resamples", resamples, at_least=40, at_most=1_000_000)
    limits = value_range(mdp, policy.objective)
    draws = _draw(policy, resampler, resamples, weights, limits)

    values, regrets = (
        mdp.sign * policy.estimate.values,
        policy.cumulative_regret(draws.regrets, exact),
    )
    mean, regret, lowest, highest = (_weighted(it, weights) for it in (values, regrets, *limits))
    low, high = _intervals(mdp, mean, draws.means, regret, (lowest, highest)).tolist()
    is_acting = policy.pairs != NO_PAIR
    return Resampling(
        solution=result,
        resamples=resamples,
        mean=mdp.sign * float(mean) + 0.0,
        where=where,
        interval=(low, high),
        intervals=_intervals(mdp, values, draws.values, regrets, limits),
        counts=np.where(is_acting, mdp.notes["counts"][policy.pairs * is_acting], 0),
        survivals=np.where(np.diff(mdp.rows.first_pair) > 1, draws.survivals, np.nan),
    )


class FixedPolicy(NamedTuple):
    """A policy to evaluate in resampled models, which have the same state-action pairs."""

    bound: BoundPolicy
    objective: Objective
    pairs: Indices  # [states]: the most probable pair at time 0
    tolerance: float
    estimate: Valuation

    def evaluate_in(self, copies: MDP) -> Valuation:
        """Evaluate the policy in one or more models, joined into one block-diagonal MDP."""

        def choices_at(time: int) -> SparsePolicy:
            first, pairs, weights = self.bound.choices(time)
            pairs = _in_copies(pairs, self.bound.mdp, copies)
            count = len(copies.states) // len(self.pairs)
            return SparsePolicy.of(np.tile(np.diff(first), count), pairs, np.tile(weights, count))

        policy = choices_at(0) if self.bound.is_stationary else TablesByTime(choices_at)
        bound = BoundPolicy(copies, policy, self.objective.horizon)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            return evaluate_policy(bound, self.objective, self.tolerance)[0]

    def regrets(self, valuation: Valuation) -> Floats:
        """Return what the best action would gain over the policy's, as [copies, states]."""
        pairs = _in_copies(self.pairs, self.bound.mdp, valuation.mdp)
        losses = pair_losses(valuation, pairs, 2 * self.tolerance, 0, len(pairs))
        regrets, is_acting = np.zeros(len(pairs)), pairs != NO_PAIR
        regrets[is_acting] = -np.fmin.reduceat(
            losses, valuation.mdp.rows.first_pair[:-1][is_acting]
        )
        return regrets.reshape(-1, len(self.pairs))

    def cumulative_regret(self, regrets: Floats, exact: Bools) -> Floats:
        """Return what the policy would earn if each state paid the regret that resampling adds."""
        mdp = self.bound.mdp
        added = np.fmax(regrets - self.regrets(self.estimate)[0], 0)
        reward = np.where(exact, 0.0, np.repeat(added, np.diff(mdp.rows.first_pair)))
        rows = with_rewards(mdp.rows, reward)
        paid = replace(mdp, rows=rows, outcome_reward=None, final_reward=None, minimize=False)
        return np.maximum(self.evaluate_in(paid).values, 0.0)

    def recurrent_pairs(self) -> Bools:
        """Mark the pairs in the policy's end components, where a pseudo-reward would diverge."""
        mdp = self.bound.mdp
        if not isinstance(self.objective, Total):
            return np.zeros(len(mdp.pair_action), bool)
        from bellmark.exact.graphs.end_components import end_components
        from bellmark.exact.graphs.transition_graph import Graph

        chosen = self.bound.choices().over_pairs(len(mdp.pair_action)) > 0
        return end_components(Graph(mdp.rows), chosen).inside

    def next_state_values(self) -> Floats:
        estimate = self.estimate
        later = estimate.next_values if isinstance(estimate, HorizonValuation) else estimate.values
        later = later if estimate.biases is None else estimate.biases
        return estimate.mdp.sign * self.objective.discount * later


def batch_size(resampler: Resampler, state_count: int, objective: Objective) -> int:
    """Return how many resamples to evaluate together."""
    # Several large recurrent classes are solved far more slowly together than one by one.
    if isinstance(objective, Average) and resampler.size > _MAX_BATCHED_AVERAGE:
        return 1
    return max(min(_BATCH_TRANSITIONS // resampler.size, _BATCH_STATES // state_count), 1)


class _Draws(NamedTuple):
    means: Floats  # [resamples]
    values: Floats  # [some of the resamples, states]
    survivals: Floats  # [states]
    regrets: Floats  # [states]: the mean regret of one step


def _draw(
    policy: FixedPolicy,
    resampler: Resampler,
    resamples: int,
    weights: Floats,
    limits: tuple[Floats, Floats],
) -> _Draws:
    state_count = len(weights)
    batch = batch_size(resampler, state_count, policy.objective)
    means, kept, survived, regrets = [], [], np.zeros(state_count), np.zeros(state_count)
    with Progress("Resampling") as progress:
        for done in range(0, resamples, batch):
            copies = resampler.draw(min(batch, resamples - done))
            valuation = policy.evaluate_in(copies)
            # A pseudo-observation changes a reward, which can add up without limit in a loop.
            values = np.clip(copies.sign * valuation.values.reshape(-1, state_count), *limits)
            means.append(_weighted(values, weights))
            if done < _MAX_KEPT:
                kept.append(values)
            regret = policy.regrets(valuation)
            survived += (regret <= 2 * policy.tolerance).sum(axis=0)
            regrets += np.where(np.isfinite(regret), regret, 0).sum(axis=0)
            progress.update(done / resamples)
    return _Draws(np.concatenate(means), np.vstack(kept), survived / resamples, regrets / resamples)


def _intervals(
    mdp: MDP, estimates: Floats, draws: Floats, regrets: Floats, limits: tuple[Floats, Floats]
) -> Floats:
    """Return the lower and upper limits along a last axis, in the user's rewards or costs."""
    is_finite = np.isfinite(estimates) & np.isfinite(draws).all(axis=0)
    draws = np.where(is_finite, draws, 0.0)
    low, high = np.quantile(draws, [0.025, 0.975], axis=0, method="weibull")
    optimism = np.minimum(OPTIMISM_PER_REGRET * regrets, max_optimism(mdp) * draws.std(axis=0))
    # Pseudo-observations shift the resamples from the estimate, and either may be more accurate.
    shift = estimates - draws.mean(axis=0)
    low = np.where(is_finite, low + np.minimum(shift, 0) - optimism, -np.inf)
    high = np.where(is_finite, high + np.maximum(shift, 0), np.inf)
    ends = np.stack([np.clip(end, *limits) for end in (low, high)], axis=-1)
    return np.sort(mdp.sign * ends + 0.0)


def max_optimism(mdp: MDP, times: int = 1) -> float:
    """Return the most that a chosen policy is overrated on average, in its standard deviations.

    Among n policies it is √(2 ln n), however little is known of the others.
    """
    return math.sqrt(2 * times * np.log(np.maximum(np.diff(mdp.rows.first_pair), 1)).sum())


def _in_copies(pairs: Indices, mdp: MDP, copies: MDP) -> Indices:
    offsets = np.arange(0, len(copies.pair_action), len(mdp.pair_action), dtype=np.uint32)
    return np.where(pairs == NO_PAIR, NO_PAIR, pairs + offsets[:, None]).ravel()


def state_weights(mdp: MDP, over_log: bool) -> tuple[Floats, str]:
    """Return each state's weight in a policy's mean value, and the phrase that describes them."""
    if mdp.start is not None or not over_log:
        return start_of(mdp), "over all states" if mdp.start is None else "from the start"
    before = np.append(0, np.cumsum(mdp.notes["counts"]))
    return np.diff(before[mdp.rows.first_pair]) / before[-1], "over the logged states"


def _weighted(values: Floats, weights: Floats) -> Floats:
    with np.errstate(invalid="ignore"):
        return values[..., weights > 0] @ weights[weights > 0]
