"""Monte Carlo control and prediction (Sutton and Barto, 2018)."""

from typing import Literal, NamedTuple

from bellmark.core.arrays import Floats, Integers
from bellmark.core.learning.settings import Settings, setting
from bellmark.tabular.algorithms.base import OnPolicyControl, Prediction
from bellmark.tabular.components.episode_buffer import EpisodeBuffer, append_step
from bellmark.tabular.table import (
    AUTOMATIC,
    Allocator,
    Step,
    Table,
    add,
    current_value,
    next_value,
    read,
    step_size,
    td_error,
)


class MonteCarloRule(NamedTuple):
    every_visit: bool
    averaging: bool  # Use the sample mean of the returns.
    episode: EpisodeBuffer
    updates: Floats  # [slots]
    updated_at: Integers  # [pairs]: the step of the last update
    last_size: Floats  # [pairs]: the step size of that update

    def update(self, table: Table, step: Step) -> float:
        bootstrap = next_value(table, step)
        error = td_error(table, step, bootstrap)
        for time in range(append_step(self.episode, table, step, bootstrap)):
            pair = self.episode.pairs[time]
            revisited = self.updated_at[pair] == table.steps[0]
            if self.every_visit or not revisited:
                add(table, self.updates, pair, 1.0)
                count = read(table, self.updates, pair)
                size = 1 / count if self.averaging else step_size(table, count)
                if revisited and current_value(table, table.step_size) == AUTOMATIC:
                    # Weight an episode's returns equally, or the late, short ones would dominate.
                    size = self.last_size[pair] / (1 + self.last_size[pair])
                self.updated_at[pair], self.last_size[pair] = table.steps[0], size
                return_error = self.episode.returns[time] - read(table, table.values, pair)
                add(table, table.values, pair, size * return_error)
        return error


class _MonteCarloSettings(Settings):
    visits: Literal["first", "every"] = setting("first", "First-visit or every-visit Monte Carlo.")

    def start_from(self, table: Table, rule: MonteCarloRule) -> None:
        rule.updates[:] = table.visits

    def _rule(self, allocator: Allocator, averaging: bool) -> MonteCarloRule:
        every_visit = self.visits == "every"
        return MonteCarloRule(
            every_visit,
            averaging,
            EpisodeBuffer.empty(allocator),
            allocator.zeros(),
            allocator.indices(),
            allocator.zeros(),
        )


class MonteCarlo(_MonteCarloSettings, OnPolicyControl, name="monte-carlo"):
    """On-policy control that updates action values from complete returns after each episode."""

    stores_steps = True

    def update_rule(self, allocator: Allocator) -> MonteCarloRule:
        # Returns from earlier, worse policies should lose their weight.
        return self._rule(allocator, averaging=False)


class MonteCarloPrediction(_MonteCarloSettings, Prediction, name="monte-carlo-prediction"):
    """Estimate a given policy's state values by the mean of the returns from each state."""

    stores_steps = True
    can_centre_rewards = False  # A sample mean would never forget the early offsets.

    def update_rule(self, allocator: Allocator) -> MonteCarloRule:
        return self._rule(allocator, averaging=self.step_size is None)
