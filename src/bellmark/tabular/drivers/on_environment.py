"""Learning from a Gymnasium environment: the only training loop that runs in Python."""

import math
from collections.abc import Callable
from copy import copy, deepcopy
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bellmark.core.errors import BellmarkError
from bellmark.core.learning.rewards import bad_reward, reward_or_nan
from bellmark.envs.acting import Actor
from bellmark.envs.info_means import InfoMeans, numbers_in
from bellmark.envs.masks import MASK_KEY, join_mask, mask_method
from bellmark.envs.opening import Environment, name_of
from bellmark.envs.snapshots.parts import Part
from bellmark.envs.snapshots.state import capture_state, restore_state
from bellmark.jit.records import specialised
from bellmark.tabular.drivers.base import TrainingTotals
from bellmark.tabular.learner import advance
from bellmark.tabular.policy import legal_positions
from bellmark.tabular.states.growing_table import TERMINAL, GrowingTable, LabelIndexer
from bellmark.tabular.table import NONE


@dataclass
class EpisodeProgress:
    """The position of a run in its episode, and its totals."""

    # In mid-episode, the last state, pair, reward and next state. Their update waits, since it
    # depends on whether the run continues.
    held: tuple[int, int, float, int] | None = None
    time: int = 0
    current: float = 0.0  # earned in this episode
    episodes: int = 0
    earned: float = 0.0  # in those that have finished


@dataclass
class _EnvState:
    env: Environment
    rng: np.random.Generator  # of a given policy
    observation: Any = None
    info: dict[str, Any] = field(default_factory=dict)


class EnvironmentTraining:
    """A learner in an environment."""

    def __init__(
        self,
        env: Environment,
        table: GrowingTable,
        actions: list[Any] | Actor,  # The actions, or a given policy to follow.
        position: EpisodeProgress,
        rng: np.random.Generator,
        episode_steps: int | None,
    ) -> None:
        self._env, self._table, self._actions = env, table, actions
        self._every_action = list(range(len(actions) if isinstance(actions, list) else 1))
        # A followed policy's memory is not saved, so its episode cannot be resumed.
        self.has_memory = isinstance(actions, Actor) and actions.policy.has_memory
        self._seed: int | None = int(rng.integers(2**31))
        self._episode_steps, self.position = episode_steps, position
        self._env_state, self.info_means = _EnvState(env, rng), InfoMeans()
        # The type of observation that is its own cell, which spares a call.
        self._plain_type = int if isinstance(table.indexer, LabelIndexer) else None
        self._get_mask = mask_method(env)
        self._advance = specialised(advance, table.learner, 0, 0, 0.0, 0, 0, False)

    def run(self, steps: int) -> None:
        # Lookups are made once, here, since a step may take only a few microseconds.
        table, env_step, advance = self._table, self._step_function(), self._advance
        cell_of, known_index = table.indexer.cell, table.state_indices.get
        plain_type, has_mask_method = self._plain_type, self._get_mask is not None
        choices = self._actions if isinstance(self._actions, list) else None
        actor: Any = self._actions
        pair_action, isfinite = table.pair_action, math.isfinite
        position, env_state, limit = self.position, self._env_state, self._episode_steps
        time, current = position.time, position.current
        observation, info = env_state.observation, env_state.info
        table.reserve_entries(steps + 1)
        state, pair = TERMINAL, NONE
        if position.held is not None:
            state, pair = position.held[3], advance(table.learner, *position.held, NONE, False)
            position.held = None
        for steps_left in reversed(range(steps)):
            if pair == NONE:
                observation, info, state = self._reset()
                pair, time = advance(table.learner, TERMINAL, NONE, 0.0, state, NONE, False), 0
            action = choices[pair_action[pair]] if choices else actor(observation, info, time)
            observation, raw_reward, terminated, truncated, info = env_step(action)
            reward = raw_reward if type(raw_reward) is float else reward_or_nan(raw_reward)
            if not isfinite(reward):
                where = f" for action {action!r} at step {self.totals().steps + 1:,}"
                raise bad_reward(raw_reward, name_of(self._env), where)
            if terminated:
                next_state = TERMINAL
            elif has_mask_method or MASK_KEY in info:
                next_state = self._state_index(observation, info)
            else:  # With no mask, the cell is the key.
                cell = observation if type(observation) is plain_type else cell_of(observation)
                next_state = known_index(cell) or table.add_state(cell, cell, self._every_action)
            time += 1
            current += reward
            truncate = True if truncated else time == limit
            if not (steps_left or truncate or next_state == TERMINAL):
                position.held = state, pair, reward, next_state
                break
            pair = advance(table.learner, state, pair, reward, next_state, NONE, truncate)
            state = next_state
            if pair == NONE:
                position.episodes += 1
                position.earned, current = position.earned + current, 0.0
                if info:
                    self.info_means.add([numbers_in(info)])
        position.time, position.current, env_state.observation = time, current, observation
        env_state.info = {MASK_KEY: info[MASK_KEY]} if MASK_KEY in info else {}

    def totals(self) -> TrainingTotals:
        position = self.position
        steps = int(self._table.learner.table.steps[0]) + (position.held is not None)
        return TrainingTotals(steps, position.episodes, steps, position.earned, position.current)

    def learnt(self) -> GrowingTable:
        """Return what the learner would know if its episode were truncated here."""
        if self.position.held is None:
            return self._table
        duplicate = copy(self._table)
        duplicate.learner = deepcopy(duplicate.learner)
        self._truncate(duplicate)
        return duplicate

    def restart(self) -> None:
        """Truncate the current episode."""
        self._truncate(self._table)
        self.position.held, self.position.current = None, 0.0

    def env_state(self) -> Part | None:
        """Return the environment's state, or None if it cannot be saved."""
        return capture_state(self._env_state)

    def restore_env_state(self, env_state: Part | None) -> bool:
        """Restore a saved state of the environment, and tell whether that worked."""
        self._env_state.observation, _ = self._env.reset(seed=self._seed)
        if not self.has_memory and restore_state(self._env_state, env_state):
            self._seed = None
        return self._seed is None

    def _truncate(self, table: GrowingTable) -> None:
        if self.position.held is not None:
            table.reserve_entries(1)
            self._advance(table.learner, *self.position.held, NONE, True)

    def _step_function(self) -> Callable[[Any], Any]:
        step = self._env.step
        if isinstance(self._actions, list) and isinstance(self._actions[0], np.ndarray):
            return lambda action: step(action.copy())  # Some environments clip it in place.
        return step

    def _reset(self) -> tuple[Any, dict[str, Any], int]:
        observation, info = self._env.reset(seed=self._seed)
        self._seed = None
        state = self._state_index(observation, info)
        if state == TERMINAL:
            raise BellmarkError(
                f"{name_of(self._env)} began an episode at {observation!r} with a mask that allows "
                "no action."
            )
        return observation, info, state

    def _state_index(self, observation: Any, info: dict[str, Any]) -> int:
        table = self._table
        is_plain = type(observation) is self._plain_type
        cell = key = observation if is_plain else table.indexer.cell(observation)
        mask = info.get(MASK_KEY)
        if mask is None and self._get_mask is not None:
            mask = self._get_mask()
        if mask is not None:
            key = cell, join_mask(mask).tobytes()
        return table.state_indices.get(key) or table.add_state(key, cell, self._legal(mask))

    def _legal(self, mask: Any) -> list[int]:
        if mask is None or not isinstance(self._actions, list):
            return self._every_action
        return legal_positions(mask, self._actions)
