"""Exact policy evaluation, and its result."""

import math
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from bellmark.core.arrays import Floats
from bellmark.core.errors import BellmarkError
from bellmark.core.labels import Label
from bellmark.core.learning.settings import checked_count, checked_number
from bellmark.core.mdp import MDP
from bellmark.core.objective import MAX_HORIZON, Objective
from bellmark.core.results.evaluation import Evaluation
from bellmark.core.results.grid_accuracy import grid_lead
from bellmark.core.results.resampling import Resampling
from bellmark.core.results.returns import TailValue, checked_tail
from bellmark.core.results.rounding import rounded_up
from bellmark.core.results.solution import Solution
from bellmark.core.results.state_distribution import StateDistribution
from bellmark.core.results.valuation import Valuation
from bellmark.core.rows import NO_PAIR
from bellmark.core.seeds import checked_seed
from bellmark.core.sparse_policy import SparsePolicy
from bellmark.core.table_policy import TablePolicy
from bellmark.core.two_stage import TwoStageMDP
from bellmark.exact.chains.bound_policy import BoundPolicy
from bellmark.exact.chains.episodes import (
    DEFAULT_MAX_STEPS,
    MAX_EPISODES,
    episode_frame,
    sample_steps,
)
from bellmark.exact.evaluation.grids.accuracy import GridEstimate, with_grid_accuracy
from bellmark.exact.evaluation.measures import PolicyMeasures
from bellmark.exact.evaluation.regret import mean_over_start, start_of, state_regrets
from bellmark.exact.evaluation.values import evaluate_within
from bellmark.exact.horizon.results import HorizonValuation
from bellmark.exact.solve import solve_mdp
from bellmark.exact.tolerance import attainable_tolerance, default_tolerance, warn_if_above
from bellmark.models.uniformisation import tick_rate

if TYPE_CHECKING:
    import polars as pl

    from bellmark.exact.chains.long_run import LongRun
    from bellmark.exact.chains.two_stage_long_run import TwoStageLongRun
    from bellmark.exact.evaluation.returns.distribution import ReturnDistribution

