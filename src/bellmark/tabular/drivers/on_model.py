"""Learning from samples of an MDP."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bellmark.core.arrays import Floats, Indices
from bellmark.core.learning.snapshot import Arrays, require, restore_arrays
from bellmark.core.learning.stored_names import stored_fields
from bellmark.core.mdp import MDP
from bellmark.core.rows import NO_PAIR
from bellmark.jit.decorators import compiled
from bellmark.tabular.algorithms.base import Prediction, TabularPolicyGradient
from bellmark.tabular.drivers.base import TrainingTotals
from bellmark.tabular.drivers.sampler import Sampler, SamplerState, run_steps
from bellmark.tabular.learner import TabularLearner, TabularTask
from bellmark.tabular.table import NONE
from bellmark.tabular.validation import validate_learner


@dataclass(eq=False)
class ModelTraining:
    """A learner that samples an MDP. Of the model it sees only which actions are legal."""

    mdp: MDP
    sampler: Sampler
    task: TabularTask
    learner: TabularLearner
    progress: SamplerState
    capacity: int = 0  # the number of entries allocated for the update rule

    @classmethod
    def start(cls, mdp: MDP, sampler: Sampler, task: TabularTask, seed: int) -> "ModelTraining":
        learner = task.start(seed, max(len(mdp.states), len(mdp.pair_action)))
        learner.table.first_pair[: len(mdp.states) + 1] = mdp.first_pair
        return cls(mdp, sampler, task, learner, SamplerState.start(seed))

    @classmethod
    def restored(
        cls, mdp: MDP, sampler: Sampler, task: TabularTask, capacity: int, arrays: Arrays
    ) -> "ModelTraining":
        """Resume exactly from saved arrays, in an MDP whose dynamics may have changed."""
        learner = task.start(0, max(len(mdp.states), len(mdp.pair_action)), capacity)
        learner = restore_arrays(learner, arrays, exact=True)
        progress = restore_arrays(SamplerState.start(0), arrays, "journey", exact=True)
        first, (state, pair) = learner.table.first_pair, progress.position[:2].tolist()
        require(np.array_equal(first[: len(mdp.states) + 1], mdp.first_pair), "table and model")
        validate_learner(
            learner, len(mdp.states), capacity, None if pair == NONE else (state, pair)
        )
        return cls(mdp, sampler, task, learner, progress, capacity)

    @property
    def train_state(self) -> dict[str, Any]:
        return stored_fields(TabularLearner, self.learner._asdict()) | {"journey": self.progress}

    def run(self, steps: int) -> None:
        table = self.learner.table
        if self.task.config.stores_steps and table.entries[0] + steps > self.capacity:
            self.capacity = 2 * (int(table.entries[0]) + steps)
            self.learner = self.task.resize(self.learner, len(table.values), self.capacity)
        run_steps(self.sampler, self.progress, self.learner, self.task.exploring_starts, steps)

    def totals(self) -> TrainingTotals:
        earned, current = (self.task.sign * self.progress.earned).tolist()
        episodes, counted = self.progress.counts.tolist()
        return TrainingTotals(int(self.learner.table.steps[0]), episodes, counted, earned, current)

    def greedy_pairs(self) -> Indices:
        table, pairs = self.learner.table, np.empty(len(self.mdp.states), np.uint32)
        preferences = self.task.config.preferences(table, self.learner.rule)
        _find_greedy(table.first_pair, preferences, table.visits, pairs)
        return pairs

    def logits(self) -> Floats | None:
        """Return each pair's preference, if the algorithm learns a softmax policy."""
        is_softmax = isinstance(self.task.config, TabularPolicyGradient)
        return self.learner.table.values[: len(self.mdp.pair_action)] if is_softmax else None

    def state_values(self) -> Floats:
        """Return the learnt value of each state, in the user's rewards or costs."""
        table, config = self.learner.table, self.task.config
        nonterminal = ~self.mdp.is_terminal
        estimates = config.state_values(self.learner.rule)
        if estimates is None:
            estimates = config.preferences(table, self.learner.rule)[
                self.greedy_pairs()[nonterminal]
            ]
        else:
            estimates = estimates[self.mdp.first_pair[:-1][nonterminal]]
        values = np.zeros(len(nonterminal))
        values[nonterminal] = self.task.to_user(self.learner, estimates)
        return values

    def tables(self) -> tuple[Floats, Floats | None]:
        """Return the values of the states and, if they are learnt, of the pairs."""
        task, learner = self.task, self.learner
        if (
            isinstance(task.config, Prediction)
            or task.config.state_values(learner.rule) is not None
        ):
            return self.state_values(), None
        values = task.action_values(learner)[: len(self.mdp.pair_action)]
        return self.state_values(), task.to_user(learner, values)


@compiled
def _find_greedy(first_pair: Indices, values: Floats, visits: Floats, pairs: Indices) -> None:
    """Find each state's best tried pair, or else its first. An untried value means nothing."""
    for state in range(len(pairs)):
        first, stop = first_pair[state], first_pair[state + 1]
        pairs[state], best = first if first < stop else NO_PAIR, -np.inf
        for pair in range(first, stop):
            if visits[pair] > 0 and values[pair] > best:
                pairs[state], best = pair, values[pair]
