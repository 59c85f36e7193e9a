"""Hindsight replay: relabelled transitions and learnt values, against hand working."""

from contextlib import ExitStack
from functools import partial

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv

import bellmark as bm
from bellmark.deep.algorithms.dqn import DQNLearner
from bellmark.envs.goals import GoalRules
from tests.store.stopping import assert_same, broken

KEYS = "observation", "achieved_goal", "desired_goal"


class Line(gymnasium.Env):
    """Step left or right among cells 0 to 4, at a cost of 1. The real goal, 5, is out of reach."""

    action_space = spaces.Discrete(2)
    observation_space = spaces.Dict(dict.fromkeys(KEYS, spaces.Discrete(6)))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cell, self.time = int(self.np_random.integers(5)), 0
        return self.observe(), {}

    def step(self, action):
        self.cell, self.time = min(max(self.cell + 2 * action - 1, 0), 4), self.time + 1
        reward = float(self.compute_reward(self.cell, 5, {}))
        return self.observe(), reward, reward == 0, self.time == 8, {}

    def compute_reward(self, achieved, desired, info):
        return -1.0 * (achieved != desired)

    def observe(self):
        return dict(zip(KEYS, (self.cell, self.cell, 5), strict=True))


def test_values_are_learnt_for_goals_that_were_never_set_and_a_run_resumes(tmp_path):
    dqn = bm.DQN(hindsight=True, lookahead=3, capacity=1_024, exploration_rate=0.7)
    options = dict(steps=5_000, seed=0, discount=0.5, checkpoints=2)
    run = bm.learn(Line, dqn, **options)
    for cell, goal, left, right in [(3, 0, -1.5, -1.875), (2, 1, 0, -1.5), (1, 3, -1.75, -1)]:
        # Each step before the one that arrives costs 1, so they sum to 1, 1.5, 1.75 or 1.875.
        q = run.q(dict(zip(KEYS, (cell, cell, goal), strict=True)))
        assert q == pytest.approx({0: left, 1: right}, abs=0.05)
    broken(Line, dqn, tmp_path, at=3_000, **options)
    assert_same(bm.resume(tmp_path, problem=Line), run)


class Aim(gymnasium.Env):
    """It achieves its action, and pays the distance to the goal. The real one is always 1."""

    action_space = spaces.Box(-1, 1, (1,))
    observation_space = spaces.Dict(dict.fromkeys(KEYS[1:], action_space))

    def reset(self, *, seed=None, options=None):
        return self.step(np.zeros(1))[::4]

    def step(self, action):
        goals = action, np.ones(1)
        reward = self.compute_reward(*goals, {})
        return dict(zip(KEYS[1:], goals, strict=True)), reward, False, False, {}

    def compute_reward(self, achieved, desired, info):
        return -np.abs(achieved - desired).sum(axis=-1)


@pytest.mark.parametrize("config", [bm.SAC, bm.TD3])
def test_continuous_actions_aim_at_goals_that_were_never_set(config):
    small = config(hindsight=True, hidden=(32, 32), warm_up=1_000)
    run = bm.learn(Aim, small, steps=1_500, seed=0, discount=0.1, episode_steps=20, checkpoints=1)
    for goal in -0.5, 0.4:
        action = run.policy({"achieved_goal": [0.0], "desired_goal": [goal]})
        assert action == pytest.approx([goal], abs=0.15)


class Clock(gymnasium.Env):
    """It achieves 10 * episode + time, and breaks down at time 5 of every other episode."""

    action_space = spaces.Discrete(2)
    observation_space = spaces.Dict(dict.fromkeys(KEYS, spaces.Box(-1, np.inf, (1,))))
    now = 0

    def reset(self, *, seed=None, options=None):
        self.now = self.now // 10 * 10 + 10
        return self.observe(), {"wear": -99.0}

    def step(self, action):
        self.now += 1
        shown, info = self.observe(), {"wear": self.now % 10 / 8, "note": "text"}
        reward = self.compute_reward(shown["achieved_goal"], shown["desired_goal"], info)
        return shown, reward, self.now % 20 == 5, self.now % 10 == 7, info

    def compute_reward(self, achieved, desired, info):
        return float(np.all(achieved == desired)) - info["wear"]  # It takes no batch.

    def compute_terminated(self, achieved, desired, info):
        return bool(np.linalg.norm(achieved - desired) < 1.5 and desired[0] > 0)

    def observe(self):
        return dict(zip(KEYS, np.float32([[self.now], [self.now], [-1]]), strict=True))


