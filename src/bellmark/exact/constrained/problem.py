"""A constrained problem, as the two questions that its algorithms ask of the model.

Everything here is a reward to maximise. Reward 0 is the model's own. Each constraint adds one, its
measure with the sign that makes more better, and gives that reward a floor.

A policy chooses at each decision point: a state or, with a horizon, a time and a state. Points are
numbered by time and then by state, and each holds pairs of the model at its time.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bellmark.core.arrays import EPSILON, Floats, Indices, Integers, frozen
from bellmark.core.constraint import Constraint
from bellmark.core.errors import BellmarkError
from bellmark.core.mdp import MDP, Stages, always_terminal, stage_models
from bellmark.core.objective import Objective
from bellmark.core.post_decision import PostDecisionMDP, SharedRows
from bellmark.core.rows import NO_PAIR, Rows, outcomes_of
from bellmark.core.sparse_policy import SparsePolicy
from bellmark.core.system.memory import available_memory
from bellmark.exact.bellman.advantages import reward_errors
from bellmark.exact.chains.bound_policy import bind_by_time
from bellmark.exact.chains.induced_chain import step_forward
from bellmark.exact.constrained.occupancy import visits_of
from bellmark.exact.evaluation.measures import with_pair_rewards
from bellmark.exact.evaluation.regret import mean_over_start, start_of
from bellmark.exact.evaluation.values import evaluate_within
from bellmark.exact.horizon.results import HorizonSolution
from bellmark.exact.solve import solve_within
from bellmark.models.uniformisation import discrete_equivalent

Bans = frozenset[tuple[int, int]]  # (point, pair): choices that a policy may not make
NO_BANS: Bans = frozenset()

_LARGE_COST = 20_000
_BYTES_PER_POINT = 400  # for some dozens of policies, and the work on a few


class Occupancy(NamedTuple):
    visits: Floats  # [points]
    totals: Floats  # [rewards]: each added up from the start. Accurate, but not proved.


class Priced(NamedTuple):
    """The best policy for a weighted sum of the rewards."""

    pairs: Indices  # [points]
    value: float  # the optimum from the start
    error_bound: float  # No policy's weighted sum exceeds `value` by more.


class _Rewards(NamedTuple):
    """The rewards of one stage's pairs, each [rewards, pairs]."""

    mean: Floats
    high: Floats  # A rounded, weighted sum of these is not below the exact one of the true rewards.


