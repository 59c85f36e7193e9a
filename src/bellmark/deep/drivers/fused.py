"""The driver for simulators and models: acting, stepping and learning are one compiled loop."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from bellmark.core.errors import BellmarkError
from bellmark.core.learning.rewards import check_reward_shape
from bellmark.core.learning.snapshot import Arrays, restore_arrays
from bellmark.core.seeds import new_stream
from bellmark.core.simulator import Simulator
from bellmark.deep.algorithms.base import DeepLearner, LearnerState
from bellmark.deep.backend.libraries import jax, jnp
from bellmark.deep.backend.portable import Array, Tree, tree_map
from bellmark.deep.backend.programs import Program
from bellmark.deep.backend.traced_random import TracedRandom
from bellmark.deep.diagnostics import Means, recording, start_means
from bellmark.deep.drivers.base import DATA_ERRORS, find_data_errors, training_error
from bellmark.deep.drivers.env_batch import EnvBatch
from bellmark.deep.drivers.stepped import make_rng
from bellmark.deep.networks.input_scaling import normalise
from bellmark.deep.networks.observations import Observation
from bellmark.deep.replay.transitions import EpisodeTotals, Transition, flatten_batch

_MAX_SEEDS = 256
_SAMPLED_RESETS = 16
_MAX_ROUNDING = 0.01  # relative to a feature's range over resets, or to 1 if it is constant
_MAX_PARALLEL_BYTES = 2**29  # for the states of all seeds trained together
_DTYPE_RANK = dict(b=0, i=1, u=1, f=2, c=3)  # Each kind of dtype can hold the lower ones.


class SimulatorSpec(NamedTuple):
    """A simulator's factory and its large arrays, which would be slow to compile as constants."""

    build: Callable[[Tree], Simulator]
    tables: Tree = None
    episode_steps: int | None = None
    grows_limit: bool = False  # The limit is multiplied by 1, 2, 1, 4, 1, 2, 1, 8 ... in turn.


class EpisodeState(NamedTuple):
    """The state of one parallel environment."""

    sim_state: Tree
    elapsed: Array
    episode: Array  # counted from 1


class FusedTrainState(NamedTuple):
    """A run's whole state. With several seeds, all but `iterations` have a leading seed axis."""

    state: LearnerState
    envs: EpisodeState
    totals: EpisodeTotals
    key: Array
    iterations: Array = None
    means: Means = ()  # of the diagnostics, only inside the loop
    carry: Array = None  # of a policy with memory


class FusedDriver:
    def __init__(
        self,
        learner: DeepLearner,
        spec: SimulatorSpec,
        seeds: Sequence[int],
        earlier: Arrays | None,
    ) -> None:
        self.learner, self._spec, self._is_batched = learner, spec, len(seeds) > 1
        self._tables = jax.device_put(spec.tables)
        train_states = [self._initial_state(seed) for seed in seeds]
        train_state = (
            tree_map(lambda *parts: np.stack(parts), *train_states)
            if self._is_batched
            else train_states[0]
        )
        train_state = train_state._replace(iterations=np.int32(0))
        self.train_state = train_state if earlier is None else restore_arrays(train_state, earlier)
        self.means = () if self._is_batched else start_means(learner, train_state.state)
        loop = Program(_Loop(learner, spec, self._is_batched).advance, donated=(0,))
        self._program = learner.loops.setdefault(len(seeds), loop)

    @property
    def iterations(self) -> int:
        return int(self.train_state.iterations)

    def advance(self, iterations: int) -> None:
        last_iteration = np.int32(self.iterations + iterations)
        try:
            train_state, data_errors, is_finite = self._program(
                np, self.train_state._replace(means=self.means), self._tables, last_iteration
            )
        except (TypeError, jax.errors.JAXIndexError) as error:
            raise BellmarkError(
                "The simulator or the network cannot be compiled. It must compute with `xp` alone, "
                "edit no array in place, and choose with `xp.where`, not `if`. JAX says: "
                + str(error).partition("\n")[0]
            ) from error
        self.train_state, self.means = train_state._replace(means=()), train_state.means
        if np.asarray(data_errors).any() or not is_finite:
            raise training_error(self.learner, self.iterations, np.asarray(data_errors))

    def episode_totals(self, clear: bool = False) -> list[EpisodeTotals]:
        totals = tree_map(np.array, self.train_state.totals)
        if clear:
            self.train_state = self.train_state._replace(totals=EpisodeTotals.start(totals.running))
        return self._by_seed(totals)

    def states(self) -> list[LearnerState]:
        # Copies, since the next call reuses these buffers.
        return self._by_seed(tree_map(np.array, self.train_state.state._replace(replay_state=None)))

    def get_env_state(self) -> None:
        """The environments are part of `train_state`."""

    def set_env_state(self, env_state: None) -> bool:
        return True

    def _by_seed(self, tree: Tree) -> list[Any]:
        if not self._is_batched:
            return [tree]
        count = len(self.train_state.key)
        return [tree_map(partial(np.take, indices=index, axis=0), tree) for index in range(count)]

    def _initial_state(self, seed: int) -> FusedTrainState:
        rng, copies = make_rng(new_stream(seed, 0)), self.learner.copies
        state, simulator = self.learner.start(rng), self._spec.build(self._spec.tables)
        sim_states = [simulator.reset(np, rng) for _ in range(copies)]
        sim_state = tree_map(lambda *parts: _to_32_bits(np.array(parts)), *sim_states)
        envs = EpisodeState(sim_state, np.zeros(copies, np.int32), np.ones(copies, np.int32))
        key = rng.integers(2**32, size=2, dtype=np.uint32)
        totals = EpisodeTotals.start(np.zeros(copies, np.float32))
        return FusedTrainState(state, envs, totals, key, carry=self.learner.memory.start(copies))


