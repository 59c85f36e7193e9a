"""How far a solution can be trusted when its model was estimated from a log."""

import math
import warnings
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from bellmark.core.arrays import Bools, Floats, Indices, Integers
from bellmark.core.choices import Choices
from bellmark.core.decisions import pair_losses
from bellmark.core.errors import BellmarkError, ConvergenceWarning
from bellmark.core.labels import Label
from bellmark.core.mdp import MDP
from bellmark.core.objective import Objective
from bellmark.core.policy import TablePolicy
from bellmark.core.progress import Progress
from bellmark.core.rows import NO_PAIR
from bellmark.core.seeds import checked_seed
from bellmark.core.settings import checked_count
from bellmark.core.solution import Solution, Valuation
from bellmark.exact.conduct import Conduct, TablesByTime
from bellmark.exact.horizon_results import HorizonSolution
from bellmark.exact.resampler import Resampler
from bellmark.verbs.regret import value_of

if TYPE_CHECKING:
    import polars as pl

_BATCH_TRANSITIONS = 200_000
_BATCH_STATES = 20_000
_USUAL_WORK = 50_000_000  # transitions drawn, beyond which the default number of resamples falls
# The best of several tied actions looks better than it is by some b. In a resample the noise is
# √2 times as wide, so the best there beats the first choice by (√2 − 1) b on average.
_OPTIMISM_PER_REGRET = 1 / (math.sqrt(2) - 1)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Resampling:
    """What a log says for a solution's decisions. With a horizon, for its first decisions."""

    solution: Solution
    resamples: int
    mean: float  # The policy's estimated value from the start, or else over the logged steps.
    interval: tuple[float, float]  # 95%, for the same value in the process that made the log
    counts: Integers  # [states]: how often the chosen action was seen; 0 if terminal
    survivals: Floats  # [states]: the share of resamples in which it stays best; NaN if no rival

    def count(self, state: Label) -> int:
        return int(self.counts[self.solution.mdp.states.index(state)])

    def survival(self, state: Label) -> float:
        return float(self.survivals[self.solution.mdp.states.index(state)])

    def to_frame(self) -> "pl.DataFrame":
        """Return the solution's frame with the columns `count` and `survival`."""
        import polars as pl

        frame = self.solution.to_frame()
        later_rows = frame.height - len(self.counts)
        return frame.with_columns(
            pl.Series(name, column, nan_to_null=True).extend_constant(None, later_rows)
            for name, column in [("count", self.counts), ("survival", self.survivals)]
        )

    def __repr__(self) -> str:
        low, high = self.interval
        return f"<Resampling: value {self.mean:.5g}, 95% interval {low:.5g} to {high:.5g}>"