class ConstrainedProblem:
    """A model with a start, an objective and constraints.

    In continuous time, `mdp` and `objective` are the discrete equivalent, with the same pairs.
    """

    def __init__(
        self,
        mdp: MDP,
        objective: Objective,
        constraints: Sequence[Constraint],
        method: str = "auto",
    ) -> None:
        self._same = None if mdp.rates is None else discrete_equivalent(mdp, objective)
        if self._same is not None:
            mdp, objective = self._same.mdp, self._same.objective
        self.mdp, self.objective, self.constraints = mdp, objective, constraints
        self.floors = np.array([it.sign * it.limit for it in constraints])
        self.periods = objective.horizon or 1
        self.cost = self.periods * max(mdp.transition_count, len(mdp.pair_action))  # of one pass
        self.is_large = self.cost > _LARGE_COST
        self.solves = 0
        self.warm_starts = False  # Whether `occupancy` may trade some accuracy for speed.
        self._latest_visits: Floats | None = None
        self._method, self._start = method, start_of(mdp)
        needed = self.periods * len(mdp.states) * _BYTES_PER_POINT
        if objective.horizon and needed > available_memory():
            raise BellmarkError(
                f"Constraints over {self.periods:,} steps and {len(mdp.states):,} states need "
                f"about {needed / 1e9:,.1f} GB. Give a shorter horizon, a discount or an average."
            )
        self._rewards = {model: self._rewards_of(model) for model in stage_models(mdp)}
        largest = np.max([abs(it.mean).max(1, initial=0) for it in self._rewards.values()], 0)
        self.units: Floats = np.where(largest > 0, largest, 1.0)  # [rewards]: of one step

    def best_for(self, weights: Floats, tolerance: float, bans: Bans = NO_BANS) -> Priced:
        """Solve the unconstrained problem whose reward is this non-negative weighted sum."""
        self.solves += 1
        kept = self._kept_pairs(bans)
        model = self._with_rewards(lambda at: weights @ self._rewards[at].high, weights[0], kept)
        found = solve_within(model, self.objective, tolerance, self._method)
        pairs = np.empty((self.periods, len(self._start)), np.uint32)
        for time, row in enumerate(pairs):
            row[:] = (
                found.timeline.pairs(time) if isinstance(found, HorizonSolution) else found.pairs
            )
            if time in kept:
                row[row != NO_PAIR] = kept[time][row[row != NO_PAIR]]
        return Priced(pairs.ravel(), *self._from_start(found.values, found.error_bound))

    def occupancy(self, choices: SparsePolicy) -> Occupancy:
        """Return a policy's visits to each point and its totals, which may be infinite."""
        if self.objective.horizon is not None:
            return self._occupancy_by_time(choices)
        guess = self._latest_visits if self.warm_starts else None
        visits, endless = visits_of(self.mdp, choices, self._start, self.objective, guess)
        self._latest_visits = visits
        rewards, counts = (
            self._rewards[self.mdp].mean.take(choices.pairs, 1),
            np.diff(choices.first),
        )
        totals = rewards @ (np.repeat(visits, counts) * choices.weights)
        if endless is not None:
            totals[rewards[:, np.repeat(endless, counts)].any(axis=1)] = -np.inf
        # What is left of a total this small is the trace of the states that carry no weight.
        return Occupancy(visits, np.where(abs(totals) < 1e-80 * self.units, 0.0, totals))

    def proved_measure(
        self, choices: SparsePolicy, constraint: Constraint, tolerance: float
    ) -> tuple[float, float]:
        """Return a policy's total of a measure, and by how much it may truly be worse."""

        def lowest(model: MDP) -> Floats:
            amount, error = model.measures[constraint.measure]
            return constraint.sign * amount - _padding(amount, error)

        model = self._with_rewards(lowest, 0.0, {})
        policy = bind_by_time(model, self.objective, choices)
        found, bound = evaluate_within(policy, self.objective, tolerance)
        total, bound = self._from_start(found.values, bound)
        return constraint.sign * total + 0.0, bound

    def weighted_rewards(self, weights: Floats) -> Floats:
        """Return each pair's weighted sum of the rewards, in a model that does not vary in time."""
        return weights @ self._rewards[self.mdp].mean

    def pairs_at(self, point: int) -> range:
        time, state = divmod(point, len(self._start))
        return self.mdp.at(time).pairs_of(state)

    def _rewards_of(self, model: MDP) -> _Rewards:
        measures = [model.measures[it.measure] for it in self.constraints]
        signed = (it.sign * of.amount for it, of in zip(self.constraints, measures, strict=True))
        mean = np.array([model.pair_reward, *signed])
        high = mean + (len(mean) + 2) * EPSILON * abs(mean)
        high[0] += _padding(high[0], reward_errors(model))
        for row, measure in zip(high[1:], measures, strict=True):
            row += _padding(row, measure.error)
        return _Rewards(mean, high)

    def _from_start(self, values: Floats, error_bound: float) -> tuple[float, float]:
        if self._same is not None:
            error_bound = self._same.error_bound(error_bound, values)
        size = mean_over_start(self.mdp, abs(values))
        # NumPy sums pairwise, and the start's own probabilities are rounded too.
        rounding = 16 * math.log2(np.count_nonzero(self._start)) * EPSILON * size
        return mean_over_start(self.mdp, values), error_bound + rounding

    def _occupancy_by_time(self, choices: SparsePolicy) -> Occupancy:
        visits, totals = np.empty((self.periods, len(self._start))), np.zeros(len(self.units))
        now, weight = self._start, 1.0
        for time in range(self.periods):
            model, step = self.mdp.at(time), choices.part(time * len(now), (time + 1) * len(now))
            flows = np.repeat(now, np.diff(step.first)) * step.weights
            totals += weight * (self._rewards[model].mean[:, step.pairs] @ flows)
            visits[time], now = now, step_forward(model, step, now)
            weight *= self.objective.discount
        if self.mdp.final_reward is not None:
            totals[0] += weight * (now @ self.mdp.final_reward)
        return Occupancy(visits.ravel(), totals)

    def _kept_pairs(self, bans: Bans) -> dict[int, Integers]:
        """Return the pairs that are allowed, at each time that has a ban."""
        banned: dict[int, list[int]] = {}
        for point, pair in bans:
            banned.setdefault(point // len(self._start), []).append(pair)
        return {
            time: np.delete(np.arange(len(self.mdp.at(time).pair_action)), pairs)
            for time, pairs in banned.items()
        }

    def _with_rewards(
        self, rewards: Callable[[MDP], Floats], final_weight: float, kept: dict[int, Integers]
    ) -> MDP:
        """Return the model with other, exact rewards to maximise, and with only the kept pairs."""
        mdp, final = self.mdp, self.mdp.final_reward
        models = [with_pair_rewards(model, rewards(model)) for model in self._rewards]
        stages = mdp.stages
        schedule = np.zeros(self.periods, np.uint32) if stages is None else stages.schedule.copy()
        known = [np.zeros(len(mdp.states), np.uint32)] if stages is None else [*stages.known_from]
        for time, pairs in kept.items():
            models.append(_with_only(models[schedule[time]], pairs))
            known.append(known[schedule[time]])
            schedule[time] = len(models) - 1
        if stages is not None or (kept and self.objective.horizon):
            terminal = always_terminal(mdp)
            stages = Stages(
                models=tuple(models), schedule=schedule, known_from=tuple(known), terminal=terminal
            )
        final = None if final is None else final_weight * final
        return replace(models[int(schedule[0])], stages=stages, final_reward=final, start=mdp.start)


def _padding(amounts: Floats, errors: Floats | float) -> Floats:
    """Return how far to move amounts to be sure of passing their true values.

    Zeros stay, since the solver for a total takes a reward of 0 to be exact.
    """
    is_exact = (amounts == 0) | (errors == 0)
    return np.where(is_exact, 0.0, errors + EPSILON * (abs(amounts) + errors))


def _with_only(mdp: MDP, pairs: Integers) -> MDP:
    """Return a model from `with_pair_rewards` with only these pairs."""
    first_pair, reward = np.searchsorted(pairs, mdp.first_pair), mdp.pair_reward[pairs]
    mdp = replace(mdp, pair_action=frozen(mdp.pair_action[pairs]))
    if isinstance(mdp, PostDecisionMDP):
        shared = SharedRows.of(first_pair, mdp.shared.post_state[pairs], reward, mdp.shared.after)
        return replace(mdp, shared=shared, decision_reward=shared.reward)
    first_outcome, outcomes = outcomes_of(mdp.rows, pairs)
    columns = mdp.rows.next_state[outcomes], mdp.rows.probability[outcomes]
    return replace(mdp, rows=Rows.of(first_pair, first_outcome, *columns, reward))