class _Loop:
    """The compiled training loop. It holds no run's state, so it can be reused for other seeds."""

    def __init__(self, learner: DeepLearner, spec: SimulatorSpec, is_batched: bool) -> None:
        self.learner, self._spec, self._is_batched = learner, spec, is_batched

    def advance(
        self, train_state: FusedTrainState, tables: Tree, last_iteration: Array
    ) -> tuple[FusedTrainState, Array, Array]:
        """Run until `last_iteration` or an error. Return the state, error flags and `is_finite`."""
        iterate = partial(self._iterate, self._spec.build(tables))
        if self._is_batched:  # `iterations` is not batched, so `cond` does not become `select`.
            iterate = jax.vmap(iterate, in_axes=(0, None))

        def body(
            last: tuple[FusedTrainState, Array, Array],
        ) -> tuple[FusedTrainState, Array, Array]:
            iterations = last[0].iterations
            train_state, data_errors = iterate(last[0]._replace(iterations=None), iterations)
            weights = self.learner.actor_weights(train_state.state.networks)
            return (
                train_state._replace(iterations=iterations + 1),
                data_errors.any(axis=0) if self._is_batched else data_errors,
                jnp.isfinite(train_state.state.loss.sum() + weights.sum()),
            )

        def continues(current: tuple[FusedTrainState, Array, Array]) -> Array:
            return (current[0].iterations < last_iteration) & ~current[1].any() & current[2]

        return jax.lax.while_loop(
            continues, body, (train_state, np.zeros(len(DATA_ERRORS), bool), True)
        )

    def _iterate(
        self, simulator: Simulator, train_state: FusedTrainState, iterations: Array
    ) -> tuple[FusedTrainState, Array]:
        steps = self.learner.steps_after(jnp, iterations)
        learner, state = self.learner.at(jnp, steps), train_state.state
        key = jax.random.wrap_key_data(train_state.key, impl="threefry2x32")
        rng = TracedRandom(jax.random.fold_in(key, iterations))
        actor = learner.actor.bind(jnp, learner.actor_weights(state.networks))

        def step(last: tuple[EpisodeState, Array], draws: Tree) -> tuple[Tree, Transition]:
            (envs, carry), (noise, keys) = last, draws
            observation = self._observe(simulator, envs.sim_state)
            normalised = normalise(jnp, state.normaliser, observation)
            inputs, hidden = actor.recall(normalised, carry)
            action, exploratory = learner.act(jnp, actor, inputs, noise, steps)
            step_envs = jax.vmap(partial(self._step_env, simulator))
            next_envs, result = step_envs(envs, learner.actions.to_space(jnp, action), keys)
            next_state, reward, terminated, truncated = result
            next_observation = self._observe(simulator, next_state)
            valid = jnp.ones_like(terminated)
            outcome = reward, next_observation, terminated, truncated, envs.elapsed, valid
            row = Transition(observation, action, exploratory, *outcome, carry=carry)
            return (next_envs, learner.memory.after(jnp, hidden, row)), row

        noise = learner.noise(jnp, rng, state.noise)
        keys = jax.random.split(rng.key(), (learner.rollout_length, learner.copies))
        first = train_state.envs, train_state.carry
        (envs, carry), rollout = jax.lax.scan(step, first, (noise, keys))
        state, means = recording(
            state._replace(noise=noise[-1]),
            train_state.means,
            lambda state: learner.learn(jnp, state, rollout, rng, iterations),
        )
        totals = train_state.totals.update(jnp, rollout)
        data_errors = find_data_errors(jnp, learner, rollout)
        after = FusedTrainState(state, envs, totals, train_state.key, means=means, carry=carry)
        return after, data_errors

    def _step_env(
        self, simulator: Simulator, env: EpisodeState, action: Array, key: Array
    ) -> tuple[EpisodeState, Any]:
        """Step one environment, and reset it if its episode has ended."""
        rng, limit = TracedRandom(key), self._spec.episode_steps
        next_state, reward, terminated = simulator.step(jnp, env.sim_state, action, rng)
        _check_same_structure(env.sim_state, next_state)
        check_reward_shape(reward)
        terminated, elapsed = jnp.asarray(terminated, bool).reshape(()), env.elapsed + 1
        multiplier = env.episode & -env.episode if self._spec.grows_limit else 1
        truncated = elapsed >= min(limit, 2**31 - 1) * multiplier if limit else jnp.bool_(False)
        done = terminated | truncated

        def autoreset(old: Array, initial: Array, new: Array) -> Array:
            return jnp.where(done, jnp.asarray(initial), jnp.asarray(new)).astype(old.dtype)

        sim_state = tree_map(autoreset, env.sim_state, simulator.reset(jnp, rng), next_state)
        next_env = EpisodeState(sim_state, jnp.where(done, 0, elapsed), env.episode + done)
        reward = jnp.asarray(reward, jnp.float32).reshape(())
        return next_env, (next_state, reward, terminated, truncated)

    def _observe(self, simulator: Simulator, sim_states: Tree) -> Observation:
        # Encode inside `vmap`, which would otherwise turn a list into a list of batches.
        def observe(sim_state: Tree) -> Observation:
            observation = simulator.observe(jnp, sim_state)
            mask = simulator.action_mask(jnp, sim_state)
            return self.learner.task.encoder.encode(jnp, observation, 1, mask)

        observation: Observation = flatten_batch(jax.vmap(observe)(sim_states))
        return observation


