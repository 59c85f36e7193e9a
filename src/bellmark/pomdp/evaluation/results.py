"""Evaluating a policy in a partially observed model, and the results."""

import math
from dataclasses import dataclass, fields
from functools import cached_property
from typing import TYPE_CHECKING, Any

from bellmark.core.controller import FiniteController, ObservationPolicy
from bellmark.core.objective import Objective
from bellmark.core.policy import ModelPolicy, Policy, policy_of
from bellmark.core.pomdp import POMDP
from bellmark.core.results.evaluation import Evaluation, SimulatedEvaluation
from bellmark.core.results.resampling import in_model, led_by_origin
from bellmark.core.results.rounding import range_text
from bellmark.exact.chains.episodes import DEFAULT_MAX_STEPS
from bellmark.exact.tolerance import default_tolerance
from bellmark.pomdp.evaluation.agents import agent_for, as_controller
from bellmark.pomdp.evaluation.chain import controller_value
from bellmark.pomdp.evaluation.simulate import simulate
from bellmark.pomdp.evaluation.stochastic import stochastic_value
from bellmark.pomdp.learnt import LearntPolicy
from bellmark.pomdp.policy import BeliefPolicy
from bellmark.pomdp.solution import has_finite_weight, optimum

if TYPE_CHECKING:
    import polars as pl

DEFAULT_EPISODES = 1_000


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class POMDPEvaluation(Evaluation):
    """A policy's value from the start of a partially observed model, and bounds on its regret.

    Unless it was simulated, `interval` and `regret_bounds` are proved.
    """

    pomdp: POMDP

    @cached_property
    def optimum(self) -> tuple[float, float]:
        """Bounds on the best value: from earlier solves of this model, or else from a new one."""
        return optimum(self.pomdp, self.objective)

    @property
    def regret_bounds(self) -> tuple[float, float]:
        """The least and the most that the policy loses, against the best that sees as little."""
        better, worse = self.optimum, self.interval
        if self.pomdp.mdp.minimize:
            better, worse = worse, better
        least = math.nextafter(better[0] - worse[1], -math.inf)
        return max(least, 0.0), max(math.nextafter(better[1] - worse[0], math.inf), 0.0)

    @property
    def regret(self) -> float:
        """The most that the policy loses."""
        return self.regret_bounds[1]


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ControllerEvaluation(POMDPEvaluation):
    """The exact value of a finite controller."""

    nodes: int

    @property
    def error_bound(self) -> float:
        return max(self.mean - self.interval[0], self.interval[1] - self.mean)

    def to_frame(self) -> "pl.DataFrame":
        """Return one row: the value, and the ends of its interval."""
        import polars as pl

        frame = pl.DataFrame(
            {"value": self.mean, "lower": self.interval[0], "upper": self.interval[1]}
        )
        return led_by_origin(frame, self.pomdp.mdp.origin)

    def __repr__(self) -> str:
        return (
            f"<Evaluation{in_model(self.pomdp.mdp.origin)}: mean {self.mean:.6g}, proved "
            f"{range_text(*self.interval)}, {self.objective}, controller of {self.nodes:,} "
            f"node{'s' * (self.nodes > 1)}>"
        )


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class SimulatedPOMDPEvaluation(SimulatedEvaluation, POMDPEvaluation):
    """A simulated value. Its `regret_bounds` hold with 95% confidence."""


def evaluate_exactly(
    pomdp: POMDP, controller: FiniteController, objective: Objective, tolerance: float | None = None
) -> ControllerEvaluation | None:
    """Evaluate a controller over the model's labels, or return None if that is too large a job."""
    tolerance = tolerance or default_tolerance(pomdp.mdp)
    if (found := controller_value(pomdp, controller, objective, tolerance)) is None:
        return None
    return _exact_result(pomdp, objective, *found, len(controller.nodes))


def _exact_result(
    pomdp: POMDP, objective: Objective, reward: float, error: float, nodes: int
) -> ControllerEvaluation:
    mean = pomdp.mdp.sign * reward + 0.0
    return ControllerEvaluation(
        pomdp=pomdp,
        objective=objective,
        mean=mean,
        interval=(mean - error, mean + error),
        nodes=nodes,
    )


def evaluate_pomdp(
    pomdp: POMDP,
    policy: Any,
    objective: Objective,
    *,
    tolerance: float | None = None,
    episodes: int | None = None,
    max_steps: int | None = None,
    seed: int,
    sample: bool = False,
) -> ControllerEvaluation | SimulatedPOMDPEvaluation:
    """Evaluate exactly if the policy is a controller and `episodes` is None, or else simulate."""
    policy, sign = policy_of(policy), pomdp.mdp.sign
    if isinstance(policy, Policy) and not isinstance(policy, ObservationPolicy | ModelPolicy):
        policy = LearntPolicy(pomdp, policy)  # It was learnt in the model's environment.
    is_exact = episodes is None and has_finite_weight(objective)
    if sample and isinstance(policy, LearntPolicy) and policy.is_stochastic:
        policy = policy.stochastic([seed, 1])  # apart from the stream of the simulation
        if not (policy.has_memory or policy.needs_mask):
            policy, allowed = policy.as_mapping(), tolerance or default_tolerance(pomdp.mdp)
            if is_exact and (value := stochastic_value(pomdp, policy, objective, allowed)):
                return _exact_result(pomdp, objective, *value, len(policy))
    if isinstance(policy, BeliefPolicy) and episodes is None:
        policy = policy.controller
    controller = as_controller(pomdp, policy)
    if (
        controller
        and is_exact
        and (found := evaluate_exactly(pomdp, controller, objective, tolerance))
    ):
        return found
    agent = agent_for(pomdp, controller or policy)
    max_steps = max_steps or objective.horizon or DEFAULT_MAX_STEPS
    sums, lengths, capped = simulate(
        pomdp, agent, objective, episodes or DEFAULT_EPISODES, max_steps, seed
    )
    simulated = SimulatedEvaluation.from_episodes(
        objective,
        objective.episode_returns(sign * sums + 0.0, lengths),
        lengths,
        max_steps=max_steps,
        capped=capped * objective.needs_whole_episodes,
        seed=seed,
        origin=pomdp.mdp.origin,
        minimize=pomdp.mdp.minimize,
    )
    shared = {field.name: getattr(simulated, field.name) for field in fields(simulated)}
    return SimulatedPOMDPEvaluation(pomdp=pomdp, **shared)
