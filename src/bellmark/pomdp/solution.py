"""Solving a partially observed model, and the result."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

import numpy as np

from bellmark.core.controller import FiniteController
from bellmark.core.errors import BellmarkError
from bellmark.core.learning.settings import checked_number
from bellmark.core.objective import Objective
from bellmark.core.pomdp import POMDP
from bellmark.core.results.resampling import in_model, led_by_origin
from bellmark.core.results.rounding import range_text, rounded_up
from bellmark.exact.evaluation.regret import mean_over_start
from bellmark.exact.solve import solve_within
from bellmark.exact.tolerance import default_tolerance
from bellmark.models.options import FinalReward, with_final_reward
from bellmark.pomdp.merging import policy_graph
from bellmark.pomdp.policy import BeliefPolicy, starting_from, vector_sets
from bellmark.pomdp.search import Bounds, search

if TYPE_CHECKING:
    import polars as pl

DEFAULT_SECONDS = 10.0
_LOOSER_THAN_FOR_AN_MDP = 1000

# The best bounds on each model's optimum that any solve has proved.
_OPTIMA: WeakKeyDictionary[POMDP, dict[Objective, tuple[float, float]]] = WeakKeyDictionary()


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class POMDPSolution:
    """A policy for a partially observed model, and proved bounds on the optimum from the start.

    All values are in the user's rewards or costs. `policy` and `controller` each attain the worse
    bound: they earn at least `lower`, or cost at most `upper`.

    Attributes:
        pomdp: The model that was solved.
        objective: The objective that it was solved for.
        policy: Call it with a belief to get the action, and with `time` if there is a horizon.
        tolerance: The gap between the bounds at which the search was to stop.
        history: `(seconds, lower, upper)` as the search went on. Only the last counts all rounding.
    """

    pomdp: POMDP
    objective: Objective
    policy: BeliefPolicy
    tolerance: float
    history: tuple[Bounds, ...]

    def __post_init__(self) -> None:
        known = _OPTIMA.setdefault(self.pomdp, {})
        lower, upper = known.get(self.objective, (-math.inf, math.inf))
        known[self.objective] = max(lower, self.lower), min(upper, self.upper)

    @property
    def controller(self) -> FiniteController:
        """The policy as a graph of actions and observations, which needs no belief."""
        return self.policy.controller

    @property
    def lower(self) -> float:
        """A proved lower bound on the optimum from the start."""
        return self.history[-1].lower

    @property
    def upper(self) -> float:
        """A proved upper bound on the optimum from the start."""
        return self.history[-1].upper

    @property
    def error_bound(self) -> float:
        """The gap between the bounds, which is the most that the policy loses from the start."""
        return math.nextafter(self.upper - self.lower, math.inf)

    @property
    def converged(self) -> bool:
        """Whether the gap is within the tolerance. The bounds hold either way."""
        return self.error_bound <= self.tolerance

    @property
    def origin(self) -> str:
        """The data behind a model that was estimated from a log, or else an empty string."""
        return self.pomdp.mdp.origin

    @cached_property
    def full_observation_value(self) -> float:
        """The optimum from the start if the state were seen. No sensor can do better."""
        mdp = self.pomdp.mdp
        tolerance = min(self.tolerance / 10, default_tolerance(mdp))
        return mean_over_start(mdp, solve_within(mdp, self.objective, tolerance).values)

    @property
    def full_observation_gain(self) -> float:
        """The most that any better sensor can gain over this policy."""
        mdp = self.pomdp.mdp
        attained = self.upper if mdp.minimize else self.lower
        return max(mdp.sign * (self.full_observation_value - attained), 0.0)

    def value(self, belief: Any, time: int = 0) -> float:
        """Return what the policy is sure to earn from a belief, or the most that it costs."""
        pomdp, given = self.pomdp, self.pomdp.read_belief(belief)
        going_on = float(given.probability @ pomdp.is_live[given.state])
        if not going_on:
            return 0.0
        best = float(self.policy.action_values(pomdp.read_live_belief(belief), time).max())
        error = pomdp.mdp.reward_error * self.objective.weight_range()[1]
        return pomdp.mdp.sign * (going_on * best - error)

    def solve_from(self, belief: Any, seconds: float | None = None) -> "POMDPSolution":
        """Solve again with this belief as the start, for both bounds on the optimum there."""
        self.pomdp.read_live_belief(belief)
        pomdp = starting_from(self.pomdp, self.pomdp.read_belief(belief))
        return solve_pomdp(pomdp, self.objective, self.tolerance, seconds)

    def to_frame(self) -> "pl.DataFrame":
        """Return the controller, with a row for each node and observation."""
        return led_by_origin(self.controller.to_frame(), self.origin)

    def __repr__(self) -> str:
        stop = f", after {self.history[-1].seconds:.2g} s, not converged" * (not self.converged)
        return (
            f"<POMDPSolution{in_model(self.origin)}: "
            f"{'cost' if self.pomdp.mdp.minimize else 'value'} "
            f"{range_text(self.lower, self.upper)}, {self.objective}, "
            f"error bound {rounded_up(self.error_bound):.2g}{stop}>"
        )


def has_finite_weight(objective: Objective) -> bool:
    return objective.horizon is not None or objective.discount < 1


def objective_for(
    pomdp: POMDP, discount: float | None = None, horizon: int | None = None, average: bool = False
) -> Objective:
    """Return the objective that these keywords give, or else the model's own."""
    objective = Objective.given(discount, horizon, average) or pomdp.mdp.objective
    if objective is None:
        raise BellmarkError(
            "The problem has no objective. Give a discount (discount=0.95) or a horizon "
            "(horizon=20). On the command line these are --discount and --horizon."
        )
    return objective


def ending_with(pomdp: POMDP, final_reward: FinalReward | None, objective: Objective) -> POMDP:
    mdp = with_final_reward(pomdp.mdp, final_reward, objective)
    return pomdp if mdp is pomdp.mdp else replace(pomdp, mdp=mdp)


def solve_pomdp(
    pomdp: POMDP, objective: Objective, tolerance: float | None, seconds: float | None
) -> POMDPSolution:
    if not has_finite_weight(objective):
        raise BellmarkError(
            f"With hidden state, no method can always bound the best {objective}. Give a "
            "discount below 1 (discount=0.99, or --discount 0.99) or a horizon (horizon=50, or "
            "--horizon 50)."
        )
    tolerance = tolerance or _LOOSER_THAN_FOR_AN_MDP * default_tolerance(pomdp.mdp)
    seconds = DEFAULT_SECONDS if seconds is None else checked_number("seconds", seconds, at_least=0)
    found, sign = search(pomdp, objective, tolerance, seconds), pomdp.mdp.sign
    controller = FiniteController.of(policy_graph(found), pomdp.actions, pomdp.observations)
    return POMDPSolution(
        pomdp=pomdp,
        objective=objective,
        policy=BeliefPolicy(pomdp, objective, tolerance, vector_sets(found, objective), controller),
        tolerance=tolerance,
        history=tuple(
            Bounds(when, *(sign * np.array(bounds) + 0.0)[:: int(sign)].tolist())
            for when, *bounds in found.history
        ),
    )


def optimum(pomdp: POMDP, objective: Objective) -> tuple[float, float]:
    """Return the best bounds that have been proved, solving the model if it has never been."""
    if objective not in _OPTIMA.get(pomdp, {}):
        solve_pomdp(pomdp, objective, None, None)
    return _OPTIMA[pomdp][objective]