def samples(problem, **settings):
    """Return what a learner would be trained on, as columns. Nothing is compiled."""
    seen = []

    class Learner(DQNLearner):
        def run_updates(self, xp, networks, batches, context):
            seen.append(batches)
            return networks, np.zeros_like(batches.reward)

    class Recorded(bm.DQN):
        learner = Learner

    plain = dict(normalise_observations=False, normalise_returns=False, exploration_rate=0)
    config = Recorded(hindsight=True, warm_up=0, round_steps=16, capacity=64, **plain, **settings)
    bm.learn(problem, config, steps=320, seed=0, discount=0.5, checkpoints=1)
    columns = [
        (it.observation.continuous, it.next_observation.continuous, it.reward, it.discount)
        for it in seen
    ]
    used = np.concatenate([it.weight for it in seen]) > 0
    before, after, reward, discount = (
        np.concatenate(it)[used] for it in zip(*columns, strict=True)
    )
    np.testing.assert_array_equal(before[:, 1], after[:, 1])  # The keys are sorted.
    return before[:, 0], after[:, 0], before[:, 1], reward, discount


@pytest.mark.parametrize("mode", ["factory", "instance", *AutoresetMode])
def test_relabelled_transitions_in_a_ring_that_wraps(mode):
    problem = {"factory": Clock, "instance": Clock()}.get(mode)
    problem = problem or SyncVectorEnv([Clock] * 2, autoreset_mode=mode)
    now, then, goal, reward, discount = samples(problem, lookahead=2)
    new, broke = goal > 0, then % 20 == 5
    assert new.mean() == pytest.approx(0.8, abs=0.02)
    assert (then == now + 1)[new].all()
    assert ((then <= goal) & (goal // 10 == now // 10))[new].all()
    assert {*(goal - now)[new]} == {*range(1, 8)}
    np.testing.assert_array_equal(reward[new], ((then == goal) - then % 10 / 8)[new])
    np.testing.assert_array_equal(discount[new], 0.5 * ~(broke | (goal - then < 1.5))[new])
    two_steps = ~new & (then == now + 2)
    expected = -((then - 1) % 10) / 8 - 0.5 * (then % 10) / 8
    assert two_steps.sum() > (~new).sum() / 3
    np.testing.assert_array_equal(reward[two_steps], expected[two_steps])


@pytest.mark.parametrize("ends", [True, False])
def test_real_successes_show_whether_reaching_a_goal_ends_an_episode(ends):
    class Silent(Clock):
        """Its goal is time 3, and it has no compute_terminated."""

        def step(self, action):
            shown, reward, _, truncated, info = super().step(action)
            return shown, reward, ends and self.now % 10 == 3, truncated, info

        def compute_terminated(self, achieved, desired, info):
            raise NotImplementedError

        def observe(self):
            return super().observe() | {"desired_goal": np.float32([self.now // 10 * 10 + 3])}

    _, then, goal, _, discount = samples(Silent, copies=1)
    np.testing.assert_array_equal(discount, 0.5 * ~(ends & (then == goal)))


def test_a_function_that_sums_over_the_whole_batch_is_called_for_each_goal():
    class Careless(Clock):
        def compute_reward(self, achieved, desired, info):
            return -np.ones(len(achieved)) * np.abs(achieved - desired).sum()

    goals = np.float32([[1], [2], [4]])
    rewards, _ = GoalRules(Careless(), ExitStack()).outcomes(goals, 0 * goals, np.zeros((3, 0)))
    assert rewards.tolist() == [-1, -2, -4]


def test_a_goal_that_moves_as_it_is_reached_is_not_taken_for_a_wrong_reward():
    class Leading(Clock):
        def step(self, action):
            shown, _, terminated, truncated, info = super().step(action)
            return shown, 1 - info["wear"], terminated, truncated, info

        def observe(self):
            return super().observe() | {"desired_goal": np.float32([self.now + 1])}

    _, then, goal, reward, _ = samples(Leading, hindsight_probability=1)
    np.testing.assert_array_equal(reward, (then == goal) - then % 10 / 8)


class Flagged(Line):
    def compute_reward(self, achieved, desired, info):
        return info.get("is_success", False) - 1.0


@pytest.mark.parametrize(
    ("problem", "message"),
    [
        ("CartPole-v1", "needs a goal environment, but CartPole-v1 observes Box"),
        ("cliff", "not a model or a simulator"),
        (Flagged, "about the real goal"),
        (
            lambda: gymnasium.wrappers.TransformReward(Line(), partial(np.multiply, 3)),
            "gave the reward -3, but compute_reward gives -1",
        ),
    ],
)
def test_what_cannot_be_relabelled_is_refused(problem, message):
    with pytest.raises(bm.BellmarkError, match=message):
        bm.learn(problem, "dqn:hindsight=true", steps=200, discount=0.9)


def test_a_probability_of_relabelling_is_not_silently_ignored():
    with pytest.raises(bm.BellmarkError, match="Add hindsight=True"):
        bm.SAC(hindsight_probability=0.5)
