"""Bit flipping (Andrychowicz et al., 2017), which needs neither PyTorch nor JAX to import."""

import gymnasium
import numpy as np
from gymnasium import spaces


class Bits(gymnasium.Env):
    """Flip one bit at each step, until all match the goal. Each step that misses it pays -1.

    With a fixed goal of all ones, the rules are those of Stable-Baselines3's BitFlippingEnv.
    """

    def __init__(self, size: int, random_goal: bool = False) -> None:
        self.size, self.random_goal = size, random_goal
        keys = "observation", "achieved_goal", "desired_goal"
        self.observation_space = spaces.Dict({key: spaces.MultiBinary(size) for key in keys})
        self.action_space = spaces.Discrete(size)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.bits, goal = self.np_random.integers(2, size=(2, self.size), dtype=np.int8)
        self.goal, self.time = goal if self.random_goal else np.ones_like(goal), 0
        return self._observe(), {}

    def step(self, action):
        self.bits[action] ^= 1
        self.time += 1
        reward = float(self.compute_reward(self.bits, self.goal, {}))
        success = reward == 0
        return self._observe(), reward, success, self.time == self.size, {"is_success": success}

    def compute_reward(self, achieved_goal, desired_goal, info):
        return -(achieved_goal != desired_goal).any(axis=-1).astype(np.float32)

    def _observe(self):
        bits = self.bits.copy()
        return {"observation": bits, "achieved_goal": bits, "desired_goal": self.goal}
