"""The models of `benchmarks.features`. The command runs this file, so it imports no benchmark."""

import gymnasium
import numpy as np
from gymnasium.spaces import Dict, Discrete

import bellmark as bm


def blood_bank(size):
    """Donors are called in batches, and then a day's transfusions are drawn."""
    demands = [(0.3, 2), (0.4, 9), (0.2, 17), (0.1, 40)]

    def collected(units, batches):
        return min(units + 7 * batches, size - 1), -3 * batches - 8 * (batches > 0)

    def day(units):
        for probability, demand in demands:
            used = min(units, demand)
            yield probability, units - used, used - 0.02 * units, {"short": demand - used}

    return bm.from_function(
        day, range(12), post_decision=collected, states=range(size), start=0, discount=0.98
    )


def reservoir(size):
    """A share of the water is released for power, and then it rains."""

    def outcomes(level, share):
        for probability, rain in (0.5, 0.02), (0.4, 0.11), (0.1, 0.37):
            yield probability, min(level * (1 - share) + rain, 1), (level * share) ** 0.7

    shares, levels = np.linspace(0, 0.7, 8).tolist(), np.linspace(0, 1, size)
    return bm.from_function(outcomes, shares, grid=levels, start=0.5, discount=0.97)


def call_centre(size):
    """Callers arrive, and are either served or hang up."""

    def events(callers, agents):
        if callers < size - 1:
            yield 30, callers + 1, 0
        if callers:
            yield 4 * min(callers, agents), callers - 1, 5
            yield 0.1 * callers, callers - 1, -2

    return bm.from_rates(
        events, range(4, 12), reward_rate=lambda callers, agents: -9 * agents, start=0
    )


def corridor(size):
    """A robot circles a corridor to its docks, and its sensor may miss the marks on the floor."""
    marks = np.random.default_rng(0).integers(4, size=size).tolist()

    def outcomes(cell, action):
        if action == "dock":
            return [(1, (cell + 5) % size, 10 if cell % 7 == 0 else -4)]
        return [(0.8, (cell + action) % size, -1), (0.2, cell, -1)]

    def observe(action, cell):
        return [(0.7, marks[cell]), (0.3, "nothing")]

    moving = bm.from_function(outcomes, [1, -1, "dock"], start=0, discount=0.95)
    return bm.partially_observed(moving, observe)


class Dial(gymnasium.Env):
    """Turn a dial to the number asked for."""

    observation_space = Dict(achieved_goal=Discrete(20), desired_goal=Discrete(20))
    action_space = Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.number, self.goal = self.np_random.choice(20, 2, replace=False)
        return {"achieved_goal": self.number, "desired_goal": self.goal}, {}

    def step(self, action):
        self.number = (self.number + 2 * action - 1) % 20
        reward = self.compute_reward(self.number, self.goal, {})
        observation = {"achieved_goal": self.number, "desired_goal": self.goal}
        return observation, reward, reward == 0, False, {}

    def compute_reward(self, achieved_goal, desired_goal, info):
        return -1.0 * (achieved_goal != desired_goal)


def dial():
    return gymnasium.wrappers.TimeLimit(Dial(), 30)
