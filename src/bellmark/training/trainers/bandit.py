"""Bandit algorithms on a simulated bandit problem."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np

from bellmark.bandits.algorithms.base import BanditAlgorithm
from bellmark.bandits.policy import BanditPolicy
from bellmark.bandits.problem import BanditProblem
from bellmark.bandits.requests.policy import FeaturePolicy
from bellmark.bandits.requests.simulation import RequestSimulation
from bellmark.bandits.simulation import Simulation, initial_states
from bellmark.core.arrays import Floats
from bellmark.core.errors import BellmarkError
from bellmark.core.learning.snapshot import Arrays, Snapshot, restore_arrays
from bellmark.core.results.run import Run
from bellmark.training.hooks.progress import StepCounter
from bellmark.training.options import TrainOptions
from bellmark.training.trainer import Row, Trainer, snapshot_of
from bellmark.training.trainers.base import TrainerFactory

_NUMBERS_AT_ONCE = 10_000_000  # in the states of the runs that are simulated together
_REQUESTS_AT_ONCE = 500
_LEARNER = "learner."  # begins the name of each of its facts in a snapshot


class _ArmsTrainer(Trainer):
    """The score is the true mean reward of the greedy policy."""

    _family: str  # as stored in folders

    def __init__(
        self,
        problem: BanditProblem,
        config: BanditAlgorithm,
        seed: int,
        earlier: Run | None,
        resumes: bool,
    ) -> None:
        self._problem, self._config = problem, config
        self._shape = {"arms": tuple(problem.arms), "features": problem.features}
        self._start(seed)
        self._steps, self.row_step, self._regret_before_row = 0, 0, 0.0
        self._rewards, self._regrets = np.zeros((2, 1, 1))  # sums over the row
        if earlier is not None:
            self._restore(earlier)
            if not resumes:
                self._start_row()

    @property
    def steps(self) -> int:
        return self._steps

    def metrics(self) -> Row:
        pulls, regrets = self._steps - self.row_step, self._regrets.item()
        return {
            "step": self._steps,
            "mean_reward": self._rewards.item() / pulls,
            "regret": regrets / pulls,
            "total_regret": self._regret_before_row + regrets,
        }

    def evaluate(self) -> Row:
        row = self.metrics()
        self._start_row()
        return row

    def snapshot(self) -> Snapshot:
        row = self.row_step, self._regret_before_row, self._rewards.item(), self._regrets.item()
        facts, train_state = self._saved()
        return Snapshot(
            family=self._family,
            settings=self._config,
            train_state=train_state,
            metadata=self._shape | facts | {"row": row},
            row_step=self.row_step,
        )

    def mean_return(self, row: Row) -> float:
        return float(row["mean_reward"])  # An episode is one pull.

    def _start_row(self) -> None:
        self.row_step = self._steps
        self._regret_before_row += self._regrets.item()
        self._rewards[:] = self._regrets[:] = 0

    def _restore(self, earlier: Run) -> None:
        state = snapshot_of(earlier, self._family, "on a bandit problem")
        if any(state.metadata[name] != value for name, value in self._shape.items()):
            raise BellmarkError("A run can continue only with the same arms and features.")
        self._load(state.metadata, state.arrays())
        self._steps = earlier.steps
        self.row_step, self._regret_before_row, rewards, regrets = state.metadata["row"]
        self._rewards[:], self._regrets[:] = rewards, regrets

    @abstractmethod
    def _start(self, seed: int) -> None: ...

    @abstractmethod
    def _saved(self) -> tuple[dict[str, Any], Any]: ...

    @abstractmethod
    def _load(self, metadata: Mapping[str, Any], arrays: Arrays) -> None: ...


class BanditTrainer(_ArmsTrainer):
    """An update rule among all arms, in one compiled loop."""

    _family = "bandit"

    def advance(self, steps: int) -> None:
        pulls = self._simulation.advance(0, np.array([steps]), self._rewards, self._regrets)
        self._steps += pulls

    def policy(self) -> BanditPolicy:
        problem = self._problem
        return BanditPolicy(problem.arms, self._config, self._states.of_run(0, problem.features))

    def exact_score(self, row: Row) -> float:
        problem, policy = self._problem, self.policy()
        contexts: Any = problem.distributions.contexts if policy.needs_context else [None]
        arms = [problem.arms.index(policy(context)) for context in contexts]
        return float(problem.means[np.arange(len(problem.means)), arms].mean())

    def _start(self, seed: int) -> None:
        self._states = initial_states(self._problem, self._config, [seed])
        self._simulation = Simulation(self._problem, self._config, self._states)

    def _saved(self) -> tuple[dict[str, Any], Any]:
        return {}, self._states

    def _load(self, metadata: Mapping[str, Any], arrays: Arrays) -> None:
        self._states = restore_arrays(self._states, arrays, exact=True)
        self._simulation = Simulation(self._problem, self._config, self._states)


class RequestTrainer(_ArmsTrainer):
    """A live bandit's learner, for named features, offers and rankings."""

    _family = "bandit requests"

    def advance(self, steps: int) -> None:
        for _ in range(min(steps, _REQUESTS_AT_ONCE)):
            reward, regret = self._simulation.pull(self._steps)
            self._rewards += reward
            self._regrets += regret
            self._steps += 1

    def policy(self) -> FeaturePolicy:
        return self._simulation.policy()

    def exact_score(self, row: Row) -> float:
        return self._simulation.greedy_mean()

    def _start(self, seed: int) -> None:
        self._simulation = RequestSimulation(self._problem, self._config, seed)

    def _saved(self) -> tuple[dict[str, Any], Any]:
        facts, arrays = self._simulation.learner.saved()
        arrays["problem_stream"] = self._simulation.rng.copy()
        return {_LEARNER + name: value for name, value in facts.items()}, arrays

    def _load(self, metadata: Mapping[str, Any], arrays: Arrays) -> None:
        facts = {k.removeprefix(_LEARNER): v for k, v in metadata.items() if k.startswith(_LEARNER)}
        self._simulation.learner.load(facts, arrays)
        self._simulation.rng[:] = arrays["problem_stream"]


