"""A policy's totals of a model's measures."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from bellmark.core.arrays import Floats
from bellmark.core.constraint import unknown_measure_text
from bellmark.core.errors import BellmarkError, warn
from bellmark.core.mdp import MDP
from bellmark.core.objective import Objective
from bellmark.core.post_decision import PostDecisionMDP, SharedRows
from bellmark.exact.bellman.advantages import with_rewards
from bellmark.exact.chains.bound_policy import BoundPolicy, TablesByTime
from bellmark.exact.evaluation.regret import mean_over_start
from bellmark.exact.evaluation.values import evaluate_policy
from bellmark.exact.tolerance import default_tolerance
from bellmark.models.uniformisation import discrete_equivalent


class _UnknownMeasureError(BellmarkError, KeyError):
    """Also a KeyError, so that `in` and `get` work as usual."""

    __str__ = BellmarkError.__str__  # KeyError's would put the message in quotes.


class PolicyMeasures(Mapping[str, float]):
    """Each measure from the start, added up as the objective adds rewards.

    A measure is computed when it is first read, at the cost of one policy evaluation.
    """

    def __init__(
        self, policy: BoundPolicy, objective: Objective, tolerance: float | None = None
    ) -> None:
        self._policy, self._objective, self._tolerance = policy, objective, tolerance
        self._mdp = policy.mdp
        self._found: dict[str, tuple[Floats, float]] = {}

    def __getitem__(self, name: str) -> float:
        return mean_over_start(self._mdp, self.by_state(name))

    def __iter__(self) -> Iterator[str]:
        return iter(self._mdp.measures)

    def __len__(self) -> int:
        return len(self._mdp.measures)

    def __contains__(self, name: object) -> bool:
        return name in self._mdp.measures

    def __repr__(self) -> str:
        return repr(dict(self))

    def by_state(self, name: str) -> Floats:
        """Return a measure from each state, in the order of `mdp.states`."""
        return self._evaluated(name)[0]

    def error_bound(self, name: str) -> float:
        """Return a proved bound on a measure's error, given the amounts that the model holds."""
        return self._evaluated(name)[1]

    def _evaluated(self, name: str) -> tuple[Floats, float]:
        if name not in self:
            raise _UnknownMeasureError(unknown_measure_text(self._mdp, name))
        if name not in self._found:
            try:
                self._found[name] = self._evaluate(name)
            except BellmarkError as error:  # An undefined total must not hide the other measures.
                warn(f"The measure {name!r} cannot be added up, so it is NaN. {error}")
                self._found[name] = np.full(len(self._mdp.states), np.nan), np.inf
        return self._found[name]

    def _evaluate(self, name: str) -> tuple[Floats, float]:
        policy, objective = self._policy, self._objective
        if self._mdp.rates is None:
            choices = policy.choices() if policy.is_stationary else TablesByTime(policy.choices)
            paid = BoundPolicy(_paying(self._mdp, name), choices, objective.horizon)
            return self._solve(paid, objective)
        same = discrete_equivalent(self._mdp, objective)
        discrete = BoundPolicy(_paying(same.mdp, name), same.choices(policy.choices()))
        values, bound = self._solve(discrete, same.objective)
        return same.values(values), same.error_bound(bound, values)

    def _solve(self, policy: BoundPolicy, objective: Objective) -> tuple[Floats, float]:
        tolerance = min(default_tolerance(policy.mdp), self._tolerance or np.inf)
        valuation, bound = evaluate_policy(policy, objective, tolerance)
        return valuation.values, bound


def _paying(mdp: MDP, name: str) -> MDP:
    """Return the model whose reward is this measure."""
    stages = mdp.stages
    if stages is not None:
        models = tuple(with_pair_rewards(it, it.measures[name].amount) for it in stages.models)
        stages = replace(stages, models=models)
    model = with_pair_rewards(mdp, mdp.measures[name].amount)
    return replace(model, stages=stages, final_reward=None)


def with_pair_rewards(mdp: MDP, reward: Floats) -> MDP:
    """Return one stage of a discrete-time model with other, exact rewards to maximise."""
    mdp = replace(mdp, reward_error=0.0, minimize=False, measures={}, overshoots={}, stages=None)
    if not isinstance(mdp, PostDecisionMDP):
        return replace(mdp, rows=with_rewards(mdp.rows, reward), outcome_reward=None)
    after = with_rewards(mdp.shared.after, np.zeros(len(mdp.shared.after.reward)))
    shared = SharedRows.of(mdp.first_pair, mdp.shared.post_state, reward, after)
    return replace(mdp, shared=shared, decision_reward=shared.reward, after_reward=None)
