"""Double Q-learning (van Hasselt, 2010)."""

from typing import NamedTuple

from bellmark.core.arrays import Floats
from bellmark.core.seeds import uniform
from bellmark.tabular.algorithms.base import Control
from bellmark.tabular.table import (
    Allocator,
    Step,
    Table,
    add,
    pair_range,
    read,
    step_size,
    td_target,
)


class DoubleQLearningRule(NamedTuple):
    first_values: Floats  # `table.values` is the mean of these two.
    second_values: Floats

    def update(self, table: Table, step: Step) -> float:
        update_first = uniform(table.rng) < 0.5
        updated, evaluator = (
            (self.first_values, self.second_values)
            if update_first
            else (self.second_values, self.first_values)
        )
        best, stop = pair_range(table, step.next_state)
        for pair in range(best + 1, stop):
            best = pair if read(table, updated, pair) > read(table, updated, best) else best
        bootstrap = read(table, evaluator, best) if best < stop else 0.0
        error = td_target(table, step.reward, bootstrap) - read(table, updated, step.pair)
        change = step_size(table, read(table, table.visits, step.pair) / 2) * error
        add(table, updated, step.pair, change)
        add(table, table.values, step.pair, change / 2)
        return error


class DoubleQLearning(Control, name="double-q-learning"):
    """Avoid maximisation bias: one table selects the next action, and another evaluates it."""

    def update_rule(self, allocator: Allocator) -> DoubleQLearningRule:
        return DoubleQLearningRule(allocator.initial_values(), allocator.initial_values())

    def start_from(self, table: Table, rule: DoubleQLearningRule) -> None:
        rule.first_values[:] = rule.second_values[:] = table.values
