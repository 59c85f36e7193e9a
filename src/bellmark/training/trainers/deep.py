"""What the deep trainers for MDPs and for environments have in common."""

import logging
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from bellmark.core.errors import BellmarkError
from bellmark.core.learning.snapshot import Arrays, Snapshot, named_arrays
from bellmark.core.objective import Objective
from bellmark.core.results.run import DEFAULT_DISCOUNT, Columns, Run
from bellmark.deep.algorithms.base import Deep, DeepLearner
from bellmark.deep.diagnostics import read_means
from bellmark.deep.drivers.base import Driver
from bellmark.deep.networks.architectures import check_network
from bellmark.deep.policy import NetworkPolicy
from bellmark.deep.task import DeepTask
from bellmark.envs.matching import is_same_space
from bellmark.training.hooks.progress import ProgressHook, StepCounter
from bellmark.training.options import TrainOptions
from bellmark.training.runner import Runner, columns_of
from bellmark.training.trainer import Row, Trainer, snapshot_of, warn_episode_restarted
from bellmark.training.trainers.base import ChunkSize, TrainerFactory, mean_or_nan

_STORED_FAMILY = "network"


class DeepTrainer(Trainer):
    """Trains in whole iterations. With several seeds, it provides only rows."""

    def __init__(self, driver: Driver, seeds: list[int], objective: Objective) -> None:
        self.driver, self._seeds, self.objective = driver, seeds, objective
        self.run_count = len(driver.episode_totals())
        self.row_step, self._episodes_before_row = 0, 0
        self._chunk = ChunkSize(first=1, growth=2, long_seconds=0.4, largest=2**30)
        self._policies: list[NetworkPolicy] = []  # for the current iteration, once computed

    def continue_from(self, earlier: Run, resumes: bool) -> None:
        if not resumes:
            self.driver.episode_totals(clear=True)
            self.row_step = earlier.steps
            self._episodes_before_row = int(earlier.columns.get("episodes", [0])[-1])
            return
        if not self.driver.set_env_state(earlier.state.metadata["place"]):
            warn_episode_restarted(earlier.steps)
        self.row_step = earlier.state.row_step
        self._episodes_before_row = earlier.state.metadata["episodes"]
        # Older folders lack these, and a user's class may have changed its list.
        names, means = earlier.state.metadata.get("diagnostics", (None, ()))
        if names == self.driver.learner.diagnostics:
            self.driver.means = tuple(map(np.array, means))

    @property
    def steps(self) -> int:
        return int(self.driver.iterations * self.driver.learner.round_steps)

    def advance(self, steps: int) -> None:
        self._policies = []
        with self._chunk.timed(-(-steps // self.driver.learner.round_steps)) as iterations:
            self.driver.advance(iterations)
            totals = self.driver.episode_totals()
        if episodes := sum(total.episodes for total in totals):
            mean = sum(total.returns for total in totals) / episodes
            self.note = f"return {self.score_sign * mean:.4g}"

    def metrics(self) -> Row:
        (policy,), (totals,) = self._network_policies(), self.driver.episode_totals()
        return self._training_metrics(totals) | self._policy_metrics(policy)

    def evaluate(self) -> Row:
        policies, all_totals = self._network_policies(), self.driver.episode_totals(clear=True)
        each_seed = zip(policies, all_totals, self._seeds, strict=False)
        rows = [
            self._training_metrics(totals) | self._evaluate_policy(policy, seed)
            for policy, totals, seed in each_seed
        ]
        self.row_step = self.steps
        if len(rows) > 1:
            return {name: [row[name] for row in rows] for name in rows[0]}
        self._episodes_before_row = rows[0].get("episodes", 0)
        return rows[0]

    def diagnostics(self, clear: bool = False) -> Row:
        driver = self.driver
        row = read_means(driver.learner.diagnostics, driver.means)
        if "mean_q" in row:
            row["mean_q"] *= self.score_sign
        if clear:
            driver.means = tuple(np.zeros(it.shape, np.float32) for it in driver.means)
        return row

    def policy(self) -> Any:
        return self._network_policies()[0]

    def snapshot(self) -> Snapshot:
        driver, learner = self.driver, self.driver.learner
        return Snapshot(
            family=_STORED_FAMILY,
            settings=learner.config,
            train_state=driver.train_state,
            metadata={
                "problem": _signature(learner.task),
                "place": driver.get_env_state(),
                "episodes": self._episodes_before_row,
                "logged_rows": learner.task.logged_rows,
                "diagnostics": (learner.diagnostics, tuple(map(np.array, driver.means))),
            },
            row_step=self.row_step,
            replay=partial(_replay_arrays, learner, driver.train_state),
            network=learner.task.network,
        )

    @abstractmethod
    def _policy_metrics(self, policy: NetworkPolicy) -> Row:
        """Return the columns about the greedy policy, without playing any episode."""

    def _evaluate_policy(self, policy: NetworkPolicy, seed: int) -> Row:
        """Return the same columns at an evaluation point."""
        return self._policy_metrics(policy)

    def _network_policies(self) -> list[NetworkPolicy]:
        if not self._policies:
            self._policies = [NetworkPolicy(self.driver.learner, it) for it in self.driver.states()]
        return self._policies

    def _training_metrics(self, totals: Any) -> Row:
        return {
            "step": self.steps,
            "episodes": self._episodes_before_row + int(totals.episodes),
            "mean_reward": self.score_sign * mean_or_nan(totals.rewards, totals.steps),
            "mean_return": self.score_sign * mean_or_nan(totals.returns, totals.episodes),
        }


class DeepFactory(TrainerFactory):
    def __init__(self, options: TrainOptions) -> None:
        options.refuse("A deep algorithm", "features", "policy")
        check_network(options.network)
        self.options = options
        self._latest: DeepLearner | None = None  # It holds no state, and its programs are compiled.

    def trainer(
        self, config: Deep, seed: int, earlier: Run | None, exits: ExitStack
    ) -> DeepTrainer:
        if earlier is None:
            return self.parallel_trainer(config, [seed], None, exits)
        snapshot = snapshot_of(earlier, _STORED_FAMILY, "by a network")
        trainer = self.parallel_trainer(config, [seed], snapshot, exits)
        trainer.continue_from(earlier, self.options.resumes)
        return trainer

    @abstractmethod
    def parallel_trainer(
        self, config: Deep, seeds: list[int], earlier: Snapshot | None, exits: ExitStack
    ) -> DeepTrainer:
        """Return a trainer for as many of the first seeds as can train in parallel."""

    def _run_each(self, config: Any, seeds: list[int], counter: StepCounter) -> Iterator[Columns]:
        while seeds:
            with ExitStack() as exits:
                trainer = self.parallel_trainer(config, seeds, None, exits)
                start = Run.not_started(config, seeds[0])
                runner = Runner(
                    trainer, start, self.options, [ProgressHook(counter)], diagnostics=False
                )
                runner.train()
            columns, count = columns_of(runner.rows), trainer.run_count
            for run in range(count):
                yield {name: it.reshape(-1, count)[:, run] for name, it in columns.items()}
            seeds = seeds[count:]

    def _learner(
        self, config: Deep, task: DeepTask, earlier: Any, copies: int | None = None
    ) -> DeepLearner:
        """`copies` is the number of parallel environments, if they are already made."""
        if earlier is not None:
            has_same_copies = copies in (None, earlier.settings.copies)
            if not (has_same_copies and _is_same_problem(earlier.metadata["problem"], task)):
                raise BellmarkError(
                    "A run can continue only in a problem of the same kind, with the same spaces "
                    "and number of copies."
                )
            self.options.refuse("A continued run", "network", "dataset")
            rows = earlier.metadata.get("logged_rows", 0)
            task = replace(task, network=earlier.network, logged_rows=rows)
            return config.learner(earlier.settings, task)
        if copies is not None and config.copies not in (None, copies):
            raise BellmarkError(
                f"{config.name} is set to {config.copies} copies, but the environment is already "
                f"made, with {copies}. Pass its id or a function that makes one."
            )
        task = replace(task, network=self.options.network)
        config = replace(config, copies=copies or config.copies)
        if self.options.dataset is None:
            return self._fresh_learner(config, task)
        from bellmark.deep.prefill import prefilled_learner

        self._latest = None  # It would be filled twice.
        return prefilled_learner(config, task, self.options.dataset, self._fresh_learner)

    def _fresh_learner(self, config: Deep, task: DeepTask) -> DeepLearner:
        if self.options.initial is not None:
            from bellmark.training.trainers.deep_initial import initial_learner

            return initial_learner(config, task, self.options)
        resolved = config.resolve(task)
        # A task's goal rules belong to one run's environment.
        if self._latest is None or self._latest.config != resolved or task.goals is not None:
            self._latest = config.learner(resolved, task)
        return self._latest


def learning_discount(objective: Objective) -> float:
    if not objective.average:
        return objective.discount
    logging.getLogger("bellmark").warning(
        "Deep algorithms approximate the average reward with a discount of %s.", DEFAULT_DISCOUNT
    )
    return DEFAULT_DISCOUNT


def _replay_arrays(learner: Any, train_state: Any) -> Arrays:
    if (replay_state := train_state.state.replay_state) is None:
        return {}
    rounds = int(train_state.iterations) + learner.logged_rounds
    return named_arrays(learner.replay.filled_part(replay_state, rounds), "state.memory")


def _is_same_problem(saved: tuple[Any, ...], task: DeepTask) -> bool:
    signature = _signature(task)
    return saved == signature and all(map(is_same_space, saved[:2], signature[:2]))


def _signature(task: DeepTask) -> tuple[Any, ...]:
    """Return what must match between a saved run and the problem in which it continues."""
    return task.encoder.space, task.actions.space, task.masked, task.stacked, task.compiled