Start = Label | Mapping[Label, float] | None


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ExactEvaluation(Evaluation, Valuation):
    """A policy's value in every state, its regret, and the distributions that it induces.

    Every value is within `error_bound` of the true one. `start` defaults to the model's initial
    distribution, or to the uniform one if it has none. If the model was estimated from a log, the
    bound holds only in the estimated model, and `interval` comes from `resampling`.

    Attributes:
        mdp: The model.
        values: Each state's value, in the order of `mdp.states`. For an average they are the gains.
        error_bound: The proved bound.
        tolerance: The largest error that was allowed.
        resampling: What `resample` returns, or None unless the model was estimated from a log.
    """

    error_bound: float
    tolerance: float
    resampling: Resampling | None = None
    _requested_tolerance: float | None
    _bound_policy: BoundPolicy
    _valuation: Valuation

    @property
    def converged(self) -> bool:
        """Whether `error_bound` is within `tolerance`."""
        return self.error_bound <= self.tolerance

    def value(self, state: Label, time: int = 0) -> float:
        """Return the policy's value in a state. `time` is for a horizon."""
        if isinstance(self._valuation, HorizonValuation):
            return self._valuation.value(state, time)
        return self._valuation.value(state)

    def q(self, state: Label, time: int = 0) -> dict[Label, float]:
        """Return the value of taking each legal action once and then following the policy."""
        if isinstance(self._valuation, HorizonValuation):
            return self._valuation.q(state, time)
        return self._valuation.q(state)

    def pair_values(self, first: int, stop: int) -> Floats:
        return self._valuation.pair_values(first, stop)

    @property
    def valuation(self) -> Valuation:
        """The value function, at every time if there is a horizon."""
        return self._valuation

    @property
    def bound_policy(self) -> BoundPolicy:
        """The policy, bound to the model."""
        return self._bound_policy

    @property
    def choices(self) -> SparsePolicy:
        """The state-action pairs that the policy takes, at time 0 if it depends on the time."""
        return self._bound_policy.choices()

    @cached_property
    def best(self) -> Solution:
        """The optimal solution that regret is measured against. It is computed on first use."""
        solution = solve_mdp(self.mdp, self.objective, self._requested_tolerance)
        if not self.mdp.is_estimated:
            return with_grid_accuracy(solution)
        from bellmark.exact.evaluation.resampling import with_resampler

        return with_resampler(solution)

    @cached_property
    def regrets(self) -> Floats:
        """Each state's gap to the optimal value, in the order of `mdp.states`."""
        return state_regrets(self.best, self.values, self.error_bound)

    @property
    def regret(self) -> float:
        """The gap to the optimal value, averaged over the start. It is never negative."""
        return mean_over_start(self.mdp, self.regrets)

    @property
    def worst_regret(self) -> float:
        """The largest regret of any state, whether or not it is reachable from the start."""
        return float(np.nanmax(self.regrets))

    @cached_property
    def measures(self) -> PolicyMeasures:
        """Each of the model's measures from the start, added up as the objective adds rewards."""
        return PolicyMeasures(self._bound_policy, self.objective, self._requested_tolerance)

    def quantile(self, p: float, *, episodes: int | None = None, seed: int = 0) -> TailValue:
        """Return the best return among the worst share `p` of episodes: the value at risk.

        For costs, the worst are the highest. The result is a float, with `exact` and `interval`.
        It is exact where that is cheap. Otherwise `episodes` are simulated, by default 10,000.
        """
        return self._returns.for_tail(p := checked_tail(p), episodes, seed).quantile(p)

    def cvar(self, p: float, *, episodes: int | None = None, seed: int = 0) -> TailValue:
        """Return the mean return of the worst share `p` of episodes, in the way of `quantile`."""
        return self._returns.for_tail(p := checked_tail(p), episodes, seed).cvar(p)

    def endings(self, start: Start = None) -> StateDistribution:
        """Return each terminal state's absorption probability, by the horizon if there is one."""
        if (horizon := self.objective.horizon) is None:
            return StateDistribution(self.mdp.states, self._long_run(start).endings())
        by_time = self._bound_policy.distributions(start_of(self.mdp, start), horizon)
        return StateDistribution(self.mdp.states, deque(by_time, maxlen=1)[0][1])

    def expected_length(self, start: Start = None) -> float:
        """Return the expected steps, or time, in an episode: infinite if it may never end."""
        if (horizon := self.objective.horizon) is None:
            return self._long_run(start).expected_length() / tick_rate(self.mdp)
        by_time = self._bound_policy.distributions(start_of(self.mdp, start), horizon - 1)
        return math.fsum(live.sum() for live, _ in by_time)

    def long_run_shares(self, start: Start = None) -> StateDistribution:
        """Return the long-run fraction of time in each state. Terminal states are absorbing."""
        if not self._bound_policy.is_stationary:
            raise BellmarkError(
                "The policy or the model depends on the time, so there is no stationary "
                "distribution. Use distribution(time)."
            )
        return StateDistribution(self.mdp.states, self._long_run(start).shares())

    def distribution(self, time: float, start: Start = None) -> StateDistribution:
        """Return the state distribution after `time` steps, or units of continuous time."""
        if self.mdp.rates is not None:
            from bellmark.exact.chains.transient import distribution_at

            time, begin = checked_number("time", time, at_least=0), start_of(self.mdp, start)
            found = distribution_at(self.mdp, self.choices, begin, time)
            return StateDistribution(self.mdp.states, found)
        time = checked_count("time", time, at_least=0, at_most=self._last_time)
        by_time = self._bound_policy.distributions(start_of(self.mdp, start), time)
        live, ended = deque(by_time, maxlen=1)[0]
        return StateDistribution(self.mdp.states, live + ended)

    def sample(
        self,
        episodes: int = 1,
        *,
        seed: int | None = None,
        max_steps: int | None = None,
        start: Start = None,
    ) -> "pl.DataFrame":
        """Return a row per step: episode, time, state, action, reward or cost, next_state, done.

        An episode that has not ended stops after `max_steps`: by default the horizon, or 10,000.
        A model on a grid is sampled from its own functions, off the grid, unless it was loaded.
        In continuous time a step is the stay until an event, and also has a `duration`.
        """
        episodes = checked_count("episodes", episodes, at_least=1, at_most=MAX_EPISODES)
        if max_steps is None:
            max_steps = self.objective.horizon or DEFAULT_MAX_STEPS
        max_steps = checked_count("max_steps", max_steps, at_least=1, at_most=self._last_time)
        begin, seed = start_of(self.mdp, start), checked_seed(seed)
        if self.mdp.dynamics is not None:
            from bellmark.exact.evaluation.grids.episodes import sample_off_grid, step_frame

            run = self.objective.horizon, episodes, max_steps, seed, start
            return step_frame(self.mdp, sample_off_grid(self.mdp, self._bound_policy.given, *run))
        batches = sample_steps(self._bound_policy, begin, episodes, max_steps, seed)
        return episode_frame(self.mdp, batches)

    @property
    def policy(self) -> TablePolicy:
        """The policy's most probable action in each state, at time 0 if it depends on the time."""
        likeliest = self.choices.likeliest()
        return TablePolicy.from_pairs(self.mdp, np.where(self.mdp.covers(0), likeliest, NO_PAIR))

    def to_frame(self) -> "pl.DataFrame":
        """Return a row per state: the policy's action and value, the best ones, and the regret."""
        return self.resampling.to_frame() if self.resampling else self.model_frame()

    def model_frame(self) -> "pl.DataFrame":
        import polars as pl

        from bellmark.core.results.dataframes import label_column, label_columns

        return pl.DataFrame(
            [
                *label_columns("state", self.mdp.states),
                label_column("action", self.mdp.actions, self.policy.choices),
                pl.Series("value", self.values),
                *([] if self.biases is None else [pl.Series("bias", self.biases)]),
                label_column("best_action", self.mdp.actions, self.best.policy.choices),
                pl.Series("best_value", self.best.values),
                pl.Series("regret", self.regrets),
            ]
        )

    def resample(self, resamples: int | None = None, seed: int = 0) -> Resampling:
        from bellmark.exact.evaluation.resampling import FixedPolicy, resample_policy

        pairs, tolerance = self.choices.likeliest(), max(self.error_bound, self.tolerance)
        policy = FixedPolicy(self._bound_policy, self.objective, pairs, tolerance, self._valuation)
        return resample_policy(self, policy, resamples, seed)

    @cached_property
    def _returns(self) -> "ReturnDistribution":
        from bellmark.exact.evaluation.returns.distribution import ReturnDistribution

        return ReturnDistribution(self._bound_policy, self.objective, self.values)

    @property
    def _last_time(self) -> int:
        return MAX_HORIZON if self._bound_policy.is_stationary else self.objective.horizon or 0

    def _long_run(self, start: Start) -> "LongRun | TwoStageLongRun":
        return self._own_long_run if start is None else self._long_run_from(start)

    @cached_property
    def _own_long_run(self) -> "LongRun | TwoStageLongRun":
        return self._long_run_from(None)

    def _long_run_from(self, start: Start) -> "LongRun | TwoStageLongRun":
        from bellmark.exact.chains.long_run import LongRun
        from bellmark.exact.chains.two_stage_long_run import TwoStageLongRun

        chain, begin = self._bound_policy.compact_chain(), start_of(self.mdp, start)
        if isinstance(chain, TwoStageMDP):
            return TwoStageLongRun(chain, begin)
        return LongRun(chain.rows, begin)

    def __repr__(self) -> str:
        if self.resampling:
            return f"<Evaluation {self.resampling}: {self.objective}>"
        return (
            f"<Evaluation: {grid_lead(self.grid_accuracy)}mean {self.mean:.7g}, {self.objective}, "
            f"error bound {rounded_up(self.error_bound):.2g}{' on the grid' * bool(self.mdp.grid)}>"
        )


