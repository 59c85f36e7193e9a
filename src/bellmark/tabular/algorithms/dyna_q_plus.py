"""Dyna-Q+ (Sutton, 1990)."""

from typing import Any, NamedTuple

import numpy as np

from bellmark.core.arrays import Floats
from bellmark.core.learning.settings import setting
from bellmark.core.seeds import below
from bellmark.tabular.algorithms.base import Planning
from bellmark.tabular.components.learnt_model import (
    LearntModel,
    planning_update,
    register_pair,
    update_model,
)
from bellmark.tabular.table import (
    Allocator,
    Step,
    Table,
    add,
    apply_update,
    max_value,
    pair_range,
    pair_step_size,
    read,
    td_error,
    td_target,
)


class DynaQPlusRule(NamedTuple):
    planning_steps: int
    staleness_bonus: float
    model: LearntModel
    tried_at: Floats  # [pairs]: the step of the last try
    largest_reward: Floats  # [1]
    bonus_free_values: Floats  # [slots]: the values that the learnt policy uses

    def update(self, table: Table, step: Step) -> float:
        model, now = self.model, table.steps[0] + 1
        bootstrap = max_value(table, table.values, step.next_state)
        apply_update(table, step.pair, td_error(table, step, bootstrap))
        target = td_target(
            table, step.reward, max_value(table, self.bonus_free_values, step.next_state)
        )
        error = target - read(table, self.bonus_free_values, step.pair)
        add(table, self.bonus_free_values, step.pair, pair_step_size(table, step.pair) * error)

        update_model(model, table, step)
        first, stop = pair_range(table, step.state)
        for pair in range(first, stop):
            register_pair(model, step.state, pair)
        self.tried_at[step.pair] = now
        self.largest_reward[0] = max(self.largest_reward[0], abs(step.reward))
        weight = self.staleness_bonus * self.largest_reward[0]
        for _ in range(self.planning_steps):
            pair = model.known[below(table.rng, model.known_count[0])]
            planning_update(
                model, table, table.values, pair, weight * np.sqrt(now - self.tried_at[pair])
            )
            if model.tries[pair] > 0:
                planning_update(model, table, self.bonus_free_values, pair, 0.0)
        return error


class DynaQPlus(Planning, name="dyna-q-plus"):
    """Dyna-Q with an exploration bonus for actions not tried lately, for problems that change."""

    staleness_bonus: float = setting(
        0.001,
        "Kappa: the bonus is kappa * sqrt(steps since the last try) * the largest reward seen.",
        at_least=0,
    )

    def update_rule(self, allocator: Allocator) -> DynaQPlusRule:
        return DynaQPlusRule(
            self.planning_steps,
            self.staleness_bonus,
            LearntModel.empty(allocator),
            tried_at=allocator.zeros(),
            largest_reward=np.zeros(1),
            bonus_free_values=allocator.initial_values(),
        )

    def start_from(self, table: Table, rule: DynaQPlusRule) -> None:
        rule.bonus_free_values[:] = table.values

    def preferences(self, table: Table, rule: Any) -> Floats:
        return rule.bonus_free_values  # type: ignore[no-any-return]
