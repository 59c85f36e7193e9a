from contextlib import closing
from functools import partial

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv
from gymnasium.wrappers import FrameStackObservation, TransformObservation

import bellmark as bm
from bellmark.deep.algorithms.d4pg import project_distribution
from bellmark.deep.replay.frame_pool import FramePool
from bellmark.deep.replay.priorities import Priorities
from tests.deep.probes import Masked, learnt


class Counter(gymnasium.Env):
    """Shows the steps taken, in one array that it edits. Each step pays what it showed."""

    action_space = Discrete(1)

    def __init__(self, length, shape=(1,), kind=np.float32):
        self.length, self.shown = length, np.zeros(shape, kind)
        self.observation_space = Box(0, 255, shape, kind)

    def reset(self, *, seed=None, options=None):
        self.shown[:] = 0
        return self.shown, {}

    def step(self, action):
        count = int(self.shown.flat[0])
        self.shown += 1
        return self.shown, count, False, count + 1 == self.length, {}


def samples(problem, **settings):
    """Fill a replay without learning from it, and return what it would be asked to learn."""
    settings["priority_exponent"] = 0  # Every stored row then has the weight 1.
    config = bm.DQN(warm_up=10**6, round_steps=8, batch_size=256, hidden=(4,), **settings)
    run = learnt(problem, config, 400, discount=0.5)
    train_state, replay = run.state.train_state, run.policy._learner.replay
    _, sample = replay.sample(
        np, train_state.state.replay_state, np.random.default_rng(0), train_state.iterations - 1
    )
    return run, sample


@pytest.mark.parametrize("mode", [*AutoresetMode, "separate"])
@pytest.mark.parametrize("capacity", [40, 1000])
def test_no_transition_joins_two_episodes(mode, capacity):
    problem = partial(Counter, 4)
    if mode != "separate":
        problem = SyncVectorEnv([problem, problem], copy=False, autoreset_mode=mode)
    run, sample = samples(problem, lookahead=3, capacity=capacity, copies=2)
    used = sample.weight > 0
    found = zip(
        sample.observation.continuous[used, 0],
        sample.next_observation.continuous[used, 0],
        sample.reward[used],
        sample.discount[used],
        strict=True,
    )
    whole = {(0, 3, 1, 1 / 8), (1, 4, 2.75, 1 / 8), (2, 4, 3.5, 1 / 4), (3, 4, 3, 1 / 2)}
    newest = {
        (0, 1, 0, 1 / 2),
        (0, 2, 0.5, 1 / 4),
        (1, 2, 1, 1 / 2),
        (1, 3, 2, 1 / 4),
        (2, 3, 2, 1 / 2),
    }
    assert whole <= set(found) <= whole | newest
    assert run.columns["mean_return"][-1] == 6
    assert run.columns["mean_reward"][-1] == pytest.approx(1.5, abs=0.05)


@pytest.mark.parametrize("mode", AutoresetMode)
def test_a_rollout_bootstraps_from_the_last_observation_in_every_mode(mode):
    class Loop(Counter):
        def step(self, action):  # 0 pays 1 and is truncated in sight of 1, which pays 0 and ends.
            was = self.shown[0]
            self.shown[0] = 1
            return self.shown, 1 - was, was == 1, was == 0, {}

        def reset(self, *, seed=None, options=None):
            super(Counter, self).reset(seed=seed)
            self.shown[0] = self.np_random.integers(2)
            return self.shown, {}

    copies = SyncVectorEnv([partial(Loop, 1)] * 16, autoreset_mode=mode)
    run = learnt(copies, "ppo", 12_000)
    assert [run.value([0]), run.value([1])] == pytest.approx([1, 0], abs=0.05)


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize("way", ["info", "method"])
def test_a_vector_environment_gives_masks_in_every_mode(mode, way):
    copies = SyncVectorEnv([partial(Masked, way)] * 4, autoreset_mode=mode)
    assert learnt(copies, "dqn", 500).policy.needs_mask


