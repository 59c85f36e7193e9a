"""The driver for a dataset: there are no rollouts, and each iteration samples a fixed replay."""

from typing import Any, NamedTuple

import numpy as np

from bellmark.core.learning.snapshot import Arrays, restore_arrays
from bellmark.core.seeds import new_stream
from bellmark.deep.algorithms.base import DeepLearner, LearnerState
from bellmark.deep.algorithms.off_policy import OffPolicy
from bellmark.deep.algorithms.offline import OfflineLearner
from bellmark.deep.backend.portable import Array
from bellmark.deep.diagnostics import recording, start_means
from bellmark.deep.drivers.base import check_finite
from bellmark.deep.drivers.stepped import make_rng
from bellmark.deep.replay.buffer import ReplayBuffer, ReplayState
from bellmark.deep.replay.transitions import EpisodeTotals, Transition

_WEIGHTS, _SAMPLING = range(2)  # the random streams derived from a seed


class OfflineTrainState(NamedTuple):
    """A run's whole state. The replay buffer is not in it, since the dataset is saved."""

    state: LearnerState
    iterations: Array


class OfflineDriver:
    learner: DeepLearner

    def __init__(
        self, learner: OfflineLearner, log: Transition, seed: int, earlier: Arrays | None
    ) -> None:
        self.learner, self._seed = learner, seed
        self._rng = make_rng(new_stream(seed, _WEIGHTS))
        start = OfflineTrainState(learner.start(self._rng), np.int64(0))
        start = start if earlier is None else restore_arrays(start, earlier)
        state, log = learner.prepare(start.state, log)
        self.train_state = start._replace(state=state)
        self.means = start_means(learner, state)
        # The log is the whole buffer, as if it were one rollout of one environment.
        rows, shape = len(log.reward), (learner.round_steps, learner.config.batch_size)
        settings = OffPolicy(copies=1, capacity=rows, lookahead=learner.lookahead)
        self._replay = ReplayBuffer(settings, learner.task, rows, shape)
        log = log._replace(reward=log.reward.astype(np.float32))
        self._stored = ReplayState(log, (), None, None, None)

    @property
    def iterations(self) -> int:
        return int(self.train_state.iterations)

    def advance(self, iterations: int) -> None:
        for _ in range(iterations):
            self._iterate()
        self.states()

    def episode_totals(self, clear: bool = False) -> list[EpisodeTotals]:
        return [EpisodeTotals.start(np.zeros(1))]

    def states(self) -> list[LearnerState]:
        check_finite(self.learner, self.train_state.state, self.iterations)
        return [self.train_state.state]

    def get_env_state(self) -> None:
        """There are no environments."""

    def set_env_state(self, env_state: None) -> bool:
        return True

    def _iterate(self) -> None:
        iterations = self.iterations
        learner: Any = self.learner.at(np, self.learner.steps_after(np, iterations))
        rng = make_rng(new_stream(self._seed, _SAMPLING, iterations), self._rng)
        _, sample = self._replay.sample(np, self._stored, rng, 0)
        state, self.means = recording(
            self.train_state.state,
            self.means,
            lambda state: learner.learn(np, state, sample, rng, iterations),
        )
        self.train_state = OfflineTrainState(state, np.int64(iterations + 1))
