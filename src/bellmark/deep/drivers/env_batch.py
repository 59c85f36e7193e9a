"""Parallel environments behind one interface, whatever their autoreset mode."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from bellmark.core.errors import BellmarkError
from bellmark.core.learning.rewards import checked_rewards
from bellmark.deep.backend.portable import Array, tree_map
from bellmark.deep.networks.actions import make_actions
from bellmark.deep.networks.observations import Encoder, Observation
from bellmark.deep.replay.transitions import concatenate, take_rows
from bellmark.envs import vectors
from bellmark.envs.atari import is_atari, lives_left
from bellmark.envs.goals import InfoShapes, info_numbers
from bellmark.envs.info_means import numbers_in
from bellmark.envs.masks import MASK_KEY, action_mask
from bellmark.envs.opening import (
    Environment,
    stacks_frames,
)
from bellmark.envs.snapshots.state import (
    capture_state,
    record_origin,
    restore_state,
)
from bellmark.envs.spaces import unbatch
from bellmark.envs.vectors import AutoresetMode, VectorEnvironment

BY_COPY = "copies"  # A run on a cluster saves this tag and one state for each environment.


class StepResult(NamedTuple):
    """The fields of a `Transition` that the environment fills in, and `final_infos`."""

    reward: Array
    next_observation: Observation
    terminated: Array
    truncated: Array
    elapsed: Array
    valid: Array
    lost_life: Array
    final_infos: Sequence[dict[str, float]] = ()  # `numbers_in` each ended episode's last info
    info: Array = None  # `Transition.info`


class EnvBatch(ABC):
    observation: Observation  # What to act on next.
    info_shapes: InfoShapes = ()  # the entries of `info` that each step reports
    _resets_on_next_step = False  # The action after a final observation is then ignored.

    def __init__(
        self, count: int, observation_space: Any, action_space: Any, stacked: bool
    ) -> None:
        self.count = count
        self.encoder, self.actions = Encoder(observation_space), make_actions(action_space)
        self.stacked = stacked  # Consecutive observations share all frames but one.
        self._all_true = np.ones(count, bool)

    @property
    def masked(self) -> bool:
        return self.observation.mask is not None

    def reset(self, seed: int) -> None:
        self._elapsed = np.zeros(self.count, np.int32)
        self.observation = self._reset(seed)
        self._check(self._all_true)

    def step(self, actions: Array) -> StepResult:
        result = self._step(self.actions.to_space(np, actions))
        continues = ~(result.terminated | result.truncated)
        self._elapsed = (result.elapsed + 1) * (continues & result.valid)
        self._check(continues if self._resets_on_next_step else self._all_true)
        return result

    def get_state(self) -> Any:
        """Return the environments' state as plain values."""
        return capture_state(self)

    def set_state(self, state: Any) -> bool:
        """Restore a saved state, and return whether that worked."""
        return restore_state(self, state)

    @abstractmethod
    def _reset(self, seed: int) -> Observation: ...

    @abstractmethod
    def _step(self, actions: Array) -> StepResult:
        """Take a step, and set `observation`."""

    def _check(self, live: Array) -> None:
        if self.masked:
            self.actions.check_mask(self.observation.mask[live])

    def _filled(self, masks: Iterable[Array]) -> list[Array]:
        """Allow every action where a mask is None. A last step may come without one."""
        return [np.ones(self.actions.mask_size, bool) if it is None else it for it in masks]

    def _refuse_late_mask(self, info: dict[str, Any]) -> None:
        if MASK_KEY in info and not self.masked:
            raise BellmarkError(
                "The environment gives an action mask from step but not from reset. Give both."
            )


class SyncEnvBatch(EnvBatch):
    """Single environments. Stepping them in a plain loop is faster than `SyncVectorEnv`."""

    _is_atari = False

    def __init__(self, envs: Sequence[Environment]) -> None:
        space = envs[0].observation_space
        super().__init__(len(envs), space, envs[0].action_space, stacks_frames(envs[0], space))
        self._envs = envs
        self._is_atari = is_atari(envs[0].unwrapped)

    def set_state(self, state: Any) -> bool:
        return self.set_states(state[1]) if is_by_copy(state) else super().set_state(state)

    def get_states(self) -> tuple[Any, ...]:
        """Return each environment's state, so that they can be redistributed among actors."""
        return tuple(map(capture_state, self._split()))

    def set_states(self, states: Sequence[Any]) -> bool:
        copies = self._split()
        if len(states) != self.count or not all(map(restore_state, copies, states)):
            return False
        self._elapsed = np.array([copy.elapsed for copy in copies], np.int32)
        self.observation = concatenate([copy.observation for copy in copies])
        return True

    def _split(self) -> list["_EnvSlot"]:
        return [
            _EnvSlot(env, int(self._elapsed[index]), take_rows(self.observation, np.array([index])))
            for index, env in enumerate(self._envs)
        ]

    def _reset(self, seed: int) -> Observation:
        observations, infos = zip(
            *(env.reset(seed=seed + index) for index, env in enumerate(self._envs)), strict=True
        )
        self._has_masks = action_mask(self._envs[0], infos[0]) is not None
        return self._encode(self._envs, observations, infos)

    def _step(self, actions: Array) -> StepResult:
        batch = unbatch(self.actions.space, actions)
        lives = self._lives_left() if self._is_atari else None
        results = [env.step(action) for env, action in zip(self._envs, batch, strict=True)]
        observations, rewards, terminated, truncated, infos = zip(*results, strict=True)
        lost_life = ~self._all_true if lives is None else self._lives_left() < lives
        self._refuse_late_mask(infos[0])
        self.observation = next_observation = self._encode(self._envs, observations, infos)
        flags = np.array(terminated, bool).reshape(-1), np.array(truncated, bool).reshape(-1)
        numbers = info_numbers(infos, self.info_shapes) if self.info_shapes else None
        final_infos = []
        if any(terminated) or any(truncated):
            done = np.flatnonzero(flags[0] | flags[1])
            final_infos = [numbers_in(infos[index]) for index in done.tolist()]
            envs = [self._envs[index] for index in done.tolist()]
            reset_observation = self._encode(
                envs, *zip(*(env.reset() for env in envs), strict=True)
            )
            self.observation = _replace_rows(next_observation, done, reset_observation)
        reward = checked_rewards(rewards, self.count).astype(np.float32)
        others: Any = *flags, self._elapsed, self._all_true, lost_life, final_infos, numbers
        return StepResult(reward, next_observation, *others)

    def _lives_left(self) -> Array:
        return np.array([lives_left(env) for env in self._envs])

    def _encode(self, envs: Sequence[Environment], observations: Any, infos: Any) -> Observation:
        masks = self._filled(map(action_mask, envs, infos)) if self._has_masks else None
        return self.encoder.encode_each(observations, masks)


