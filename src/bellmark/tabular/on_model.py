"""Learning from samples of an MDP."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bellmark.core.arrays import Floats, Indices
from bellmark.core.errors import BellmarkError
from bellmark.core.jit import compiled
from bellmark.core.labels import Label
from bellmark.core.mdp import MDP
from bellmark.core.rows import NO_PAIR
from bellmark.tabular.learner import Learner, Task
from bellmark.tabular.training import Tally
from bellmark.tabular.world import Journey, World, wander


@dataclass(eq=False)
class ModelTraining:
    """A learner in a model's world. It is told which actions are legal, and nothing more."""

    mdp: MDP
    world: World
    task: Task
    learner: Learner
    journey: Journey
    room: int = 0  # for the rule's entries

    @classmethod
    def start(cls, mdp: MDP, world: World, task: Task, seed: int) -> "ModelTraining":
        learner = task.start(seed, max(len(mdp.states), len(mdp.pair_action)))
        learner.table.first_pair[: len(mdp.states) + 1] = mdp.rows.first_pair
        return cls(mdp, world, task, learner, Journey.start(seed))

    def moved_to(self, mdp: MDP, world: World) -> "ModelTraining":
        """Return a copy that carries on from this very step, in a world that may have changed."""
        old = self.mdp
        if not (
            (mdp.states, mdp.actions, mdp.minimize) == (old.states, old.actions, old.minimize)
            and np.array_equal(mdp.rows.first_pair, old.rows.first_pair)
            and np.array_equal(mdp.pair_action, old.pair_action)
        ):
            raise BellmarkError(
                "A run can carry on only in a problem with the same states and legal actions. "
                "Its probabilities, rewards and start may differ."
            )
        learner, journey = deepcopy((self.learner, self.journey))
        return ModelTraining(mdp, world, self.task, learner, journey, self.room)

    def walk(self, steps: int) -> None:
        table = self.learner.table
        if self.task.config.remembers and table.entries[0] + steps > self.room:
            self.room = 2 * (int(table.entries[0]) + steps)
            self.learner = self.task.copied(self.learner, len(table.values), self.room)
        wander(self.world, self.journey, self.learner, self.task.excursions, steps)

    def tally(self) -> Tally:
        earned, current = (self.task.sign * self.journey.earned).tolist()
        episodes, counted = self.journey.counts.tolist()
        return Tally(int(self.learner.table.steps[0]), episodes, counted, earned, current)

    def greedy_pairs(self) -> Indices:
        table, pairs = self.learner.table, np.empty(len(self.mdp.states), np.uint32)
        preferences = self.task.config.preferences(table, self.learner.rule)
        _find_greedy(table.first_pair, preferences, table.visits, pairs)
        return pairs

    def state_values(self) -> Floats:
        """Return the learnt value of each state, in the user's rewards or costs."""
        table, config = self.learner.table, self.task.config
        acting = ~self.mdp.is_terminal
        estimates = config.state_values(self.learner.rule)
        if estimates is None:
            estimates = config.preferences(table, self.learner.rule)[self.greedy_pairs()[acting]]
        else:
            estimates = estimates[self.mdp.rows.first_pair[:-1][acting]]
        values = np.zeros(len(acting))
        values[acting] = self.task.to_user(self.learner, estimates)
        return values


@dataclass(frozen=True)
class ModelEstimates:
    """A finished training's values, by the labels of the problem that the user gave."""

    training: ModelTraining
    mdp: MDP
    position: Callable[..., int]  # From a state, and any time, to the training's state.

    def q(self, state: Label, **when: Any) -> dict[Label, float]:
        sampled, task, learner = self.training.mdp, self.training.task, self.training.learner
        pairs = sampled.pairs_of(self.position(state, **when))
        values = task.to_user(learner, task.action_values(learner)[pairs.start : pairs.stop])
        actions = [sampled.actions[sampled.pair_action[pair]] for pair in pairs]
        return dict(zip(actions, values.tolist(), strict=True))

    def value(self, state: Label, **when: Any) -> float:
        return float(self.values[self.position(state, **when)])

    @cached_property
    def values(self) -> Floats:
        return self.training.state_values()


@compiled
def _find_greedy(first_pair: Indices, values: Floats, visits: Floats, pairs: Indices) -> None:
    """Find each state's best tried pair, or else its first. An untried value means nothing."""
    for state in range(len(pairs)):
        first, stop = first_pair[state], first_pair[state + 1]
        pairs[state], best = first if first < stop else NO_PAIR, -np.inf
        for pair in range(first, stop):
            if visits[pair] > 0 and values[pair] > best:
                pairs[state], best = pair, values[pair]