def test_a_reset_in_the_same_step_does_not_lose_the_last_mask():
    copies = SyncVectorEnv([partial(Masked, "method")] * 2, autoreset_mode=AutoresetMode.SAME_STEP)
    assert (samples(copies)[1].next_observation.mask.sum(axis=-1) == 2).all()


def test_an_async_vector_environment_that_resets_in_the_same_step_is_refused():
    envs = AsyncVectorEnv(
        [partial(gymnasium.make, "CartPole-v1")], context="spawn", autoreset_mode="SameStep"
    )
    with closing(envs), pytest.raises(bm.BellmarkError, match=r"same-step.*NEXT_STEP"):
        samples(envs)


def test_a_stack_that_has_been_rearranged_is_stored_whole():
    def game():
        stack = FrameStackObservation(Counter(50, (36, 36), np.uint8), 4)
        rows = np.arange(36, dtype=np.uint8)[:, None, None]
        space = Box(0, 255, (36, 36, 4), np.uint8)
        return TransformObservation(stack, lambda it: it.transpose(1, 2, 0) + rows, space)

    assert samples(game, lookahead=1, capacity=1000, copies=2)[1].weight.all()


@pytest.mark.parametrize(("length", "capacity"), [(50, 1000), (50, 64), (2, 64)])
def test_stacked_frames_are_stored_once_and_come_back_whole(length, capacity):
    def game():  # Gymnasium's stack does not copy its frames.
        screen = Counter(length, (36, 36), np.uint8)
        return FrameStackObservation(TransformObservation(screen, np.copy, None), 4)

    run, sample = samples(game, lookahead=1, capacity=capacity, copies=2)
    (frames,) = run.state.train_state.state.replay_state.frames
    assert frames.count[0] == 400 + 400 // length
    used = sample.weight > 0
    assert used.all() if length > 2 else 0.5 < used.mean() < 1
    times = sample.reward[used, None] + np.arange(-3, 1)
    for observation, shift in (sample.observation, 0), (sample.next_observation, 1):
        assert (observation.images[0][used] == (times + shift).clip(0)[..., None, None]).all()


def test_dqn_keeps_an_exploratory_action_without_exploring_more():
    learner = samples(partial(Counter, 4), noise_persistence=0.75)[0].policy._learner
    random, rounds = np.random.default_rng(0), [np.zeros((1, 8, 2), np.float32)]
    for _ in range(1000):
        rounds.append(learner.noise(np, random, rounds[-1][-1]))
    coins = np.concatenate(rounds)[..., -1]
    assert (coins[1:] == coins[:-1]).mean() == pytest.approx(0.75, abs=0.02)
    assert (coins < 0.2).mean() == pytest.approx(0.2, abs=0.04)


def test_a_million_atari_frames_fit_in_eight_gigabytes():
    frames = FramePool.start(Box(0, 255, (4, 84, 84), np.uint8), True, 10_000, 1)
    assert 100 * frames.pool.nbytes + 10**6 * 100 < 8e9  # 100 bytes cover the rest of a row


def test_priorities_are_sampled_in_proportion():
    rows, values = np.array([0, 2, 4]), np.float32([1, 3, 4])
    priorities = Priorities.start(5).update(np, rows, values)
    drawn = priorities.sample(np, np.float32([*(np.arange(80) + 0.5) / 80, 1]))
    assert np.bincount(drawn).tolist() == [10, 0, 30, 0, 41]


def test_a_return_on_an_atom_keeps_all_its_probability():
    returns = np.float32([[0, 1, 2], [-5, 0.25, 9]])
    targets = project_distribution(returns, np.float32([[0.2, 0.3, 0.5]] * 2), 0.0, 2.0)
    np.testing.assert_allclose(targets, [[0.2, 0.3, 0.5], [0.425, 0.075, 0.5]], atol=1e-6)
