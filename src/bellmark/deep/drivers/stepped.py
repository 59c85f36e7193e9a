"""The driver for Gymnasium: rollouts are collected in NumPy, and only updates are compiled."""

from typing import Any, NamedTuple

import numpy as np

from bellmark.core.errors import BellmarkError
from bellmark.core.learning.rewards import RewardError
from bellmark.core.learning.snapshot import Arrays, restore_arrays
from bellmark.core.seeds import Stream, new_stream
from bellmark.core.system.blas import one_blas_thread
from bellmark.deep.algorithms.base import DeepLearner, LearnerState
from bellmark.deep.backend.portable import Array, tree_map
from bellmark.deep.diagnostics import recording, start_means
from bellmark.deep.drivers.base import check_finite, find_data_errors, stopped_at, training_error
from bellmark.deep.drivers.env_batch import EnvBatch
from bellmark.deep.networks.input_scaling import normalise
from bellmark.deep.replay.transitions import EpisodeTotals, Transition
from bellmark.envs.info_means import InfoMeans

_WEIGHTS, _SAMPLING, _ENVIRONMENT = range(3)  # the random streams derived from a seed


class SteppedTrainState(NamedTuple):
    """A run's whole state, except for the environments."""

    state: LearnerState
    acting_weights: Array  # the actor's weights for the next rollout
    stream: Stream
    iterations: Array


class SteppedDriver:
    """For off-policy learners, JAX runs one iteration's updates during the next rollout."""

    def __init__(
        self, learner: DeepLearner, envs: EnvBatch, seed: int, earlier: Arrays | None
    ) -> None:
        self.learner, self.envs, self._seed = learner, envs, seed
        state = learner.start(make_rng(new_stream(seed, _WEIGHTS)))
        initial = SteppedTrainState(
            state, learner.actor_weights(state.networks), new_stream(seed, _SAMPLING), np.int64(0)
        )
        self.train_state = initial if earlier is None else restore_arrays(initial, earlier)
        self._totals = EpisodeTotals.start(np.zeros(envs.count))
        self.means, self.info_means = start_means(learner, state), InfoMeans()
        self._rng = make_rng(self.train_state.stream)
        self.restart()

    @property
    def iterations(self) -> int:
        return int(self.train_state.iterations)

    def restart(self) -> None:
        """Start a new episode in every environment."""
        self._carry = self.learner.memory.start(self.envs.count)
        self.envs.reset(
            int(new_stream(self._seed, _ENVIRONMENT, self.iterations)[0] >> np.uint64(34))
        )

    def advance(self, iterations: int) -> None:
        with one_blas_thread():
            for _ in range(iterations):
                self._iterate()

    def episode_totals(self, clear: bool = False) -> list[EpisodeTotals]:
        totals = self._totals
        if clear:
            self._totals = EpisodeTotals.start(totals.running)
        return [totals]

    def states(self) -> list[LearnerState]:
        check_finite(self.learner, self.train_state.state, self.iterations)
        return [self.train_state.state]

    def get_env_state(self) -> Any:
        return {
            "tally": (*self._totals,),
            "environments": self.envs.get_state(),
            "infos": self.info_means.totals(),
            "carry": self._carry,
        }

    def set_env_state(self, env_state: Any) -> bool:
        self._totals = EpisodeTotals(*env_state["tally"])
        self.info_means = InfoMeans(env_state.get("infos", ()))  # Older folders lack these two.
        self._carry = env_state.get("carry")
        is_restored = self.envs.set_state(env_state["environments"])
        if not is_restored:
            self.restart()
        return is_restored

    def _iterate(self) -> None:
        iterations = self.iterations
        learner = self.learner.at(np, self.learner.steps_after(np, iterations))
        previous, acting_weights, stream, _ = self.train_state
        rng = make_rng(stream, self._rng)
        noise = learner.noise(np, rng, previous.noise)
        rollout = self._rollout(learner, previous, acting_weights, noise)
        if (data_errors := find_data_errors(np, learner, rollout)).any():
            raise training_error(learner, iterations + 1, data_errors)
        self._totals = self._totals.update(np, rollout)
        with np.errstate(all="ignore"):  # `check_finite` reports these.
            state, self.means = recording(
                previous._replace(noise=noise[-1]),
                self.means,
                lambda state: learner.learn(np, state, rollout, rng, iterations),
            )
        ready = previous if learner.allows_stale_weights else state
        check_finite(self.learner, ready, iterations + (ready is state))
        stream = rng.bit_generator.state["state"]["state"]
        self.train_state = SteppedTrainState(
            state, learner.actor_weights(ready.networks), stream, np.int64(iterations + 1)
        )

    def _rollout(
        self, learner: DeepLearner, state: LearnerState, acting_weights: Array, noise: Array
    ) -> Transition:
        envs = self.envs
        actor = learner.actor.bind(np, acting_weights)
        step = learner.steps_after(np, self.iterations)
        rows: list[Transition] = []
        for step_noise in noise:
            observation = envs.observation
            normalised = normalise(np, state.normaliser, observation)
            inputs, hidden = actor.recall(normalised, self._carry)
            action, exploratory = learner.act(np, actor, inputs, step_noise, step)
            try:
                *outcome, final_infos, info = envs.step(action)
            except RewardError as error:
                steps = self.iterations * learner.round_steps + (len(rows) + 1) * envs.count
                raise BellmarkError(f"{stopped_at(learner, steps)}. {error}") from error
            self.info_means.add(final_infos)
            fields: Any = observation, action, exploratory, *outcome, self._carry, info
            rows.append(Transition(*fields))
            self._carry = learner.memory.after(np, hidden, rows[-1])
        return tree_map(lambda *column: np.array(column), *rows)


def make_rng(stream: Stream, spare: np.random.Generator | None = None) -> np.random.Generator:
    """Return a generator set to the start of a stream, reusing `spare` if given."""
    rng = spare or np.random.Generator(np.random.SFC64(0))
    rng.bit_generator.state = {
        "bit_generator": "SFC64",
        "state": {"state": stream},
        "has_uint32": 0,
        "uinteger": 0,
    }
    return rng
