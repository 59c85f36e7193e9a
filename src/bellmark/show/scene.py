"""What the pictures draw: a model, a number for each state and perhaps a policy."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bellmark.core.arrays import Floats, Indices, Integers
from bellmark.core.mdp import MDP
from bellmark.core.policy import NO_ACTION
from bellmark.core.rows import NO_PAIR
from bellmark.core.solution import Valuation
from bellmark.show.layout import Grid, find_grid
from bellmark.show.parts import Part, state_parts
from bellmark.show.style import short


@dataclass(frozen=True, eq=False)
class Scene:
    mdp: MDP
    title: str
    values: Floats  # [states], in the user's rewards or costs
    value_name: str
    weights: Floats | None = None  # [pairs]: the chance that the policy takes each

    @classmethod
    def of_model(cls, mdp: MDP) -> "Scene":
        """Show what each state's best action pays at once."""
        best = best_pairs(mdp, mdp.rows.reward)
        acting = best != NO_PAIR
        values = np.full(len(best), np.nan)
        values[acting] = mdp.sign * mdp.rows.reward[best[acting]]
        title = f"A model of {len(mdp.states):,} states"
        return cls(mdp, title, values, "least cost of a step" if mdp.minimize else "best reward")

    @classmethod
    def of_result(cls, result: Valuation, subject: str, weights: Floats) -> "Scene":
        mdp, title = result.mdp, f"{subject}, {result.objective}"
        gains = result.values
        if result.biases is not None and np.allclose(gains, gains[0], rtol=1e-4, atol=1e-5):
            # One gain for all says nothing about the states, so show how they differ.
            title = f"{subject}, average {'cost' if mdp.minimize else 'reward'} {short(gains[0])}"
            return cls(mdp, title, result.biases, "bias", weights)
        return cls(mdp, title, result.values, "cost to go" if mdp.minimize else "value", weights)

    @cached_property
    def grid(self) -> Grid | None:
        return find_grid(self.mdp)

    @cached_property
    def parts(self) -> list[Part]:
        return state_parts(self.mdp)

    @cached_property
    def choices(self) -> Integers:
        """[states]: the policy's likeliest action, or NO_ACTION."""
        choices = np.full(len(self.values), NO_ACTION)
        if self.weights is not None:
            pairs = best_pairs(self.mdp, self.weights)
            acting = np.flatnonzero(pairs != NO_PAIR)
            acting = acting[self.weights[pairs[acting]] > 0]
            choices[acting] = self.mdp.pair_action[pairs[acting]]
        return choices

    @property
    def is_random(self) -> bool:
        return self.weights is not None and bool(((self.weights > 0) & (self.weights < 1)).any())

    def taken(self, state: int) -> dict[int, float]:
        """Return the chance of each pair that the policy takes in a state."""
        weights = self.weights
        if weights is None:
            return {}
        return {pair: weights[pair] for pair in self.mdp.pairs_of(state) if weights[pair] > 0}


def next_chances(mdp: MDP, taken: dict[int, float]) -> dict[int, float]:
    """Return the chance of each next state, given the chance of taking each pair."""
    rows = mdp.rows
    chances: dict[int, float] = {}
    for pair, weight in taken.items():
        for outcome in range(rows.first_outcome[pair], rows.first_outcome[pair + 1]):
            state = int(rows.next_state[outcome])
            chances[state] = chances.get(state, 0.0) + weight * rows.probability[outcome]
    return chances


def best_pairs(mdp: MDP, scores: Floats) -> Indices:
    """Return each state's first pair of highest score, or NO_PAIR."""
    acting = ~mdp.is_terminal
    first = mdp.rows.first_pair[:-1][acting]
    highest = np.repeat(np.fmax.reduceat(scores, first), np.diff(mdp.rows.first_pair)[acting])
    candidates = np.where(scores == highest, np.arange(len(scores), dtype=np.uint32), NO_PAIR)
    pairs = np.full(len(acting), NO_PAIR)
    pairs[acting] = np.minimum.reduceat(candidates, first)
    return pairs


def weights_of(mdp: MDP, pairs: Indices) -> Floats:
    weights = np.zeros(len(mdp.pair_action))
    weights[pairs[pairs != NO_PAIR]] = 1
    return weights
