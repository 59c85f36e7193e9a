"""The data of a plot: a model, a number for each state and optionally a policy."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bellmark.core.arrays import Bools, Floats, Indices, Integers
from bellmark.core.mdp import MDP
from bellmark.core.outcomes import Outcomes
from bellmark.core.results.estimates import TableEstimates
from bellmark.core.results.run import Run
from bellmark.core.results.solution import Solution
from bellmark.core.results.valuation import Valuation
from bellmark.core.rows import NO_PAIR
from bellmark.core.table_policy import NO_ACTION, TablePolicy
from bellmark.core.trees.rule import Rule
from bellmark.exact.constrained.results import ConstrainedSolution
from bellmark.exact.evaluation.result import ExactEvaluation, evaluate_exactly
from bellmark.exact.horizon.results import HorizonSolution
from bellmark.models.policies.forms import choices_of
from bellmark.plotting.mdp.layout import GridLayout, find_grid
from bellmark.plotting.mdp.slices import At, Slice, slice_states
from bellmark.plotting.style import label_text, short_number


@dataclass(frozen=True, eq=False)
class PlotData:
    mdp: MDP
    title: str
    values: Floats  # [states], in the user's rewards or costs
    value_name: str
    weights: Floats | None = None  # [pairs]: the probability that the policy takes each
    is_stationary: bool = True  # The policy ignores the time, so a route can be drawn.
    at: At | None = None

    @cached_property
    def grid(self) -> GridLayout | None:
        return find_grid(self.mdp)

    @cached_property
    def shown(self) -> Slice:
        return slice_states(self.mdp, self.at)

    @cached_property
    def choices(self) -> Integers:
        """[states]: the policy's most probable action, or NO_ACTION."""
        choices = np.full(len(self.values), NO_ACTION)
        if self.weights is not None:
            pairs = best_pairs(self.mdp, self.weights)
            acting = np.flatnonzero(pairs != NO_PAIR)
            acting = acting[self.weights[pairs[acting]] > 0]
            choices[acting] = self.mdp.pair_action[pairs[acting]]
        return choices

    @cached_property
    def is_terminal(self) -> Bools:
        """Mark the terminal states, but not those that are only unreachable at this time."""
        return self.mdp.is_terminal & ~(np.isnan(self.values) & (not self.is_stationary))

    @property
    def is_stochastic(self) -> bool:
        return self.weights is not None and bool(((self.weights > 0) & (self.weights < 1)).any())

    def taken(self, state: int) -> dict[int, float]:
        """Return the probability of each pair that the policy takes in a state."""
        weights = self.weights
        if weights is None:
            return {}
        return {pair: weights[pair] for pair in self.mdp.pairs_of(state) if weights[pair] > 0}


def plot_data(result: Any, time: int | None) -> PlotData | None:
    """Return the plot data of a result, or None if it has no states to draw."""
    if isinstance(result, MDP):
        return _model_data(result)
    if isinstance(result, Solution):
        at_time = result.at(time or 0) if isinstance(result, HorizonSolution) else result
        weights = solution_weights(at_time)
        subject = "Estimated policy" if result.mdp.is_estimated else "Optimal policy"
        if isinstance(result, ConstrainedSolution):
            subject = f"Best with {label_text(' and '.join(map(str, result.constraints)))}"
        return _valuation_data(at_time, subject, weights, time or 0)
    if isinstance(result, ExactEvaluation):
        weights = result.choices.over_pairs(len(result.mdp.pair_action))
        return _valuation_data(result, "Given policy", weights)
    if isinstance(result, Rule):
        evaluation = evaluate_exactly(result.mdp, result.objective, result)
        weights = weights_of(result.mdp, result.pairs())
        return _valuation_data(evaluation, "Rule", weights)
    if isinstance(result, Run) and isinstance(result.policy, TablePolicy):
        return _run_data(result)
    return None


def _model_data(mdp: MDP) -> PlotData:
    """Use each state's best immediate reward as its value."""
    best = best_pairs(mdp, mdp.pair_reward)
    acting = best != NO_PAIR
    values = np.full(len(best), np.nan)
    values[acting] = mdp.sign * mdp.pair_reward[best[acting]]
    title = f"A model of {len(mdp.states):,} state{'s' * (len(mdp.states) > 1)}"
    return PlotData(
        mdp, title, values, "lowest immediate cost" if mdp.minimize else "highest immediate reward"
    )


def _run_data(run: Run) -> PlotData | None:
    if not isinstance(run.estimates, TableEstimates) or run.objective is None:
        return None
    mdp = run.estimates.mdp
    values = np.array([run.value(state) for state in mdp.states])
    weights = choices_of(mdp, run.policy).over_pairs(len(mdp.pair_action))
    learnt = Valuation(mdp=mdp, objective=run.objective, values=values)
    return _valuation_data(learnt, f"Learnt by {run.algorithm.name}", weights)


def _valuation_data(result: Valuation, subject: str, weights: Floats, time: int = 0) -> PlotData:
    mdp, values, title = result.mdp, result.values, f"{subject}, {result.objective}"
    word = "cost" if mdp.minimize else "reward"
    title = title.replace("total", f"total {word}")
    if result.biases is not None:
        if np.ptp(values) > 1e-4 * np.abs(values).max() + 1e-9:
            return PlotData(mdp, title, values, f"average {word}", weights)
        # The gain is the same in every state, so show the bias.
        title = f"{subject}, average {word} {short_number(values[0])}"
        return PlotData(mdp, title, result.biases, "bias", weights)
    is_stationary = result.objective.horizon is None
    title = title if is_stationary else f"{title}, at time {time:,}"
    return PlotData(
        mdp, title, values, "cost to go" if mdp.minimize else "value", weights, is_stationary
    )


def next_state_probabilities(mdp: MDP, taken: dict[int, float]) -> dict[int, float]:
    """Return the probability of each next state, given the probability of each pair."""
    outcomes = Outcomes.of(mdp)
    rows = outcomes.stored
    probabilities: dict[int, float] = {}
    for pair, weight in taken.items():
        row = outcomes.rows_of(pair)
        for outcome in range(rows.first_outcome[row], rows.first_outcome[row + 1]):
            state = int(rows.next_state[outcome])
            probabilities[state] = (
                probabilities.get(state, 0.0) + weight * rows.probability[outcome]
            )
    return probabilities


def best_pairs(mdp: MDP, scores: Floats) -> Indices:
    """Return each state's first pair of highest score, or NO_PAIR."""
    acting = ~mdp.is_terminal
    first = mdp.first_pair[:-1][acting]
    highest = np.repeat(np.fmax.reduceat(scores, first), np.diff(mdp.first_pair)[acting])
    candidates = np.where(scores == highest, np.arange(len(scores), dtype=np.uint32), NO_PAIR)
    pairs = np.full(len(acting), NO_PAIR)
    pairs[acting] = np.minimum.reduceat(candidates, first)
    return pairs


def solution_weights(solution: Solution) -> Floats:
    """Return the probability of each pair, or 0 in a state that has no decision at this time."""
    mdp, is_decided = solution.mdp, solution.pairs != NO_PAIR
    weights = solution.choices.over_pairs(len(mdp.pair_action))
    return np.where(np.repeat(is_decided, np.diff(mdp.first_pair)), weights, 0.0)


def weights_of(mdp: MDP, pairs: Indices) -> Floats:
    weights = np.zeros(len(mdp.pair_action))
    weights[pairs[pairs != NO_PAIR]] = 1
    return weights
