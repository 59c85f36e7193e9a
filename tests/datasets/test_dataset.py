"""A dataset from arrays or from a recording, and saving one."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import bellmark as bm
from bellmark.datasets.arrays import leaves

NAMES = ("observations", "actions", "rewards", "next_observations", "terminated", "truncated")


def five_steps(**changes):
    """Two episodes: one of three steps that terminates, and one of two that is cut short."""
    arrays = {
        "observations": [[0.0], [1.0], [2.0], [0.5], [1.5]],
        "actions": [0, 1, 1, 0, 2],
        "rewards": [1, 2, 4, 8, 16],
        "next_observations": [[1.0], [2.0], [3.0], [1.5], [2.5]],
        "terminated": [0, 0, 1, 0, 0],
        "truncated": [0, 0, 0, 0, 1],
    }
    return bm.Dataset(**arrays | changes)


def assert_same(found, expected):
    assert found.observation_space == expected.observation_space
    assert found.action_space == expected.action_space
    for name in NAMES:
        pairs = zip(leaves(getattr(found, name)), leaves(getattr(expected, name)), strict=True)
        for ours, theirs in pairs:
            np.testing.assert_array_equal(ours, theirs, name)


def test_episodes_and_spaces_are_inferred():
    log = five_steps()
    assert (len(log), log.episodes, log.action_space) == (5, 2, spaces.Discrete(3))
    assert log.observation_space.shape == (1,)
    assert log.returns().tolist() == [7, 24]
    assert log.returns(0.5).tolist() == [3, 16]
    assert log.is_last.tolist() == [False, False, True, False, True]


def test_a_gap_is_neither_an_ending_nor_a_start():
    log = five_steps(observations=[[0.0], [1.25], [2.0], [0.5], [1.5]])
    assert log.is_last.tolist() == [True, False, True, False, True]
    assert log.episodes == 2


def test_one_column_of_whole_actions_is_discrete():
    log = five_steps(actions=[[0], [1], [1], [0], [2]])
    assert (log.action_space, log.actions.shape) == (spaces.Discrete(3), (5,))


def test_a_recorded_policy_may_reuse_its_array():
    torque = np.zeros(1, np.float32)
    log = bm.Dataset.record("Pendulum-v1", lambda _: np.add(torque, 0.5, torque), steps=3, seed=0)
    assert log.actions.ravel().tolist() == [0.5, 1, 1.5]


def test_the_arrays_are_copied():
    observations = np.arange(5.0)[:, None]
    log = five_steps(observations=observations)
    observations[:] = 9
    assert log.observations[1] == 1


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"rewards": [1, 2]}, "rewards has 2 rows, but observations has 5"),
        ({"rewards": [1, 2, np.nan, 4, 5]}, "Row 2 of rewards is nan"),
        ({"rewards": [1, 2, None, 4, 5]}, "Row 2 of rewards is None"),
        ({"rewards": 3}, "rewards is 3"),
        ({"rewards": np.ones((5, 2))}, "Each row of rewards must be a single value"),
        ({"next_observations": [[0], [0], [0], [np.inf], [0]]}, "Row 3 of next_observations"),
        ({"next_observations": np.ones((5, 2))}, r"next_observations has the shape \(2,\)"),
        ({"observations": [[0], [1, 2], [0], [0], [0]]}, "Row 1 of observations has the shape"),
        ({"observations": {"x": [1] * 5, "y": [1] * 4}}, "has 4 rows"),
        ({"observations": [{"x": 1}] * 4 + [{}]}, "Row 4 of observations has no part 'x'"),
        ({"observations": {"x": [1.0] * 5}}, "Row 0 of next_observations has no part 'x'"),
        ({"action_space": spaces.Discrete(2)}, r"Row 4 of actions is 2, .* not in Discrete\(2\)"),
        ({"action_space": spaces.Box(-1, 1, (1,))}, r"Row 4 of actions is \[2\]"),
        ({"actions": [0, 0.5, 0, 0, 0], "action_space": spaces.Discrete(2)}, "Row 1 of actions"),
        ({"action_space": 3}, "Give one of Gymnasium's"),
        ({"terminated": [0, 2, 0, 0, 0]}, "Row 1 of terminated is 2"),
        (dict.fromkeys(NAMES, ()), "no rows"),
    ],
)
def test_bad_arrays_are_refused(changes, message):
    with pytest.raises(bm.BellmarkError, match=message):
        five_steps(**changes)


def test_a_recording_replays_in_its_environment():
    log = bm.Dataset.record("CartPole-v1", lambda _: 1, steps=40, exploration=0.5, seed=0)
    assert len(log) == 40
    assert 0 < log.actions.mean() < 1
    np.testing.assert_array_equal(log.is_last, log.terminated | log.truncated)
    env = gymnasium.make("CartPole-v1").unwrapped
    for row in range(40):
        env.reset()
        env.state = log.observations[row]
        after, _, terminated, *_ = env.step(log.actions[row])
        assert after == pytest.approx(log.next_observations[row], abs=1e-5)
        assert terminated == log.terminated[row]


@pytest.mark.parametrize("name", ["Pendulum-v1", "Blackjack-v1", "FrozenLake-v1"])
def test_a_saved_dataset_loads_whole(name, tmp_path):
    log = bm.Dataset.record(name, episodes=2, seed=0)
    assert log.episodes == 2
    bm.save(log, tmp_path / "log")
    assert_same(bm.load(tmp_path / "log"), log)
    assert_same(bm.Dataset.record(name, episodes=2, seed=0), log)