def evaluate_exactly(
    mdp: MDP, objective: Objective, policy: Any, tolerance: float | None = None
) -> ExactEvaluation:
    """Evaluate a policy with a proved error bound, and resample if the model is estimated."""
    objective = mdp.checked_objective(objective)
    bound_policy = BoundPolicy(mdp, policy, objective.horizon)
    target = tolerance or default_tolerance(mdp)
    valuation, error_bound = evaluate_within(bound_policy, objective, target)
    target = tolerance or attainable_tolerance(target, error_bound, mdp, valuation.values)
    warn_if_above(target, error_bound)
    mean = mean_over_start(mdp, valuation.values)
    margin = error_bound if np.isfinite(mean) else 0.0
    result = ExactEvaluation(
        mdp=mdp,
        objective=objective,
        values=valuation.values,
        biases=valuation.biases,
        grid_accuracy=GridEstimate(valuation, target, bound_policy) if mdp.grid else None,
        mean=mean,
        interval=(mean - margin, mean + margin),
        error_bound=error_bound,
        tolerance=target,
        _requested_tolerance=tolerance,
        _bound_policy=bound_policy,
        _valuation=valuation,
    )
    if not mdp.is_estimated:
        return result
    resampling = result.resample()
    return replace(result, interval=resampling.interval, resampling=resampling)
