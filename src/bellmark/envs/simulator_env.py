"""A simulator as a Gymnasium environment, run in NumPy."""

from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from bellmark.core.learning.rewards import checked_reward
from bellmark.core.simulator import Simulator, State
from bellmark.envs.masks import MASK_KEY


class SimulatorEnvironment(gymnasium.Env[Any, Any]):
    """`state` holds the simulator's state, and `info["action_mask"]` its mask, if it has one."""

    def __init__(self, simulator: Simulator, max_steps: int | None = None) -> None:
        self.simulator = simulator
        self.observation_space = simulator.observation_space
        self.action_space = simulator.action_space
        self.state: State = None
        self._max_episode_steps = max_steps or simulator.max_steps
        self._time = 0

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self.state, self._time = self.simulator.reset(np, self.np_random), 0
        return self._observation(), self._info()

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if self.state is None:
            raise gymnasium.error.ResetNeeded("Call reset() to begin an episode.")
        self.state, reward, terminated = self.simulator.step(
            np, self.state, np.asarray(action), self.np_random
        )
        self._time += 1
        truncated = self._max_episode_steps is not None and self._time >= self._max_episode_steps
        reward = checked_reward(reward)
        return self._observation(), reward, bool(terminated), truncated, self._info()

    def _observation(self) -> Any:
        return _cast_to_space(self.observation_space, self.simulator.observe(np, self.state))

    def _info(self) -> dict[str, Any]:
        mask = self.simulator.action_mask(np, self.state)
        return {} if mask is None else {MASK_KEY: np.array(mask, np.int8)}


def _cast_to_space(space: gymnasium.Space[Any], value: Any) -> Any:
    """Return a copy of the value in the types that the space holds."""
    if isinstance(space, Mapping):
        return {key: _cast_to_space(part, value[key]) for key, part in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(_cast_to_space(*pair) for pair in zip(space.spaces, value, strict=True))
    return np.array(value, space.dtype)[()]
