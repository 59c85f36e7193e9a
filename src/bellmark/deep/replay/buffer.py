"""A circular replay buffer with n-step returns and optional prioritised sampling."""

from copy import copy
from typing import Any, NamedTuple, Self

import numpy as np

from bellmark.core.simulator import Namespace, Random
from bellmark.deep.backend.portable import Array, set_at, tree_map
from bellmark.deep.networks.observations import Image, Observation
from bellmark.deep.replay.frame_pool import FramePool
from bellmark.deep.replay.priorities import Priorities
from bellmark.deep.replay.transitions import Transition, flatten_batch, take_rows
from bellmark.deep.task import DeepTask

_PRIORITY_EPSILON = 1e-4


class Sample(NamedTuple):
    """A batch of n-step transitions, where n is at most `lookahead`."""

    observation: Observation
    action: Array
    reward: Array
    discount: Array  # gamma ** n, or 0 if the episode terminated
    next_observation: Observation
    weight: Array  # the importance sampling weight, or 0 for a row that must be ignored
    noise: Array = None  # for algorithms that sample actions in their updates


class ReplayState(NamedTuple):
    transitions: Transition  # [capacity]. An environment's next step is `copies` rows later.
    frames: tuple[FramePool | None, ...]  # for each image
    priorities: Priorities | None
    # The rows sampled in the last iteration and their TD errors, [updates, batch]. Priorities are
    # updated one iteration late, so that collecting a rollout need not wait for the errors.
    rows: Array
    errors: Array
    hindsight: Any = None  # a `HindsightState`


