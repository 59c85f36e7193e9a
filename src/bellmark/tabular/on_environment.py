"""Learning from a Gymnasium environment: the one loop that runs in Python."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from bellmark.core.errors import BellmarkError
from bellmark.core.rules import specialised
from bellmark.models.environment_policies import Actor
from bellmark.models.environments import Environment, name_of
from bellmark.tabular.discovery import ENDING, Discovery
from bellmark.tabular.greedy import legal_positions
from bellmark.tabular.learner import advance
from bellmark.tabular.table import NONE
from bellmark.tabular.training import Tally


class EnvironmentTraining:
    """A learner in an environment, for a set number of steps, the last of which ends an episode."""

    def __init__(
        self,
        env: Environment,
        discovery: Discovery,
        actions: list[Any] | Actor,  # To choose among, or else a given policy to follow.
        *,
        seed: int,
        steps: int,
        episode_steps: int | None,
        episodes: int,
    ) -> None:
        self._env, self._discovery, self._actions = env, discovery, actions
        self._every_action = list(range(len(actions) if isinstance(actions, list) else 1))
        self._seed: int | None = seed
        self._steps_left, self._episode_steps = steps, episode_steps or steps
        self._episodes, self._earned = episodes, 0.0
        self._place: tuple[Any, ...] = (ENDING, NONE, 0, 0.0, None, {})
        self._limit = 0  # on the steps of this episode
        self._ask_mask = None
        if env.has_wrapper_attr("action_masks"):
            self._ask_mask = env.get_wrapper_attr("action_masks")
        self._advance = specialised(advance, discovery.learner, 0, 0, 0.0, 0, 0, False)

    def walk(self, steps: int) -> None:
        # Lookups are made once, here, since a step may take only a few microseconds.
        discovery, take, advance, number = (
            self._discovery,
            self._taker(),
            self._advance,
            self._number,
        )
        actions, pair_action, isfinite = self._actions, discovery.pair_action, math.isfinite
        state, pair, time, current, observation, info = self._place
        discovery.make_room(steps)
        for done in range(steps):
            if pair == NONE:
                observation, info, state = self._reset()
                pair = advance(discovery.learner, ENDING, NONE, 0.0, state, NONE, False)
                time, self._limit = 0, min(self._episode_steps, self._steps_left - done)
            if isinstance(actions, list):
                action = actions[pair_action[pair]]
            else:
                action = actions(observation, info, time)
            observation, reward, terminated, truncated, info = take(action)
            try:
                reward = float(reward)
            except (TypeError, ValueError):
                raise self._bad_reward(reward, action) from None
            if not isfinite(reward):
                raise self._bad_reward(reward, action)
            next_state = ENDING if terminated else number(observation, info)
            time += 1
            current += reward
            cut = truncated or time == self._limit
            pair = advance(discovery.learner, state, pair, reward, next_state, NONE, cut)
            state = next_state
            if pair == NONE and (terminated or truncated or done + 1 < self._steps_left):
                self._episodes, self._earned, current = (
                    self._episodes + 1,
                    self._earned + current,
                    0,
                )
        self._steps_left -= steps
        self._place = state, pair, time, current, observation, info

    def tally(self) -> Tally:
        steps = int(self._discovery.learner.table.steps[0])
        return Tally(steps, self._episodes, steps, self._earned, self._place[3])

    def _taker(self) -> Callable[[Any], Any]:
        step = self._env.step
        if isinstance(self._actions, list) and isinstance(self._actions[0], np.ndarray):
            return lambda action: step(action.copy())  # Some environments clip it in place.
        return step

    def _reset(self) -> tuple[Any, dict[str, Any], int]:
        observation, info = self._env.reset(seed=self._seed)
        self._seed = None
        state = self._number(observation, info)
        if state == ENDING:
            raise BellmarkError(
                f"{name_of(self._env)} began an episode at {observation!r} with a mask that allows "
                "no action."
            )
        return observation, info, state

    def _number(self, observation: Any, info: dict[str, Any]) -> int:
        discovery = self._discovery
        cell = key = observation if type(observation) is int else discovery.coder.cell(observation)
        mask = info.get("action_mask")
        if mask is None and self._ask_mask is not None:
            mask = self._ask_mask()
        if mask is not None:
            key = cell, np.asarray(mask).tobytes()
        return discovery.numbers.get(key) or discovery.add_state(key, cell, self._legal(mask))

    def _legal(self, mask: Any) -> list[int]:
        if mask is None or not isinstance(self._actions, list):
            return self._every_action
        return legal_positions(mask, len(self._actions))

    def _bad_reward(self, reward: object, action: object) -> BellmarkError:
        return BellmarkError(
            f"{name_of(self._env)} gave the reward {reward!r} for action {action!r} at step "
            f"{self.tally().steps + 1:,}. A reward must be a finite number."
        )
