"""Masks read the same in every form that Gymnasium gives them."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import SyncVectorEnv

import bellmark as bm
from bellmark.datasets.arrays import leaves
from bellmark.envs.masks import action_mask
from bellmark.envs.vectors import vector_mask_method, vector_masks

LEGAL = [True, False, False, True, True]


class Masked(gymnasium.Env):
    observation_space = gymnasium.spaces.Discrete(1)
    action_space = gymnasium.spaces.MultiDiscrete([2, 3])

    def __init__(self, mask):
        self.mask = mask

    def reset(self, *, seed=None, options=None):
        return 0, {} if self.mask is None else {"action_mask": self.mask}


class MaskedByMethod(Masked):
    def action_masks(self):
        return LEGAL


@pytest.mark.parametrize("mask", [LEGAL, np.int8(LEGAL), (np.int8([1, 0]), np.int8([0, 1, 1]))])
def test_a_mask_in_the_info_is_read_alone_and_in_a_vector(mask):
    env = Masked(mask)
    assert action_mask(env, env.reset()[1]).tolist() == LEGAL
    vector = SyncVectorEnv([lambda: Masked(None), lambda: env])
    assert vector_mask_method(vector) is None
    assert vector_masks(vector.reset()[1], None, 2, 5).tolist() == [[True] * 5, LEGAL]


def test_a_mask_method_is_found_inside_wrappers_and_vectors():
    env = gymnasium.Wrapper(MaskedByMethod(None))
    assert action_mask(env, {}).tolist() == LEGAL
    vector = SyncVectorEnv([lambda: env] * 2)
    assert vector_masks({}, vector_mask_method(vector), 2, 5).tolist() == [LEGAL] * 2


class ShowsItsMask(gymnasium.Env):
    """One step, which pays the action. The mask is in the observation, as in PettingZoo."""

    def __init__(self, action_space, mask):
        self.action_space, self.observation = action_space, {"action_mask": np.int8(mask)}
        self.observation_space = spaces.Dict(action_mask=spaces.MultiBinary(len(mask)))

    def reset(self, *, seed=None, options=None):
        return self.observation, {}

    def step(self, action):
        return self.observation, action if np.isscalar(action) else 0, True, False, {}


def test_a_function_is_given_a_mask_that_is_in_the_observation():
    env = ShowsItsMask(spaces.Discrete(3), [0, 0, 1])
    assert bm.evaluate(env, lambda _, mask: int(mask.argmax()), episodes=2).mean == 2


@pytest.mark.parametrize(
    ("space", "mask", "allowed"),
    [
        (spaces.Discrete(3, start=1), [1, 0, 1], {(1,), (3,)}),
        (spaces.MultiDiscrete([2, 3]), LEGAL, {(0, 1), (0, 2)}),
        (spaces.MultiDiscrete([[2], [3]]), LEGAL, {(0, 1), (0, 2)}),
        (spaces.MultiBinary(3), [1, 0, 0, 1, 1, 1], {(0, 1, 0), (0, 1, 1)}),
        (
            spaces.Dict(
                z=spaces.Discrete(2), a=spaces.Tuple([spaces.Box(4, 4), spaces.Discrete(3)])
            ),
            LEGAL,
            {(0, 4, 1), (0, 4, 2)},
        ),
    ],
)
@pytest.mark.filterwarnings("ignore:.*Box")
def test_a_random_recording_takes_every_legal_action_and_no_other(space, mask, allowed):
    log = bm.Dataset.record(ShowsItsMask(space, mask), steps=30, seed=0)
    columns = np.hstack([part.reshape(30, -1) for part in leaves(log.actions)])
    assert set(map(tuple, columns.tolist())) == allowed