@dataclass
class _EnvSlot:
    env: Environment
    elapsed: int
    observation: Observation  # a batch of one


def is_by_copy(state: Any) -> bool:
    return state is not None and state[0] == BY_COPY


class VectorEnvBatch(EnvBatch):
    """A vector environment, in any of Gymnasium's autoreset modes."""

    _lives: Array = None  # of each environment, for Atari

    def __init__(self, env: VectorEnvironment) -> None:
        spaces = env.single_observation_space, env.single_action_space
        super().__init__(env.num_envs, *spaces, vectors.vector_stacks_frames(env))
        self._env = env
        record_origin(env)
        self._mode = vectors.autoreset_mode(env)
        self._resets_on_next_step = self._mode is AutoresetMode.NEXT_STEP

    def _reset(self, seed: int) -> Observation:
        observations, info = self._env.reset(seed=seed)
        self._next_valid = self._all_true
        self._lost_life(info)
        self._ask_masks = vectors.vector_mask_method(self._env)
        self._has_masks = MASK_KEY in info or self._ask_masks is not None
        return self._encode(observations, info)

    def _step(self, actions: Array) -> StepResult:
        observations, rewards, terminated, truncated, info = self._env.step(actions)
        self._refuse_late_mask(info)
        valid = self._next_valid
        terminated, truncated = (
            np.asarray(terminated, bool) & valid,
            np.asarray(truncated, bool) & valid,
        )
        reward = checked_rewards(rewards, self.count).astype(np.float32) * valid
        done = terminated | truncated
        final_infos = [*map(numbers_in, vectors.final_infos(info, self._mode, done))]
        numbers = None
        if self.info_shapes:
            numbers = info_numbers(vectors.step_infos(info, self._mode, done), self.info_shapes)
        self.observation = next_observation = self._encode(observations, info)
        if self._resets_on_next_step:
            self._next_valid = ~done
        elif done.any() and self._mode is AutoresetMode.SAME_STEP:
            next_observation = _replace_rows(
                next_observation, done, self._final(info, np.flatnonzero(done))
            )
        elif done.any():
            reset_observation = self._encode(*vectors.reset_some(self._env, done))
            self.observation = _replace_rows(
                next_observation, done, tree_map(lambda part: part[done], reset_observation)
            )
        flags = terminated, truncated, self._elapsed, valid, self._lost_life(info)
        return StepResult(reward, next_observation, *flags, final_infos, numbers)

    def _lost_life(self, info: dict[str, Any]) -> Array:
        """Return which environments have fewer lives than at the previous call."""
        if "lives" not in info:
            return ~self._all_true
        before, self._lives = self._lives, np.array(info["lives"])
        return ~self._all_true if before is None else self._lives < before

    def _encode(self, observations: Any, info: dict[str, Any]) -> Observation:
        masks = self._masks(info, self._ask_masks) if self._has_masks else None
        return self.encoder.encode(np, observations, self.count, masks)

    def _final(self, info: dict[str, Any], done: Array) -> Observation:
        observations, final_info = vectors.final_step(info, done)
        # `action_masks()` already describes the next episode, so it is not called.
        masks = self._masks(final_info, None)[done] if self._has_masks else None
        return self.encoder.encode_each(observations, masks)

    def _masks(self, info: dict[str, Any], method: Any) -> Array:
        actions = self.actions
        return vectors.vector_masks(info, method, self.count, actions.mask_size, actions.space)


def _replace_rows(observation: Observation, rows: Array, others: Observation) -> Observation:
    def replace(part: Array, other: Array) -> Array:
        part = part.copy()
        part[rows] = other
        return part

    return tree_map(replace, observation, others)