def fits_float32(envs: EnvBatch) -> bool:
    """Return whether float32 is precise enough for the variation in the initial observations."""
    if envs.encoder.float_type is np.float32:
        return True
    initial = []
    for seed in range(_SAMPLED_RESETS):
        envs.reset(seed)
        initial.append(envs.observation.continuous)
    continuous = np.concatenate(initial)
    rounding = np.abs(continuous).max(axis=0) * np.finfo(np.float32).eps
    spread = np.ptp(continuous, 0)
    return not (rounding > _MAX_ROUNDING * np.where(spread > 0, spread, 1)).any()


def parallel_seeds(learner: DeepLearner, seeds: Sequence[int]) -> Sequence[int]:
    """Return the leading seeds that fit in memory together."""
    if len(seeds) == 1:
        return seeds
    size = sum(part.nbytes for part in jax.tree.leaves(learner.init(np.random.default_rng(0))))
    return seeds[: min(max(_MAX_PARALLEL_BYTES // size, 1), _MAX_SEEDS)]


def _check_same_structure(before: Tree, after: Tree) -> None:
    """A compiled loop needs `step` to return the same structure, shapes and dtypes as `reset`."""
    if len({jax.tree.structure(before), jax.tree.structure(after)}) > 1:
        raise BellmarkError(
            "The simulator's step returns another kind of state than its reset. Return the same "
            "from both: an array, or a named tuple of arrays."
        )
    parts = jax.tree.leaves_with_path(before), map(jnp.asarray, jax.tree.leaves(after))
    for (path, old), new in zip(*parts, strict=True):
        if new.shape != old.shape or _DTYPE_RANK[new.dtype.kind] > _DTYPE_RANK[old.dtype.kind]:
            raise BellmarkError(
                f"The simulator's state{jax.tree_util.keystr(path)} is {old.dtype} of shape "
                f"{old.shape} from reset, but {new.dtype} of shape {new.shape} from step. "
                "Make them the same: 0.0, for instance, in place of 0."
            )


def _to_32_bits(array: Array) -> Array:
    return array.astype({"f8": "f4", "i8": "i4", "u8": "u4"}.get(array.dtype.str[1:], array.dtype))
