import sys

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

import bellmark as bm
from bellmark.api.inputs.problem import resolve_problem
from bellmark.training.options import train_options
from bellmark.training.selection import TrainingSetup

WALKER = spaces.Box(-np.inf, np.inf, (17,)), spaces.Box(-1, 1, (6,))
FOUR = spaces.Discrete(4)


class Blank(gym.Env):
    def __init__(self, observations, actions):
        self.observation_space, self.action_space = observations, actions

    def reset(self, *, seed=None, options=None):
        return self.observation_space.sample(), {}

    def step(self, action):
        return self.observation_space.sample(), 0.0, False, False, {}


@pytest.mark.parametrize(
    ("problem", "name"),
    [
        ("FrozenLake-v1", "q-learning"),
        ("Blackjack-v1", "q-learning"),
        ("MountainCar-v0", "q-learning"),
        (Blank(spaces.Dict(a=FOUR, b=spaces.MultiBinary(3)), FOUR), "q-learning"),
        ("CartPole-v1", "ppo"),
        ("Pendulum-v1", "ppo"),
        (Blank(*WALKER), "ppo"),
        (Blank(spaces.Box(-1, 1, (8,)), FOUR), "ppo"),
        (Blank(spaces.Dict(a=FOUR, b=spaces.Box(-1, 1, (1,))), FOUR), "ppo"),
        (Blank(spaces.Box(0, 255, (84, 84, 3), np.uint8), FOUR), "ppo"),
        (Blank(spaces.MultiDiscrete([10] * 12), FOUR), "ppo"),
        (Blank(FOUR, spaces.Box(-1, 1, (1,))), "ppo"),
        (Blank(FOUR, spaces.Tuple([FOUR, FOUR])), "q-learning"),
        (Blank(WALKER[0], spaces.Tuple([FOUR, FOUR])), "ppo"),
        (Blank(FOUR, spaces.Tuple([FOUR, WALKER[1]])), "ppo"),
        (Blank(FOUR, spaces.Dict(a=FOUR)), "ppo"),
        (Blank(FOUR, spaces.Tuple([spaces.Dict(a=FOUR)])), "ppo"),
    ],
)
def test_the_default_algorithm_suits_the_spaces(problem, name):
    problem = resolve_problem(problem)
    setup = TrainingSetup(problem, train_options(problem, 10, {"discount": 0.9}))
    assert setup.configure(None).name == name


class Named(gym.Env):
    """Pays 1 for naming a hidden bit, of which `show(rng, bit)` is the observation."""

    action_space = spaces.Discrete(2)

    def __init__(self, low, high, show):
        self.observation_space = spaces.Box(np.array(low), np.array(high), dtype=np.float64)
        self._show = show

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._bit = self.np_random.integers(2)
        self._shown = np.array(self._show(self.np_random, self._bit), np.float64)
        return self._shown, {}

    def step(self, action):
        return self._shown, float(action == self._bit), True, False, {}


@pytest.mark.parametrize(
    ("low", "high", "show", "unseen"),
    [
        ([0], [2e9], lambda rng, bit: [1.7e9 + 4 * bit - 2], [[1.7e9 - 2], [1.7e9 + 2]]),
        ([-1e3], [1e3], lambda rng, bit: [5 + bit + rng.uniform()], [[5.5], [6.5]]),
        ([0], [65_535], lambda rng, bit: [65_535 if rng.uniform() < 0.02 else bit], [[0], [1]]),
        ([0, 0], [1, 20], lambda rng, bit: [bit, 9.81], [[0, 3.7], [1, 12.5]]),
    ],
    ids=["timestamp", "wide-bounds", "error-code", "constant"],
)
def test_the_default_learns_from_observations_that_use_little_of_their_bounds(
    low, high, show, unseen
):
    run = bm.learn(lambda: Named(low, high, show), steps=4_000, seed=0, discount=0.9)
    assert [run.policy(np.array(point, float)) for point in unseen] == [0, 1]


def test_the_trial_keeps_to_legal_actions_and_leaves_the_run_as_it_would_be():
    class Masked(Named):
        action_space = spaces.Discrete(3)

        def action_masks(self):
            return [True, True, False]

        def step(self, action):
            assert action != 2
            return super().step(action)

    def curve(algorithm):
        env = Masked([0], [2], lambda rng, bit: [bit + rng.uniform()])
        run = bm.learn(env, algorithm, steps=300, seed=1, discount=0.9)
        return run.curve["mean_return"].to_list()

    assert curve(None) == curve("q-learning")


def test_features_ask_for_a_table():
    assert bm.learn("CartPole-v1", steps=10, features=bm.Bins(3)).algorithm == bm.QLearning()


def test_a_default_that_needs_the_deep_extra_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "jax", None)
    with pytest.raises(bm.BellmarkError, match=r"PPO.*bellmark\[deep\]"):
        bm.learn("CartPole-v1", steps=10)


def test_a_table_that_cannot_fit_is_refused():
    # A million tiles for each of 78,125 actions is several terabytes.
    with pytest.raises(bm.BellmarkError, match=r"78,125 actions.*GiB.*ppo"):
        bm.learn(Blank(WALKER[0], spaces.Box(-1, 1, (7,))), "q-learning", steps=10)