def resample(solution: Solution, *, resamples: int | None = None, seed: int = 0) -> Resampling:
    """Try a solution of a `from_logs` model in models that the same log could have come from.

    A decision survives a resample if no other action beats it there, with the rest of the policy
    kept. There are 1,000 resamples by default, falling to 200 for the largest models.
    """
    if not isinstance(solution, Solution) or "counts" not in solution.mdp.notes:
        raise BellmarkError("resample takes the result of solve(from_logs(...)).")
    mdp = solution.mdp
    exact = _endless_pairs(solution)
    resampler = Resampler(mdp, _worth_on_arrival(solution), exact, checked_seed(seed))
    if resamples is None:
        work = resampler.size * (1 + (solution.objective.horizon or 0) // 20)
        resamples = min(max(_USUAL_WORK // work, 200), 1000)
    resamples = checked_count("resamples", resamples, at_least=40, at_most=1_000_000)
    weights = _start_weights(mdp)
    means, survivals, regrets = _try_policy(solution, resampler, resamples, weights)

    mean = float(_weighted(mdp.sign * solution.values, weights))
    regret = _accumulated(solution, regrets, exact, weights)
    low, high = sorted(mdp.sign * end for end in _interval(mdp, mean, means, regret))
    is_acting = solution.pairs != NO_PAIR
    return Resampling(
        solution=solution,
        resamples=resamples,
        mean=mdp.sign * mean + 0.0,
        interval=(low, high),
        counts=np.where(is_acting, mdp.notes["counts"][solution.pairs * is_acting], 0),
        survivals=np.where(np.diff(mdp.rows.first_pair) > 1, survivals, np.nan),
    )


def _try_policy(
    solution: Solution, resampler: Resampler, resamples: int, weights: Floats
) -> tuple[Floats, Floats, Floats]:
    """Return each resample's value, and each state's survival rate and mean one-step regret."""
    state_count = len(weights)
    batch = max(min(_BATCH_TRANSITIONS // resampler.size, _BATCH_STATES // state_count), 1)
    margin = 2 * max(solution.error_bound, solution.tolerance)
    means, survived, regrets = [], np.zeros(state_count), np.zeros(state_count)
    with Progress("Resampling") as progress:
        for done in range(0, resamples, batch):
            copies = resampler.draw(min(batch, resamples - done))
            valued = _follow(solution, copies)
            values = copies.sign * valued.values.reshape(-1, state_count)
            means.append(_weighted(values, weights))
            pairs = _in_copies(solution.pairs, solution.mdp, copies)
            losses = pair_losses(valued, pairs, margin, 0, len(pairs))
            regret, is_acting = np.zeros(values.shape), pairs != NO_PAIR
            firsts = copies.rows.first_pair[:-1][is_acting]
            regret.flat[is_acting] = -np.fmin.reduceat(losses, firsts)
            survived += (regret <= margin).sum(axis=0)
            regrets += np.where(np.isfinite(regret), regret, 0).sum(axis=0)
            progress.update(done / resamples)
    return np.concatenate(means), survived / resamples, regrets / resamples


def _interval(mdp: MDP, mean: float, means: Floats, regret: float) -> tuple[float, float]:
    if not (math.isfinite(mean) and np.isfinite(means).all()):
        return -math.inf, math.inf
    low, high = np.quantile(means, [0.025, 0.975], method="weibull").tolist()
    # The best of n policies is flattered by no more than √(2 ln n) of its own standard deviations,
    # however little is known of its rivals.
    log_policies = float(np.log(np.maximum(np.diff(mdp.rows.first_pair), 1)).sum())
    optimism = min(_OPTIMISM_PER_REGRET * regret, math.sqrt(2 * log_policies) * float(means.std()))
    # The imagined rows pull the resamples off the estimate, and either may be nearer the truth.
    pull = mean - float(means.mean())
    return low + min(pull, 0) - optimism, high + max(pull, 0)


def _accumulated(solution: Solution, regrets: Floats, exact: Bools, weights: Floats) -> float:
    """Return what the policy would earn if each state paid its regret."""
    mdp = solution.mdp
    reward = np.where(exact, 0.0, np.repeat(regrets, np.diff(mdp.rows.first_pair)))
    rows = mdp.rows.of(*mdp.rows._replace(reward=reward))
    paid = replace(mdp, rows=rows, outcome_reward=None, final_reward=None, minimize=False)
    return max(float(_weighted(_follow(solution, paid).values, weights)), 0.0)


def _follow(solution: Solution, copies: MDP) -> Valuation:
    """Value the solution's policy in one or more models with the same pairs, side by side."""
    count = len(copies.states) // len(solution.mdp.states)

    def in_each(policy: TablePolicy) -> TablePolicy:
        return TablePolicy(copies.states, copies.actions, np.tile(policy.choices, count))

    policy: TablePolicy | TablesByTime
    if isinstance(solution, HorizonSolution):
        policy = TablesByTime(lambda time: in_each(solution.policy.at(time)))
    else:
        policy = in_each(solution.policy)
    conduct = Conduct(copies, policy, solution.objective.horizon)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return value_of(conduct, solution.objective, max(solution.error_bound, solution.tolerance))[
            0
        ]


def _in_copies(pairs: Indices, mdp: MDP, copies: MDP) -> Indices:
    offsets = np.arange(0, len(copies.pair_action), len(mdp.pair_action), dtype=np.uint32)
    return np.where(pairs == NO_PAIR, NO_PAIR, pairs + offsets[:, None]).ravel()


def _endless_pairs(solution: Solution) -> Bools:
    """Mark the pairs that a total takes for ever, where any imagined reward would be infinite."""
    mdp = solution.mdp
    if solution.objective != Objective(discount=1.0):
        return np.zeros(len(mdp.pair_action), bool)
    from bellmark.exact.components import end_components
    from bellmark.exact.graph import Graph

    chosen = Choices.from_pairs(solution.pairs).over_pairs(len(mdp.pair_action)) > 0
    return end_components(Graph(mdp.rows), chosen).inside


def _worth_on_arrival(solution: Solution) -> Floats:
    later = solution.later if isinstance(solution, HorizonSolution) else solution.values
    later = later if solution.biases is None else solution.biases
    return solution.mdp.sign * solution.objective.discount * later


def _start_weights(mdp: MDP) -> Floats:
    if mdp.start is not None:
        return mdp.start
    before = np.append(0, np.cumsum(mdp.notes["counts"]))
    shares: Floats = np.diff(before[mdp.rows.first_pair]) / before[-1]
    return shares


def _weighted(values: Floats, weights: Floats) -> Floats:
    with np.errstate(invalid="ignore"):
        return values[..., weights > 0] @ weights[weights > 0]