class ReplayBuffer:
    """Holds the buffer's sizes. Its contents are a `ReplayState`, which each method takes."""

    def __init__(
        self, config: Any, task: DeepTask, round_steps: int, shape: tuple[int, int]
    ) -> None:
        """`shape` is that of one iteration's sample: [updates, batch]."""
        self._config, self._task, self._shape = config, task, shape
        self._copies, self._round_steps = config.copies, round_steps
        self._slots = -(-self._config.capacity // self._round_steps)
        self._capacity = self._slots * self._round_steps

    def with_config(self, config: Any) -> Self:
        """Return the buffer with the current values of the schedules."""
        buffer = copy(self)
        buffer._config = config
        return buffer

    def start(self, records_exploration: bool) -> ReplayState:
        task, capacity = self._task, self._capacity
        frames = tuple(
            FramePool.start(image.space, task.stacked, capacity, self._copies)
            if _is_pooled(image, task)
            else None
            for image in task.encoder.images
        )

        def column(kind: Any, *shape: int) -> Array:
            return np.zeros((capacity, *shape), kind)

        def observations() -> Observation:
            images = tuple(
                column(np.int64, pool.latest.shape[1])
                if pool
                else column(blank.dtype, *blank.shape[1:])
                for pool, blank in zip(frames, task.encoder.blank(1).images, strict=True)
            )
            masks = task.actions.outputs * task.masked
            blank = task.encoder.blank(0, masks, task.float_type)._replace(images=())
            return tree_map(lambda part: column(part.dtype, part.shape[1]), blank)._replace(
                images=images
            )

        transitions = Transition(
            observation=observations(),
            action=column(task.actions.dtype, task.actions.size),
            exploratory=column(bool) if records_exploration else None,
            reward=column(np.float32),
            next_observation=observations(),
            terminated=column(bool),
            truncated=column(bool),
            elapsed=column(np.int32),
            valid=column(bool),
        )
        priorities = Priorities.start(capacity) if self._config.priority_exponent else None
        rows, errors = np.zeros(self._shape, np.int32), np.ones(self._shape, np.float32)
        return ReplayState(transitions, frames, priorities, rows, errors)

    def store(
        self, xp: Namespace, state: ReplayState, rollout: Transition, iterations: Array
    ) -> ReplayState:
        rows = iterations % self._slots * self._round_steps + xp.arange(self._round_steps)
        new: Transition = flatten_batch(
            _store_frames(state.frames, rollout._replace(info=None, lost_life=None))
        )
        priorities = state.priorities
        if priorities is not None:
            errors = xp.abs(xp.asarray(state.errors)).reshape(-1) + _PRIORITY_EPSILON
            new_priorities = errors**self._config.priority_exponent
            priorities = priorities.update(xp, state.rows.reshape(-1), new_priorities)
            priorities = priorities.update(xp, rows, priorities.highest * new.valid)
        stored = tree_map(lambda old, part: set_at(xp, old, rows, part), state.transitions, new)
        return state._replace(transitions=stored, priorities=priorities)

    def filled_part(self, state: ReplayState, iterations: int) -> ReplayState:
        """Return views of the rows that have been written after this many iterations."""
        rows = iterations * self._round_steps
        return state._replace(
            transitions=tree_map(lambda column: np.asarray(column)[:rows], state.transitions),
            frames=tuple(it and it._replace(pool=it.pool[: it.count[0]]) for it in state.frames),
        )

    def sample(
        self, xp: Namespace, state: ReplayState, rng: Random, iterations: Array
    ) -> tuple[Array, Sample]:
        """Return sampled rows and their transitions. Call it after `store` in each iteration."""
        stored = state.transitions
        rows, weights = self._sample_rows(xp, state, rng, iterations)
        newest = (iterations % self._slots + 1) * self._round_steps - 1
        last, rewards, discounts = self._n_step_returns(xp, stored, rows, newest)
        observation, intact = self._load_frames(state, take_rows(stored.observation, rows))
        next_observation, _ = self._load_frames(state, take_rows(stored.next_observation, last))
        action = take_rows(stored.action, rows)
        return rows, Sample(
            observation, action, rewards, discounts, next_observation, weights * intact
        )

    def _sample_rows(
        self, xp: Namespace, state: ReplayState, rng: Random, iterations: Array
    ) -> tuple[Array, Array]:
        if state.priorities is None:
            filled = xp.minimum(iterations + 1, self._slots) * self._round_steps
            rows = rng.integers(0, filled, self._shape).astype(xp.int32)
            return rows, state.transitions.valid[rows].astype(xp.float32)
        size = self._shape[1]  # Stratified sampling: one row from each of `size` equal segments.
        uniforms = ((xp.arange(size) + rng.uniform(size=self._shape)) / size).astype(xp.float32)
        rows = state.priorities.sample(xp, uniforms)
        weights = state.priorities.get(rows) ** -xp.float32(self._config.priority_correction)
        return rows, weights / weights.max() * state.transitions.valid[rows]

    def _n_step_returns(
        self, xp: Namespace, stored: Transition, rows: Array, newest: Array
    ) -> tuple[Array, Array, Array]:
        """Return each n-step transition's last row, discounted reward and bootstrap discount."""
        discount = xp.float32(self._task.discount)
        last, rewards, discounts = rows, stored.reward[rows], xp.full(rows.shape, discount)
        for _ in range(self._config.lookahead - 1):
            next_rows = (last + self._copies) % self._capacity
            is_stored = (newest - last) % self._capacity >= self._copies
            continues = is_stored & (stored.elapsed[next_rows] > 0)
            continues &= ~stored.terminated[last]  # An Atari game continues after a lost life.
            if stored.exploratory is not None:  # Stop there, as Watkins's Q(lambda) does.
                continues &= ~stored.exploratory[next_rows]
            rewards = rewards + xp.where(continues, discounts * stored.reward[next_rows], 0)
            discounts = xp.where(continues, discounts * discount, discounts)
            last = xp.where(continues, next_rows, last)
        return last, rewards, discounts * ~stored.terminated[last]

    def _load_frames(
        self, state: ReplayState, observation: Observation
    ) -> tuple[Observation, Array]:
        images, intact = list(observation.images), True
        for position, pool in enumerate(state.frames):
            if pool is not None:
                intact &= pool.is_intact(images[position])
                shape = self._task.encoder.images[position].space.shape
                images[position] = pool.screens(images[position], shape)
        return observation._replace(images=tuple(images)), intact


def capacity_for(size: int, task: DeepTask) -> int:
    """Return roughly how many transitions' observations fit in `size` bytes."""
    continuous, discrete, images, _ = task.encoder.blank(1, float_type=task.float_type)
    row = sum(2 * part.nbytes for part in (continuous, discrete) if part is not None)
    for image, stored in zip(task.encoder.images, images, strict=True):
        depth = image.space.shape[0] if task.stacked else 1
        row += stored.nbytes // depth if _is_pooled(image, task) else 2 * stored.nbytes
    return max(size // row, 1)


def _is_pooled(image: Image, task: DeepTask) -> bool:
    return image.is_screen and not task.compiled


def _store_frames(frames: tuple[FramePool | None, ...], rollout: Transition) -> Transition:
    """Add a rollout's frames to the pools, and return it with frame ids in their place."""
    images, next_images = list(rollout.observation.images), list(rollout.next_observation.images)
    for position, pool in enumerate(frames):
        if pool is not None:
            screens = images[position], next_images[position]
            images[position], next_images[position] = pool.add(
                *screens, rollout.elapsed, rollout.valid
            )
    return rollout._replace(
        observation=rollout.observation._replace(images=tuple(images)),
        next_observation=rollout.next_observation._replace(images=tuple(next_images)),
    )
