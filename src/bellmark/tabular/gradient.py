"""A softmax policy that climbs its gradient, with a critic as its baseline."""

from typing import Any, NamedTuple

import numpy as np

from bellmark.core.arrays import Floats
from bellmark.core.jit import inlined
from bellmark.core.schedule import Schedule
from bellmark.core.settings import setting
from bellmark.tabular.config import Room, Tabular
from bellmark.tabular.exploration import weigh
from bellmark.tabular.table import (
    AUTOMATIC,
    Ramp,
    Table,
    add,
    level,
    pairs_of,
    read,
    step_size,
)

_SPREAD_MEMORY = 100.0  # visits
_NORMALISED_STEP = 0.02


class Critic(NamedTuple):
    """Each array holds a number for a state at the state's first pair."""

    policy_step_size: Ramp
    values: Floats
    updates: Floats
    spreads: Floats  # the recent mean size of the state's errors


class PolicyGradient(Tabular):
    """A learner whose table holds preferences. `step_size` and `initial_value` are its critic's."""

    policy_step_size: float | Schedule | None = setting(
        None,
        "How far preferences move for each unit of error. By default it suits the errors' size.",
        above=0,
    )
    exploration_rate: float | Schedule | None = setting(
        None,
        "The chance of a random action. By default it falls with the visits.",
        at_least=0,
        at_most=1,
    )

    curiosity = 1.0

    def critic(self, room: Room) -> Critic:
        policy_step_size = Ramp.of(self.policy_step_size or AUTOMATIC)
        return Critic(policy_step_size, room.values(), room.zeros(), room.zeros())

    def exploration(self) -> tuple[float | Schedule, float, float]:
        return AUTOMATIC if self.exploration_rate is None else self.exploration_rate, 1.0, 0.0

    def state_values(self, rule: Any) -> Floats:
        return rule.critic.values  # type: ignore[no-any-return]


@inlined
def state_value(critic: Critic, table: Table, state: int) -> float:
    first, stop = pairs_of(table, state)
    return read(table, critic.values, first) if first < stop else 0.0


@inlined
def climb(critic: Critic, table: Table, state: int, pair: int, target: float) -> float:
    """Move the critic toward a target and the policy by the critic's error, which is returned."""
    first, stop = pairs_of(table, state)
    error = target - read(table, critic.values, first)
    add(table, critic.updates, first, 1.0)
    updates = read(table, critic.updates, first)
    add(table, critic.values, first, step_size(table, updates) * error)

    size = level(table, critic.policy_step_size)
    if size == AUTOMATIC:
        change = (abs(error) - read(table, critic.spreads, first)) / min(updates, _SPREAD_MEMORY)
        add(table, critic.spreads, first, change)
        spread = read(table, critic.spreads, first)
        size = _NORMALISED_STEP / spread if spread > np.finfo(np.float64).tiny else 0.0
    weigh(table, state)
    for other in range(first, stop):
        add(table, table.values, other, size * error * ((other == pair) - table.chances[other]))
    return error