class BanditFactory(TrainerFactory):
    def __init__(self, problem: BanditProblem, options: TrainOptions) -> None:
        options.allow_only("A bandit problem")
        self._problem, self.options = problem, options

    def check(self, config: BanditAlgorithm) -> None:
        low, high = config.reward_range
        if (arm := self._problem.first_arm_outside(low, high)) is not None:
            raise BellmarkError(
                f"{config.name} needs rewards from {low:g} to {high:g}, but arm "
                f"{self._problem.arms[arm]!r} can pay outside that. Use gaussian-thompson."
            )

    def trainer(
        self, config: BanditAlgorithm, seed: int, earlier: Run | None, exits: ExitStack
    ) -> Trainer:
        kind = BanditTrainer if self._is_compiled(config) else RequestTrainer
        return kind(self._problem, config, seed, earlier, self.options.resumes)

    def curves(self, config: Any, seeds: Sequence[int], counter: StepCounter) -> dict[str, Floats]:
        """Simulate many seeds and evaluation points in each call, since a run may be very short."""
        if not self._is_compiled(config):
            return super().curves(config, seeds, counter)
        problem, eval_steps = self._problem, self.options.eval_steps
        size = _NUMBERS_AT_ONCE // (len(config.new_arm(problem.features)) * len(problem.arms)) + 1
        rewards, regrets = np.zeros((2, len(seeds), len(eval_steps)))
        for first in range(0, len(seeds), size):
            batch, step = slice(first, first + size), 0
            simulation = Simulation(problem, config, initial_states(problem, config, seeds[batch]))
            while step < eval_steps[-1]:
                pulls = simulation.advance(step, eval_steps, rewards[batch], regrets[batch])
                counter.add(pulls * len(seeds[batch]))
                step += pulls
        row_pulls, total_regret = np.diff(eval_steps, prepend=0), regrets.cumsum(axis=1)
        rewards /= row_pulls
        regrets /= row_pulls
        return {"mean_reward": rewards, "regret": regrets, "total_regret": total_regret}

    def _is_compiled(self, config: BanditAlgorithm) -> bool:
        return config.has_rule and self._problem.catalogue is None


def default_algorithm(problem: BanditProblem) -> str:
    distributions, catalogue = problem.distributions, problem.full_catalogue
    is_bernoulli = np.isin(distributions.payout, (0, 1)).all() and not distributions.noise.any()
    if catalogue.contexts or catalogue.features:
        return "logistic" if is_bernoulli else "linucb"
    if problem.features:
        return "linucb"
    return "thompson" if is_bernoulli else "gaussian-thompson"
