"""The user's own environments in the saved samples. The samples name them, so they never change."""

import itertools

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from gymnasium.wrappers import FrameStackObservation, TransformObservation

import bellmark as bm


class Shop(gymnasium.Env):
    """It holds text, and remembers earlier episodes."""

    observation_space, action_space = Discrete(4), Discrete(2)

    def __init__(self, password="open sesame"):
        self.headers, self.status = {"Authorization": password}, "shut"
        self.stock, self.takings = 0, 5_000

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.stock, {}

    def step(self, action):
        self.status = "trading" if self.status == "shut" else "shut"
        self.stock = int(self.stock + action + self.np_random.integers(2)) % 4
        self.takings += self.stock
        reward = self.takings % 3 * (self.status == "trading")
        return self.stock, reward, self.np_random.random() < 0.02, False, {}


class Engine(gymnasium.Env):
    """Its state cannot be copied, so its episode is replayed."""

    observation_space, action_space = Discrete(4), Discrete(2)

    def __init__(self):
        self.clock, self.make = itertools.count(), "two-stroke"

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.clock = itertools.count()
        return 0, {}

    def step(self, action):
        self.time = next(self.clock)
        ends = self.np_random.random() < 0.02
        return (self.time + action) % 4, float(self.time % 3), ends, False, {}


class Camera(gymnasium.Env):
    """A dot on a small image."""

    observation_space, action_space = Box(0, 255, (8, 8), np.uint8), Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.column = int(self.np_random.integers(1, 7))
        return self._image(), {}

    def step(self, action):
        self.column += 2 * int(action) - 1
        return self._image(), float(self.column == 7), self.column in (0, 7), False, {}

    def _image(self):
        image = np.zeros((8, 8), np.uint8)
        image[3, self.column] = 255
        return image


class Dials(gymnasium.Env):
    """Its observations are a `Dict`, and a method gives its masks."""

    observation_space = Dict({"level": Box(-9, 9, (1,)), "mode": Discrete(3)})
    action_space = Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.level, self.mode = self.np_random.normal(), 0
        return self._observation(), {}

    def step(self, action):
        self.level, self.mode = self.level / 2 + action - 1, int(action)
        return self._observation(), -abs(self.level), self.np_random.random() < 0.1, False, {}

    def action_masks(self):
        return np.arange(3) != self.mode

    def _observation(self):
        return {"level": np.float32([self.level]), "mode": self.mode}


class Gearbox(gymnasium.Env):
    """Its actions have a discrete and a continuous part."""

    observation_space = Box(-9, 9, (1,))
    action_space = Dict({"gear": Discrete(3), "throttle": Box(0, 1, (1,))})

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.speed = self.np_random.normal(size=1).astype(np.float32)
        return self.speed, {}

    def step(self, action):
        self.speed = np.float32(self.speed / 2 + action["gear"] * action["throttle"])
        ends = self.np_random.random() < 0.1
        return self.speed, -abs(self.speed[0] - 1), ends, False, {"gear": action["gear"]}


class Slider(gymnasium.Env):
    """A goal environment, whose reward also reads `info`."""

    observation_space = Dict(achieved_goal=Discrete(5), desired_goal=Discrete(5))
    action_space = Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.goal = self.np_random.integers(5, size=2).tolist()
        return {"achieved_goal": self.place, "desired_goal": self.goal}, {}

    def step(self, action):
        self.place, info = (self.place + 2 * int(action) - 1) % 5, {"effort": action / 4}
        seen = {"achieved_goal": self.place, "desired_goal": self.goal}
        reward = self.compute_reward(self.place, self.goal, info)
        return seen, reward, self.place == self.goal, False, info

    def compute_reward(self, achieved_goal, desired_goal, info):
        return float(achieved_goal == desired_goal) - info["effort"]


def large_camera():
    space = Box(0, 255, (40, 40), np.uint8)
    return TransformObservation(Camera(), lambda it: it.repeat(5, 0).repeat(5, 1), space)


def stacked_camera():
    return FrameStackObservation(Camera(), 2)


def vector_of_dials():
    return SyncVectorEnv([Dials, Dials], autoreset_mode=AutoresetMode.SAME_STEP)


def model_environment():
    return bm.to_gymnasium(bm.problem("gridworld"))


def small_hall():
    return bm.problem("cooling", zones=1)
