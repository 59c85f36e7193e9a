"""Starting a new tabular learner from the table of a trained one."""

from copy import deepcopy

import numpy as np

from bellmark.core.arrays import Integers
from bellmark.core.errors import BellmarkError
from bellmark.tabular.algorithms.base import Prediction, TabularAlgorithm, TabularPolicyGradient
from bellmark.tabular.learner import TabularLearner, TabularTask
from bellmark.tabular.states.growing_table import GrowingTable

# Counts set the step size and exploration. They are capped, so that a changed problem is learnt.
_MAX_VISITS = 1000.0


def copy_table(
    source: TabularTask,
    trained: TabularLearner,
    task: TabularTask,
    fresh: TabularLearner,
    owners: Integers,
) -> None:
    """Copy the estimates and their counts into a learner that has the same slots.

    `owners` numbers the state or the tile of each slot that is in use.
    """
    if (old_kind := _kind(source.config)) != (kind := _kind(task.config)):
        raise BellmarkError(
            f"The initial policy's table holds {old_kind}, but that of {task.config.name} holds "
            f"{kind}. Continue with an algorithm like {source.config.name}, or leave out initial."
        )
    old, table = trained.table, fresh.table
    offset, size = old.reward_offset[0], len(table.values)
    level = 0.0 if task.centre_rewards or source.discount == 1 else offset / (1 - source.discount)
    table.reward_offset[0] = offset * task.centre_rewards
    table.visits[:] = np.minimum(old.visits[:size], _MAX_VISITS)
    state_values = source.config.state_values(trained.rule)
    preferences = source.config.preferences(old, trained.rule)[:size]
    if state_values is None:
        table.values[:] = np.where(table.visits > 0, preferences + level, table.values)
    else:
        table.values[:] = preferences
        task.config.state_values(fresh.rule)[:] = state_values[:size] + level  # type: ignore[index]
    used = len(owners)  # A mask may make any of a state's pairs the first, which holds its count.
    table.state_visits[:used] = np.bincount(owners, table.visits[:used])[owners]
    task.config.start_from(table, fresh.rule)


def table_like(trained: GrowingTable, task: TabularTask, seed: int) -> GrowingTable:
    """Return a new table with the slots and the estimates of a trained one."""
    table = GrowingTable(task, deepcopy(trained.indexer), seed)
    table.size, table.learner = trained.size, task.start(seed, trained.size)
    copy_table(trained.task, trained.learner, task, table.learner, trained.indexer.owners())
    return table


def _kind(config: TabularAlgorithm) -> str:
    if isinstance(config, TabularPolicyGradient):
        return "action preferences"
    return "a given policy's values" if isinstance(config, Prediction) else "action values"
