"""What the tabular trainers for MDPs and for environments have in common."""

from bellmark.core.errors import BellmarkError
from bellmark.core.learning.registry import built_in_algorithms
from bellmark.tabular.algorithms.base import Prediction, TabularAlgorithm
from bellmark.tabular.drivers.base import TabularDriver, TrainingTotals
from bellmark.training.options import TrainOptions
from bellmark.training.trainer import Row, Trainer
from bellmark.training.trainers.base import ChunkSize, mean_or_nan


class TabularTrainer(Trainer):
    def __init__(self, driver: TabularDriver, row_start: TrainingTotals) -> None:
        self._driver, self._chunk = driver, ChunkSize()
        self._row_start, self.row_step = row_start, row_start.steps
        self._steps = driver.totals().steps

    @property
    def steps(self) -> int:
        return self._steps

    def advance(self, steps: int) -> None:
        with self._chunk.timed(steps) as size:
            self._driver.run(size)
        self._steps += size

    def metrics(self) -> Row:
        """Return the rewards earned in training, exploration included."""
        steps, episodes, counted, earned, current = self._driver.totals()
        _, old_episodes, old_counted, old_earned, old_current = self._row_start
        rewards = (earned + current) - (old_earned + old_current)
        return {
            "step": steps,
            "episodes": episodes,
            "mean_reward": mean_or_nan(rewards, counted - old_counted),
            "mean_return": mean_or_nan(earned - old_earned, episodes - old_episodes),
        }

    def evaluate(self) -> Row:
        row = self.metrics()
        self._row_start, self.row_step = self._driver.totals(), self._steps
        return row


def check_policy_option(config: TabularAlgorithm, options: TrainOptions, has_choices: bool) -> None:
    """A prediction algorithm needs `policy=`, and a control algorithm takes none."""
    if options.policy is not None and not isinstance(config, Prediction):
        names = [it.name for it in built_in_algorithms("tabular") if issubclass(it, Prediction)]
        raise BellmarkError(
            f"{config.name} finds a policy of its own, so it takes none. "
            f"To learn the values of yours, use {', '.join(names)}."
        )
    if options.scoring is not None and isinstance(config, Prediction):
        raise BellmarkError(
            f"{config.name} learns a policy's values, which differ for each discount, so their "
            "errors cannot be compared. Leave the discount out of the grid."
        )
    if options.policy is None and isinstance(config, Prediction) and has_choices:
        raise BellmarkError(
            f"{config.name} learns the values of a given policy, and this problem has choices. "
            "Pass policy=, or --policy on the command line."
        )
